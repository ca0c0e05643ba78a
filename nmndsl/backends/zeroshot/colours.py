"""The colours of the pixels in a box, which both networks see poorly."""

from itertools import product

import numpy as np
from PIL import Image

from nmndsl.backends.zeroshot.boxes import compute_centres, compute_grid_weights, compute_sizes
from nmndsl.data.boxes import Floats

_GRID_SIZE = 128
# Steps of lightness, red against green, and yellow against blue. Finer near grey.
_BIN_CENTRES = ((0.08, 0.3, 0.55, 0.85), (-0.12, 0, 0.1, 0.35), (-0.25, -0.07, 0, 0.1, 0.35))
BIN_COUNT = len(list(product(*_BIN_CENTRES)))


def compute_histograms(photo: Image.Image, boxes: Floats) -> Floats:
    """For each box, the shares of `BINS` colours in it, and then in the area around it."""
    pixels = np.asarray(
        photo.resize((_GRID_SIZE, _GRID_SIZE), Image.Resampling.BOX), dtype=np.float32
    )
    red, green, blue = pixels.reshape(-1, 3).T / 255
    channels = ((red + green + blue) / 3, red - green, (red + green) / 2 - blue)
    light, warm, yellow = map(_compute_soft_bins, channels, _BIN_CENTRES, strict=True)
    bins = np.einsum("pa,pb,pc->pabc", light, warm, yellow).reshape(-1, BIN_COUNT)
    context_boxes = np.hstack(
        [
            compute_centres(boxes) - compute_sizes(boxes) * 1.25,
            compute_centres(boxes) + compute_sizes(boxes) * 1.25,
        ]
    )
    return np.hstack(
        [
            compute_grid_weights(boxes, _GRID_SIZE) @ bins,
            compute_grid_weights(context_boxes, _GRID_SIZE) @ bins,
        ]
    )


def _compute_soft_bins(levels: Floats, bin_centres: tuple[float, ...]) -> Floats:
    """Each level, shared between the two steps around it."""
    weights = [np.interp(levels, bin_centres, row) for row in np.eye(len(bin_centres))]
    return np.stack(weights, axis=1).astype(np.float32)
