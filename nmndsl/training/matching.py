"""Which of a detector's regions stand for an object of the scene graph."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nmndsl.data.boxes import compute_iou

THRESHOLD = 0.5
FLOOR = 0.1


class Matches(NamedTuple):
    best: NDArray[np.int32]
    """(objects,): the region of hard matching, or -1 if none reaches the floor."""
    cover: NDArray[np.bool_]
    """(objects, regions): the regions of soft matching."""


def match_regions(
    objects: ArrayLike, regions: ArrayLike, threshold: float = THRESHOLD, floor: float = FLOOR
) -> Matches:
    """Hard: the best region. Soft: all above the threshold, or else the best."""
    overlap = compute_iou(
        np.asarray(objects, np.float64).reshape(-1, 4),
        np.asarray(regions, np.float64).reshape(-1, 4),
    )
    best = overlap.argmax(axis=1)
    cover = overlap > threshold
    cover[np.arange(len(best)), best] = True
    max_iou = overlap.max(axis=1)
    matched = (max_iou >= floor) & (max_iou > 0)
    return Matches(np.where(matched, best, -1).astype(np.int32), cover & matched[:, None])
