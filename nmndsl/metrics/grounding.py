"""The grounding metric: the attention that falls on the objects that a question refers to."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from nmndsl.backends.base import Backend, Trace
from nmndsl.data.boxes import compute_overlap_sides
from nmndsl.data.datasets import get_dataset
from nmndsl.data.question import Question
from nmndsl.data.scenes import Scene
from nmndsl.lang.types import TYPES
from nmndsl.metrics.metrics import Outcome

type Box = tuple[float, float, float, float]


def score_grounding(
    question: Question, outcome: Outcome, backend: Backend, scenes: Mapping[str, Scene]
) -> float | None:
    """The sum, over annotated boxes and regions, of attention times the region's share in the box.

    `question` is as the file gave it, before shuffling. None means that its boxes are unknown."""
    target_boxes = _find_annotated_boxes(question, scenes)
    if target_boxes is None:
        return None
    executed = outcome.question
    if not target_boxes or executed.program is None or outcome.prediction is None:
        return 0.0
    attention = _compute_final_attention(
        backend.trace(executed.program, executed.image_id, executed.text)
    )
    boxes = np.array(list(attention)).reshape(-1, 4)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    overlaps = compute_overlap_sides(boxes, np.array(target_boxes)).clip(0).prod(-1).sum(1)
    fractions = np.divide(overlaps, areas, out=np.zeros(len(boxes)), where=areas > 0)
    return float(fractions @ list(attention.values()))


def _find_annotated_boxes(question: Question, scenes: Mapping[str, Scene]) -> list[Box] | None:
    object_ids = get_dataset(question.dataset).get_annotated_ids(question)
    scene = scenes.get(question.image_id or "")
    if object_ids is None or scene is None:
        return None
    boxes = {item.id: item.box for item in scene.objects if item.box}
    return [boxes[key] for key in object_ids] if boxes.keys() >= set(object_ids) else None


def _compute_final_attention(trace: Trace) -> dict[Box, float]:
    """The mean of the non-empty attentions that feed a step of another type, each summing to 1."""
    steps = trace.program.steps
    attentions = [
        value
        for step, inputs in zip(steps, trace.program.list_step_inputs(), strict=True)
        if TYPES[step.module.output].storage != "regions"
        for index in inputs
        if TYPES[steps[index].module.output].storage == "regions"
        and isinstance(value := trace.values[index], Mapping)
        and any(value.values())
    ]
    weights: defaultdict[Box, float] = defaultdict(float)
    for attention in attentions:
        total = sum(attention.values()) * len(attentions)
        for region_index, weight in attention.items():
            if box := trace.regions[int(region_index)].box:
                weights[box] += weight / total
    return weights
