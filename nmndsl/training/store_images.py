"""Writes the part of a store that belongs to an image: its regions and its objects' matches."""

from array import array
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from nmndsl.data.regions import FeatureSource, Regions
from nmndsl.data.scene_features import SceneFeatures
from nmndsl.data.scenes import Scene
from nmndsl.errors import DataError
from nmndsl.storage.columns import KEY_COLUMN, ColumnWriter
from nmndsl.training.matching import match_regions
from nmndsl.training.overlap import compute_image_keys

_BUFFERED_BYTES = 1 << 24
_NO_BOX = (0.0, 0.0, 0.0, 0.0)


class ImageWriter:
    def __init__(
        self,
        columns: ColumnWriter,
        features: FeatureSource,
        scenes: Mapping[str, Scene],
        threshold: float,
        floor: float,
    ) -> None:
        self.columns, self.features, self.scenes = columns, features, scenes
        self.threshold, self.floor = threshold, floor
        self.rows: dict[str, int] = {}
        self.inputs = sha256()
        """A hash of each image's id, regions and scene."""
        self._keys: list[list[int]] = []
        self._first_objects = array("q")
        self._matched = bytearray()
        self._width: int | None = None
        self._pending: list[tuple[NDArray[Any], ...]] = []
        self._pending_bytes = 0

    def add_image(self, image_id: str) -> int:
        """Give an image's row, and write the image if it is new."""
        if image_id in self.rows:
            return self.rows[image_id]
        regions = self._read_regions(image_id)
        scene = self.scenes.get(image_id)
        is_scene_derived = self.features.kind == SceneFeatures.kind
        source_scene = scene
        if isinstance(self.features, SceneFeatures):
            source_scene = self.features.scenes[image_id]
        self._keys.append(compute_image_keys(image_id, regions, source_scene, is_scene_derived))
        objects = () if scene is None else scene.objects
        facts = [
            (item.id, item.name, item.attributes, item.box, item.relations) for item in objects
        ]
        self.inputs.update(msgspec.json.encode((image_id, self._keys[-1][0], facts)))
        boxes = [item.box or _NO_BOX for item in objects]
        best, cover = match_regions(boxes, regions.boxes, self.threshold, self.floor)
        self._first_objects.append(len(self._matched))
        self._matched += (best >= 0).tobytes()
        self._pending.append((*regions, best, cover.sum(axis=1), cover.nonzero()[1]))
        self._pending_bytes += regions.features.nbytes
        if self._pending_bytes > _BUFFERED_BYTES:
            self.flush()
        return self.rows.setdefault(image_id, len(self.rows))

    def locate_objects(self, images: NDArray[Any], objects: NDArray[Any]) -> tuple[Any, Any]:
        """For objects of these images: their rows in the store, and which have a region."""
        rows = np.frombuffer(self._first_objects, np.int64)[images] + objects
        return rows, np.frombuffer(self._matched, bool)[rows]

    def _read_regions(self, image_id: str) -> Regions:
        regions = self.features[image_id]
        count, width = regions.features.shape
        self._width = self._width or width
        if width != self._width or count == 0 or regions.boxes.shape != (count, 4):
            raise DataError(
                f"image {image_id} has features of shape {(count, width)} and boxes of shape "
                f"{regions.boxes.shape}; expected (regions, {self._width}) and (regions, 4)"
            )
        return regions

    def flush(self) -> None:
        if not self._pending:
            return
        features, boxes, best, cover_sizes, cover = zip(*self._pending, strict=True)
        self.columns.append_sizes("regions", [len(image_boxes) for image_boxes in boxes])
        self.columns.append_rows("features", np.concatenate(features, dtype=np.float32))
        self.columns.append_rows("boxes", np.concatenate(boxes, dtype=np.float32))
        self.columns.append_rows("best", np.concatenate(best))
        self.columns.append_sizes("cover", np.concatenate(cover_sizes))
        self.columns.append_rows("cover", np.concatenate(cover, dtype=np.int32))
        self.columns.append_rows(KEY_COLUMN, np.array(self._keys, np.uint64))
        self._pending, self._pending_bytes, self._keys = [], 0, []
