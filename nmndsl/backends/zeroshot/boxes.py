"""Arithmetic on arrays of boxes, each row x1, y1, x2, y2 as fractions of the photo's sides."""

import numpy as np

from nmndsl.data.boxes import Floats, compute_iou

_MIN_SIDE = 0.002


def compute_sizes(boxes: Floats) -> Floats:
    return np.maximum(boxes[:, 2:] - boxes[:, :2], _MIN_SIDE)


def compute_centres(boxes: Floats) -> Floats:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def compute_layouts(boxes: Floats) -> Floats:
    """For each box: log width, log height and the centre's y coordinate."""
    return np.column_stack([np.log(compute_sizes(boxes)), compute_centres(boxes)[:, 1]])


def compute_overlaps(first: Floats, second: Floats) -> Floats:
    return compute_iou(first, second, _MIN_SIDE)


def suppress_non_maxima(boxes: Floats, scores: Floats, max_iou: float, max_count: int) -> list[int]:
    """Indices of up to `max_count` boxes, none above `max_iou` with a higher-scoring one."""
    kept: list[int] = []
    remaining = np.argsort(-scores, kind="stable")
    while len(remaining) and len(kept) < max_count:
        kept.append(int(remaining[0]))
        remaining = remaining[1:][
            compute_overlaps(boxes[remaining[:1]], boxes[remaining[1:]])[0] <= max_iou
        ]
    return kept


def compute_grid_weights(boxes: Floats, grid_size: int) -> Floats:
    """For each box, weights over a square grid that sum to 1 and favour the box's centre."""
    centres, size = compute_centres(boxes)[:, :, None], compute_sizes(boxes)[:, :, None]
    offset = np.abs((np.arange(grid_size, dtype=np.float32) + 0.5) / grid_size - centres)
    covered = np.minimum(
        (size / 2 - offset) * grid_size + 0.5, np.minimum(size * grid_size, 1)
    ).clip(0)
    column_weights, row_weights = (
        covered * np.exp(-0.5 * (offset / (size / 4 + 0.1 / grid_size)) ** 2)
    ).swapaxes(0, 1)
    weights: Floats = (row_weights[:, :, None] * column_weights[:, None]).reshape(
        len(boxes), grid_size * grid_size
    )
    total: Floats = weights.sum(1, keepdims=True)
    return weights / total
