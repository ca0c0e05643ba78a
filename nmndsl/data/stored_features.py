"""The region features in a store."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nmndsl.compiler.plan import expand_rows
from nmndsl.data.regions import FeatureSource, Regions
from nmndsl.errors import DataError
from nmndsl.files import PathLike
from nmndsl.storage.cache import lease_store
from nmndsl.storage.columns import load_column, read_manifest

type PaddedRegions = tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.bool_]]
"""The features, boxes and mask of several images."""


class StoredFeatures(FeatureSource):
    """Regions by image. Features are read, not memory-mapped, to bound resident memory."""

    def __init__(self, directory: PathLike) -> None:
        self.directory = Path(directory)
        self._lease = lease_store(self.directory)
        manifest = read_manifest(self.directory)
        self.kind = manifest["features"]["kind"]
        self.noise = manifest["settings"]["noise"]
        self.ids: list[str] = manifest["features"]["images"]
        self._fingerprint: str = manifest["fingerprint"]
        self.starts = load_column(self.directory, "regions_starts")
        self.boxes = load_column(self.directory, "boxes")
        mapped = load_column(self.directory, "features")
        self.width: int = mapped.shape[1]
        self._path = self.directory.resolve() / "features.npy"
        self._stat = self._path.stat()
        self._header_size = self._stat.st_size - mapped.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredFeatures, (self.directory,)

    def gather_regions(self, image_rows: NDArray[Any]) -> PaddedRegions:
        """The padded features, boxes and mask of the images at these rows."""
        counts = self.starts[image_rows + 1] - self.starts[image_rows]
        mask = np.arange(counts.max(initial=0)) < counts[:, None]
        boxes = np.zeros((*mask.shape, 4), np.float32)
        boxes[mask] = self.boxes[expand_rows(self.starts, image_rows)[1]]
        features = np.empty((*mask.shape, self.width), np.float32)
        self.read_features(image_rows, features)
        return features, boxes, mask

    def read_features(self, image_rows: NDArray[Any], output: NDArray[np.float32]) -> None:
        """Fill `output`, (images, regions, width), and pad each image with zeros."""
        starts = self.starts[image_rows]
        counts = self.starts[image_rows + 1] - starts
        # One file handle per call lets threads and forked workers read concurrently.
        with self._path.open("rb", buffering=0) as stream:
            status = os.fstat(stream.fileno())
            if (status.st_size, status.st_mtime_ns) != (self._stat.st_size, self._stat.st_mtime_ns):
                raise DataError(f"{self.directory}: the store changed while it was in use")
            for image, start, count in zip(output, starts.tolist(), counts.tolist(), strict=True):
                stream.seek(self._header_size + start * self.width * 4)
                stream.readinto(image[:count].data)
                image[count:] = 0

    @cached_property
    def max_region_count(self) -> int:
        return int(np.diff(self.starts).max(initial=0))

    @cached_property
    def rows(self) -> dict[str, int]:
        return {image_id: row for row, image_id in enumerate(self.ids)}

    def __getitem__(self, image_id: str) -> Regions:
        features, boxes, _ = self.gather_regions(np.array([self.rows[image_id]]))
        return Regions(features[0], boxes[0])

    def __contains__(self, image_id: object) -> bool:
        return image_id in self.rows

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def fingerprint(self) -> str:
        return self._fingerprint
