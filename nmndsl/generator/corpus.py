"""The generator's training set: balanced, varied, and encoded once."""

import logging
from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np
import torch

from nmndsl.compiler.plan import Indices
from nmndsl.data.question import Question
from nmndsl.files import make_cache_directory
from nmndsl.generator.alignment import align_questions
from nmndsl.generator.batches import pad_rows, to_target
from nmndsl.generator.encoder import Encoder
from nmndsl.generator.example import Example, Words, split_words
from nmndsl.generator.lexicon import Lexicon, build_lexicon
from nmndsl.generator.model import Inputs
from nmndsl.generator.variation import Augmenter, balance_examples
from nmndsl.outputs import Output, replace_output
from nmndsl.progress import track_progress
from nmndsl.storage.fingerprints import compute_digest, fingerprint_encoder

log = logging.getLogger(__name__)

_ENCODER_BATCH_SIZE = 128


def draw_examples(
    real: Sequence[Question], synthetic: Sequence[Question], count: int, seed: int
) -> tuple[list[Example], Lexicon]:
    """About `count` examples from `real`, and a variant of each of `synthetic`."""
    random = Random(seed)
    aligned = align_questions([*real, *synthetic])
    lexicon = build_lexicon(aligned)
    variants = Augmenter(aligned[: len(real)], lexicon, random)
    examples = balance_examples(aligned[: len(real)], variants, count, random)
    examples += map(variants.make_variant, aligned[len(real) :])
    examples += [
        Example(split_words(question.text), ())
        for question in synthetic
        if question.program is None
    ]
    return examples, lexicon


def _write_states(
    path: Path, shape: tuple[int, int], texts: Sequence[Words], encoder: Encoder
) -> None:
    """Write sequentially: a memory map gets SIGBUS on a full disk, and Windows cannot rename it."""
    with replace_output(path, Output.INTERNAL) as temporary_path, temporary_path.open("wb") as file:
        header = {"descr": np.dtype(np.float16).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for first in track_progress(range(0, len(texts), _ENCODER_BATCH_SIZE), "Encoding"):
            batch = texts[first : first + _ENCODER_BATCH_SIZE]
            for words, row in zip(batch, encoder(batch).half().cpu().numpy(), strict=True):
                file.write(row[: 1 + len(words)].tobytes())


class Corpus:
    """Examples with their targets. The encoder's states are mapped from a file in the cache."""

    def __init__(
        self, examples: Sequence[Example], lexicon: Lexicon, encoder: Encoder, tokens: Sequence[str]
    ) -> None:
        targets = {
            example: to_target(example, lexicon, tokens) for example in dict.fromkeys(examples)
        }
        kept = [(example.words, target) for example in examples if (target := targets[example])]
        if len(kept) < len(examples):
            unused = [" ".join(example.words) for example, target in targets.items() if not target]
            log.info(
                "left out %d examples with a rare argument that the question does not say: %s",
                len(examples) - len(kept),
                "; ".join([*unused[:2], "..."]),
            )
        self.targets = [target for _, target in kept]
        self.lengths = np.array([1 + len(words) for words, _ in kept])
        self.step_counts = np.array([len(target.actions) for target in self.targets])

        texts = sorted({words for words, _ in kept}, key=lambda words: (len(words), words))
        offsets = np.cumsum([0, *(1 + len(words) for words in texts)])
        start_of = dict(zip(texts, offsets.tolist(), strict=False))
        self._starts = np.array([start_of[words] for words, _ in kept])
        self.fingerprint = compute_digest(examples)
        key = compute_digest(encoder.name, fingerprint_encoder(encoder.name), encoder.layers, texts)
        path, shape = (
            make_cache_directory("generator") / f"{key}.npy",
            (int(offsets[-1]), encoder.width),
        )
        try:
            self._states = np.load(path, mmap_mode="r")
        except FileNotFoundError, ValueError, EOFError:
            _write_states(path, shape, texts, encoder)
            self._states = np.load(path, mmap_mode="r")

    def __len__(self) -> int:
        return len(self.targets)

    def load_batch(self, rows: Indices) -> tuple[Inputs, torch.Tensor]:
        """The inputs, and the actions as (examples, actions, 2), padded with -1."""
        lengths = self.lengths[rows]
        words = np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        states = torch.from_numpy(np.asarray(self._states[self._starts[rows][:, None] + words]))
        candidates, actions = (
            pad_rows(column).long()
            for column in zip(*(self.targets[row] for row in rows), strict=True)
        )
        return Inputs(states.float(), torch.from_numpy(lengths), candidates), actions
