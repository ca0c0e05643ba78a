"""The zero-shot back end's regions, as features for trained modules."""

from collections.abc import Iterator

import numpy as np

from nmndsl.backends.zeroshot.calibration import FittedFiles
from nmndsl.backends.zeroshot.encoder import Encoder
from nmndsl.data.photos import Photos
from nmndsl.data.regions import Appearance, FeatureSource, Regions
from nmndsl.files import PathLike
from nmndsl.storage.fingerprints import compute_digest, fingerprint_files

MAX_REGIONS = 36


class PhotoFeatures(FeatureSource):
    """The top-scoring regions of each photo, with both models' vectors concatenated."""

    def __init__(
        self,
        photos: PathLike,
        detector: str | None = None,
        recognizer: str | None = None,
        device: str | None = None,
    ) -> None:
        self.photos = Photos(photos)
        fitted = FittedFiles.from_directory(None)
        self._names = list(fitted.read_priors().names)
        self.encoder = Encoder(self._names, fitted, detector, recognizer, device)
        self.kind = " + ".join(self.encoder.names)

    @property
    def fingerprint(self) -> str:
        return compute_digest(self.encoder.identity, fingerprint_files(self.photos.values()))

    def __getitem__(self, image_id: str) -> Regions:
        encoding = self.encoder.encode_photo(self.photos[image_id])
        kept = slice(min(MAX_REGIONS, len(encoding.boxes)))
        # Unit vectors have tiny entries; layers are initialised for entries near 1.
        parts = [
            vectors[kept] * vectors.shape[1] ** 0.5
            for vectors in (encoding.detected, encoding.described)
        ]
        return Regions(np.hstack(parts, dtype=np.float32), encoding.boxes[kept].astype(np.float32))

    def get_appearance(self, image_id: str) -> Appearance:
        encoding = self.encoder.encode_photo(self.photos[image_id])
        best = encoding.compute_logits(self.encoder.detector_texts(self._names))[
            :MAX_REGIONS
        ].argmax(1)
        return Appearance(
            [self._names[index] for index in best], self.photos[image_id], encoding.aspect
        )

    def __contains__(self, image_id: object) -> bool:
        return image_id in self.photos

    def __iter__(self) -> Iterator[str]:
        return iter(self.photos)

    def __len__(self) -> int:
        return len(self.photos)
