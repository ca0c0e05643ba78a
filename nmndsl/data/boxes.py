"""Overlap between arrays of boxes, each row x1, y1, x2, y2."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]


def compute_overlap_sides(first: Floats, second: Floats) -> Floats:
    """For each pair, the width and height of the overlap; negative where there is a gap."""
    starts: Floats = np.maximum(first[:, None, :2], second[:, :2])
    sides: Floats = np.minimum(first[:, None, 2:], second[:, 2:]) - starts
    return sides


def compute_iou(first: Floats, second: Floats, min_side: float = 0) -> Floats:
    """Intersection over union of each pair; 0 if both have no area.

    In the union, a side shorter than `min_side` counts as that long.
    """
    intersection = _compute_area(compute_overlap_sides(first, second), 0)
    first_areas = _compute_area(first[:, 2:] - first[:, :2], min_side)
    second_areas = _compute_area(second[:, 2:] - second[:, :2], min_side)
    iou: Floats = intersection / np.maximum(
        first_areas[:, None] + second_areas - intersection, 1e-12
    )
    return iou


def _compute_area(sides: Floats, min_side: float) -> Floats:
    sides = np.maximum(sides, min_side)
    return sides[..., 0] * sides[..., 1]
