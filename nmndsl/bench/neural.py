"""The interpreter against the plain loop, in the thesis preset; and the default preset alone."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from nmndsl.backends.base import Execution
from nmndsl.backends.devices import has_bf16, wait_for_device
from nmndsl.backends.neural.encoders import build_vocabulary
from nmndsl.backends.neural.inputs import RegionBatch, TextBatch, index_plan_texts, index_texts
from nmndsl.backends.neural.model import Description, NeuralModel
from nmndsl.backends.neural.profile import FeatureProfile
from nmndsl.backends.neural.replay import GraphCache
from nmndsl.backends.neural.resident import ResidentExamples, ResidentRegions
from nmndsl.backends.neural.static import DeviceBatch, choose_execution
from nmndsl.bench.grouped import run_grouped
from nmndsl.bench.loop import Loop
from nmndsl.bench.timing import Trial, measure_rates
from nmndsl.compiler.plan import Indices, make_plan
from nmndsl.compiler.table import compile_programs
from nmndsl.lang.program import Program

WIDTH, REGIONS, ANSWERS, BATCH = 768, 36, 1842, 1024
DETECTOR_WIDTH = 2048
_LOOP_EXAMPLES = 192
"""The loop's rate does not depend on the batch's size, so it gets a part of one."""
_QUESTIONS_PER_IMAGE = 30
_SINGLE_QUESTIONS = 192
_RESIDENT_IMAGES = 16_384
"""Far more than a GPU's cache holds."""
_STATIC_STEPS = 100

type Runner = Callable[[Indices, Tensor], Tensor]
"""From the rows of some programs and their images' features to what the loss is taken of."""


