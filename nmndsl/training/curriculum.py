"""Which examples each iteration of training shows: the thesis's curricula and its baselines."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Sampler

from nmndsl.errors import DataError, UsageError
from nmndsl.training.difficulty import LEVELS, Difficulty

_LENGTHS = ("short", "medium", "long")


class Curriculum(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """CL+W.a+P+R is `strategy="levels", weighting="answer", pretrain=2, repeat=2`."""

    strategy: Literal["unbalanced", "balanced", "random", "levels"] = "unbalanced"
    """Shuffled epochs of all examples or of the balanced ones; draws from all, or by level."""
    size: Annotated[int, msgspec.Meta(ge=1, le=1 << 31)] = 1_000_000
    """The examples that an iteration draws, with replacement."""
    weighting: Literal["uniform", "answer", "loss"] = "uniform"
    """W.a makes answer modules equally likely; W.b weighs by the losses of a program's modules."""
    by_length: bool = False
    """L: each level is three stages, its short, medium and long programs."""
    pretrain: Annotated[int, msgspec.Meta(ge=0)] = 0
    """P: Random iterations that come first."""
    repeat: Annotated[int, msgspec.Meta(ge=1)] = 1
    """R: the iterations that each stage lasts."""
    replay: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.2
    """The fraction of an iteration that comes from earlier stages."""

    def __post_init__(self) -> None:
        drawing = ["size", "weighting"] if self.strategy in ("unbalanced", "balanced") else []
        staging = ["by_length", "pretrain", "repeat", "replay"] if self.strategy != "levels" else []
        defaults = dict(zip(self.__struct_fields__, self.__struct_defaults__, strict=True))
        for name in drawing + staging:
            if getattr(self, name) != defaults[name]:
                raise UsageError(
                    f'the curriculum\'s `{name}` has no effect with strategy = "{self.strategy}"'
                    '; set strategy = "levels"'
                )


class Cost(NamedTuple):
    shown: int
    distinct: int


class CurriculumSampler(Sampler[int]):
    """The rows of a store, an iteration at a time.

    An iteration follows from the seed, its number and, for W.b, the losses given with it.
    """

    def __init__(
        self, difficulty: Difficulty, curriculum: Curriculum | None = None, seed: int = 0
    ) -> None:
        self.difficulty, self.seed = difficulty, seed
        self.curriculum = curriculum or Curriculum()
        if self.curriculum.strategy == "balanced" and not difficulty.balanced.any():
            raise DataError('strategy = "balanced" needs questions whose `isBalanced` is true')
        self._next: tuple[int, Mapping[str, float] | None] = 0, None
        self._seen = np.zeros(len(difficulty), bool)
        self._drawn: set[int] = set()

    def set_epoch(self, iteration: int, losses: Mapping[str, float] | None = None) -> None:
        """Choose the iteration that iterating gives, as with `DistributedSampler`."""
        self._next = iteration, losses

    def __iter__(self) -> Iterator[int]:
        return map(int, self.draw(*self._next))

    def __len__(self) -> int:
        """The examples in each iteration."""
        if self.curriculum.strategy == "unbalanced":
            return len(self.difficulty)
        if self.curriculum.strategy == "balanced":
            return int(np.count_nonzero(self.difficulty.balanced))
        return self.curriculum.size

    @property
    def iterations(self) -> int | None:
        """How many it takes to pass the last level; any more draw from all levels.

        None for the baselines, which have no end."""
        if self.curriculum.strategy != "levels":
            return None
        return self.curriculum.pretrain + len(self._stages) * self.curriculum.repeat

    def describe(self, iteration: int) -> str:
        """Such as "level 2, short"."""
        stage = self._get_stage(iteration)
        if stage is None:
            return "random" if self.curriculum.strategy == "levels" else self.curriculum.strategy
        level, third = divmod(stage, len(_LENGTHS))
        return f"level {level}" + (f", {_LENGTHS[third]}" if self.curriculum.by_length else "")

    def draw(self, iteration: int, losses: Mapping[str, float] | None = None) -> NDArray[np.int64]:
        """One iteration's rows, in the order to show them. `losses` is by module name."""
        rng = np.random.default_rng([self.seed, iteration])
        settings, stage = self.curriculum, self._get_stage(iteration)
        if settings.strategy == "unbalanced":
            rows = np.arange(len(self.difficulty))
        elif settings.strategy == "balanced":
            rows = np.flatnonzero(self.difficulty.balanced)
        elif iteration < settings.pretrain:
            rows = rng.integers(len(self.difficulty), size=settings.size)
        elif stage is None:
            rows = self._sample_rows(np.arange(len(self.difficulty)), settings.size, losses, rng)
        else:
            earlier = np.flatnonzero(self._example_stages < stage)
            replayed = round(settings.size * settings.replay) if len(earlier) else 0
            pool = np.flatnonzero(self._example_stages == stage)
            current_rows = self._sample_rows(pool, settings.size - replayed, losses, rng)
            rows = np.concatenate([current_rows, rng.choice(earlier, replayed)])
        rng.shuffle(rows)
        self._seen[rows] = True
        self._drawn.add(iteration)
        return rows

    @property
    def cost(self) -> Cost:
        """Examples shown and distinct examples, over the iterations drawn so far."""
        return Cost(len(self._drawn) * len(self), int(np.count_nonzero(self._seen)))

    def _get_stage(self, iteration: int) -> int | None:
        if not self.curriculum.pretrain <= iteration < (self.iterations or 0):
            return None
        return self._stages[(iteration - self.curriculum.pretrain) // self.curriculum.repeat]

    @cached_property
    def _example_stages(self) -> NDArray[np.uint8]:
        """For each example, three times its level, plus its third of the level by length."""
        stages = self.difficulty.level * np.uint8(len(_LENGTHS))
        if self.curriculum.by_length:
            length = self.difficulty.length
            for level in range(1, LEVELS + 1):
                rows = np.flatnonzero(self.difficulty.level == level)
                by_length = rows[np.argsort(length[rows], kind="stable")]
                for third, part in enumerate(np.array_split(by_length, len(_LENGTHS))):
                    stages[part] += third
        return stages

    @cached_property
    def _stages(self) -> list[int]:
        """Those that have examples."""
        return [int(stage) for stage in np.flatnonzero(np.bincount(self._example_stages))]

    def _sample_rows(
        self,
        pool: NDArray[np.int64],
        count: int,
        losses: Mapping[str, float] | None,
        rng: np.random.Generator,
    ) -> NDArray[np.int64]:
        weights = self._compute_weights(pool, losses)
        if weights is None or not weights.any():
            return rng.choice(pool, count)
        ends = np.cumsum(weights, out=weights)
        # Sorted keys walk the table once; the rows are shuffled afterwards.
        keys = np.sort(rng.random(count)) * ends[-1]
        return np.asarray(pool[np.searchsorted(ends, keys, side="right")])

    def _compute_weights(
        self, pool: NDArray[np.int64], losses: Mapping[str, float] | None
    ) -> NDArray[np.float64] | None:
        if self.curriculum.weighting == "answer":
            modules = self.difficulty.answer_module[pool]
            return np.asarray((1 / np.maximum(np.bincount(modules), 1))[modules])
        if self.curriculum.weighting == "loss" and losses:
            # A module that has not been seen yet is taken to be as hard as the average one.
            mean = sum(losses[name] for name in sorted(losses)) / len(losses)
            sums = [
                sum(losses.get(name, mean) for name in shape) for shape in self.difficulty.shapes
            ]
            return np.array(sums, np.float64)[self.difficulty.shape[pool]]
        return None
