"""What a model's features were like, so that those of another kind are refused."""

from itertools import islice

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from nmndsl.data.regions import FeatureSource
from nmndsl.data.scene_features import SceneFeatures
from nmndsl.errors import DataError

_SAMPLE_SIZE = 32
_MIN_SIMILARITY = 0.2
"""The minimum `likeness` at which a detector can be identified by its channel means."""


class FeatureProfile(Struct, frozen=True):
    """Two detectors can share a layout and a width, but not which channels are most active."""

    kind: str
    width: int
    boxes: str = "x1, y1, x2, y2 as shares of the image"
    channel_means: tuple[float, ...] = ()
    likeness: float = 0.0
    """The least correlation of one training image's channel means with the others'."""

    @staticmethod
    def of(source: FeatureSource) -> FeatureProfile:
        means = _compute_channel_means(source)
        if source.kind == SceneFeatures.kind or len(means) < 3:
            return FeatureProfile(source.kind, means.shape[1])
        total = means.sum(0)
        return FeatureProfile(
            source.kind,
            means.shape[1],
            channel_means=tuple(float(f"{mean:.3g}") for mean in total / len(means)),
            likeness=round(
                min(
                    _compute_correlation(image_means, total - image_means) for image_means in means
                ),
                3,
            ),
        )

    def check_source(self, source: FeatureSource) -> None:
        trained = f"the model was trained on {self.kind} features of width {self.width}"
        if source.kind != self.kind:
            raise DataError(f"{trained}, and these are {source.kind} features")
        if self.kind != "detector" or not len(source):
            return
        means = _compute_channel_means(source)
        if means.shape[1] != self.width:
            raise DataError(f"{trained}, and these have width {means.shape[1]}")
        if self.likeness > _MIN_SIMILARITY:
            correlation = _compute_correlation(means.mean(0), np.array(self.channel_means))
            if correlation < self.likeness / 2:
                raise DataError(
                    f"{trained}, and these come from another detector: their channels correlate "
                    f"{correlation:.2f} with the training features, "
                    f"where {self.likeness:.2f} or more is usual"
                )


def _compute_channel_means(source: FeatureSource) -> NDArray[np.float64]:
    images = [source[image_id].features for image_id in islice(source, _SAMPLE_SIZE)]
    return np.array(
        [features.sum(0, dtype=np.float64) / max(len(features), 1) for features in images]
    )


def _compute_correlation(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if first.std() and second.std() else 0.0