class Workload:
    """Ways to run the same programs on the same weights.

    The thesis preset has frozen word vectors, and the default preset learns its own."""

    def __init__(
        self,
        programs: Sequence[Program],
        device: torch.device,
        preset: str,
        execution: Execution | None = None,
    ) -> None:
        torch.manual_seed(0)
        self.device, self.random = device, np.random.default_rng(0)
        self.programs = [program.to_canonical() for program in programs]
        self.table = compile_programs(self.programs)
        texts, self.text_rows = index_texts(self.table.texts)
        self.is_thesis = preset == "thesis"
        self.feature_width = WIDTH if self.is_thesis else DETECTOR_WIDTH
        description = Description(
            preset="thesis" if self.is_thesis else "default",
            width=WIDTH if self.is_thesis else WIDTH // 3,
            features=FeatureProfile("detector", self.feature_width),
            answers=tuple(map(str, range(ANSWERS - 2))),
            vocabulary=build_vocabulary(texts),
        )
        self.model = NeuralModel(description).to(device)
        self.execution = choose_execution(execution, self.model)
        self.model.encoder.requires_grad_(not self.is_thesis)
        self.vectors = self.model.encoder.embed_texts(texts).detach()
        self.loop = Loop(self.model.network, dict(zip(texts, self.vectors, strict=True)))

    def run_interpreter(self, rows: Indices, features: Tensor) -> Tensor:
        plan, image_count = make_plan(self.table, rows), len(features)
        if self.is_thesis:
            texts = TextBatch(self.vectors, self.text_rows[plan.texts])
        else:
            words, word_rows = index_plan_texts(plan)
            texts = TextBatch(self.model.encoder.embed_texts(words), word_rows)
        boxes, mask = features[:, :, :4], features.new_ones(image_count, REGIONS)
        regions = RegionBatch(features, boxes, mask, np.arange(len(rows)) % image_count)
        answers: Tensor = self.model.network(plan, regions, texts).answers
        return answers

    def run_loop(self, rows: Indices, features: Tensor) -> Tensor:
        examples = zip(rows.tolist(), features, strict=True)
        return torch.stack(
            [self.loop.run_program(self.programs[row], v)[-1] for row, v in examples]
        )

    def run_grouped(self, rows: Indices, features: Tensor) -> Tensor:
        return run_grouped(self.loop, [self.programs[row] for row in rows], features)

    def _draw_features(self, image_count: int) -> Tensor:
        return torch.rand(image_count, REGIONS, self.feature_width, device=self.device) / REGIONS

    def _run_step(self, forward: Callable[[], Tensor], training: bool, bf16: bool) -> Tensor:
        with torch.set_grad_enabled(training):
            with torch.autocast(self.device.type, torch.bfloat16, enabled=bf16):
                output = forward()
            if training:
                (output[:, ANSWERS - 1] + 1e-9).log().mean().neg().backward()
                self.model.zero_grad()
        return output

    def make_trial(
        self,
        run: Runner,
        training: bool,
        bf16: bool = False,
        batch_size: int = 0,
        image_count: int = 0,
        step_count: int = 1,
    ) -> Trial:
        """Batches with exact sizes, whose features are already on the device."""
        batch_size = batch_size or BATCH

        def run_steps(batches: list[tuple[Indices, Tensor]]) -> int:
            with torch.inference_mode(not training):
                for batch in batches:
                    self._run_step(partial(run, *batch), training, bf16)
            wait_for_device(self.device)
            return step_count * batch_size

        def prepare_steps() -> Callable[[], int]:
            rows = self.random.integers(len(self.programs), size=(step_count, batch_size))
            batches = [
                (batch_rows, self._draw_features(image_count or batch_size)) for batch_rows in rows
            ]
            wait_for_device(self.device)
            return partial(run_steps, batches)

        return prepare_steps

    def make_static_trial(
        self, training: bool, bf16: bool = False, batch_size: int = 0, image_count: int = 0
    ) -> Trial:
        """Batches of resident examples, planned on the device."""
        batch_size, image_count = batch_size or BATCH, image_count or _RESIDENT_IMAGES
        features = self._draw_features(image_count + 1).flatten(0, 1)
        starts = torch.arange(image_count + 1, device=self.device) * REGIONS
        stored = features.bfloat16() if bf16 else features
        regions = ResidentRegions(starts, REGIONS, features[:, :4].clone(), stored)
        image = np.arange(len(self.table)) % image_count
        examples = ResidentExamples(self.model, self.table, image, regions, self.execution)
        graphs = GraphCache(self.device)

        def run_batch(batch: DeviceBatch) -> list[Tensor]:
            answers = self._run_step(lambda: batch.run(self.model).answers, training, bf16)
            return [] if training else [self.model.network.vocabulary.find_maxima(answers)]

        def run_steps() -> int:
            for rows in self.random.integers(len(self.table), size=(_STATIC_STEPS, batch_size)):
                if batch := examples.load_batch(rows, batch_size):
                    batch.run(graphs, run_batch)
                else:
                    run = partial(self.run_interpreter, rows, self._draw_features(batch_size))
                    self._run_step(run, training, bf16)
            wait_for_device(self.device)
            return _STATIC_STEPS * batch_size

        return lambda: run_steps

    def make_interpreter_trial(
        self, training: bool, bf16: bool = False, batch_size: int = 0, image_count: int = 0
    ) -> Trial:
        if self.execution != "exact":
            return self.make_static_trial(training, bf16, batch_size, image_count)
        step_count = _SINGLE_QUESTIONS if batch_size == 1 else 1
        run = self.run_interpreter
        return self.make_trial(run, training, bf16, batch_size, image_count, step_count)

    def make_projection_trial(self, training: bool) -> Trial:
        """The one region projection of each image, which no fp32 method can do without."""

        def run_projection(features: Tensor, gradient: Tensor) -> int:
            with torch.inference_mode(not training):
                output = self.model.network.keys(features)
            if training:
                output.backward(gradient)
                self.model.zero_grad()
            wait_for_device(self.device)
            return BATCH

        def prepare_step() -> Callable[[], int]:
            features = self._draw_features(BATCH)
            gradient = torch.ones_like(features)
            wait_for_device(self.device)
            return partial(run_projection, features, gradient)

        return prepare_step


def run_benchmark(
    programs: Sequence[Program], device: torch.device, execution: Execution | None = None
) -> dict[str, dict[str, float | None]]:
    """Questions a second. `limit` is the rate of the fp32 region projection alone."""
    thesis, default = (
        Workload(programs, device, preset, execution) for preset in ("thesis", "default")
    )
    precisions = ["fp32", "bf16"] if has_bf16(device) else ["fp32"]
    results: dict[str, dict[str, float | None]] = {"infer": {}, "train": {}, "default_preset": {}}
    for mode, training in (("infer", False), ("train", True)):
        trials = {
            "loop": thesis.make_trial(thesis.run_loop, training, batch_size=_LOOP_EXAMPLES),
            "grouped": thesis.make_trial(thesis.run_grouped, training),
            **{p: thesis.make_interpreter_trial(training, p == "bf16") for p in precisions},
            "limit": thesis.make_projection_trial(training),
        }
        if not training:
            image_count = BATCH // _QUESTIONS_PER_IMAGE
            trials["shared_images"] = thesis.make_interpreter_trial(False, image_count=image_count)
            trials["one_at_a_time"] = thesis.make_interpreter_trial(False, batch_size=1)
        results[mode] |= measure_rates(trials)
        results[mode].setdefault("bf16")
        trials = {
            f"{mode}_{p}": default.make_interpreter_trial(training, p == "bf16") for p in precisions
        }
        results["default_preset"] |= measure_rates(trials)
    return results
