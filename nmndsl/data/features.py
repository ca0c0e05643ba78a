"""A detector's region features, read one image at a time from GQA's or LXMERT's files."""

import binascii
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nmndsl.data.detector_features import DetectorFeatures, RawRegions
from nmndsl.data.records import Record, build_records
from nmndsl.data.regions import Appearance, FeatureSource
from nmndsl.data.stored_features import StoredFeatures
from nmndsl.errors import DataError
from nmndsl.files import PathLike
from nmndsl.progress import track_progress
from nmndsl.storage.columns import MANIFEST
from nmndsl.storage.fingerprints import fingerprint_files

_INDEX_FILE_NAME = "gqa_objects_info.json"
_TRUNCATION_HINT = "was the download cut short?"


def open_features(path: PathLike) -> FeatureSource:
    """Open GQA's `objects` directory, an LXMERT TSV file or directory, or a prepared store."""
    path = Path(path)
    if not path.exists():
        raise DataError(f"{path}: no such file or directory")
    if path.suffix.lower() == ".tsv":
        return TsvFeatures([path])
    if (path / MANIFEST).is_file():
        return StoredFeatures(path)
    for directory in (path, path / "objects") if path.is_dir() else (path.parent,):
        if (directory / _INDEX_FILE_NAME).is_file() and (
            path.is_dir() or path.name.startswith("gqa_objects_")
        ):
            return ObjectFeatures(directory)
    if tsv_paths := sorted(path.glob("[!.]*.tsv")):
        return TsvFeatures(tsv_paths)
    raise DataError(
        f"{path}: not region features; expected a directory with {_INDEX_FILE_NAME}, "
        "an LXMERT .tsv file, or a store made by `nmn prepare`"
    )


class _IndexEntry(NamedTuple):
    file_number: int
    row: int
    region_count: int
    width: float
    height: float


class ObjectFeatures(DetectorFeatures):
    """GQA's `objects` layout: an index in JSON, and HDF5 files padded to 100 regions."""

    def __init__(self, directory: PathLike) -> None:
        super().__init__()
        self.directory = Path(directory)
        self._entries: dict[str, _IndexEntry] = {}
        for image_id, entry in build_records(self.directory / _INDEX_FILE_NAME, self._parse_entry):
            if self._entries.setdefault(image_id, entry) != entry:
                raise DataError(
                    f"{self.directory / _INDEX_FILE_NAME}: the image id `{image_id}` is used twice"
                )
        self._file_numbers = sorted({entry.file_number for entry in self._entries.values()})
        self._paths = {
            file_number: self._build_path(file_number) for file_number in self._file_numbers
        }
        self._datasets_by_file: dict[int, Any] = {}
        for file_number in self._file_numbers:
            self._open_datasets(file_number)

    def __reduce__(self) -> tuple[Any, ...]:
        return ObjectFeatures, (self.directory,)

    @staticmethod
    def _parse_entry(image_id: str, record: Record, _: object) -> tuple[str, _IndexEntry]:
        try:
            file_number, row, region_count = (
                int(record[key]) for key in ("file", "idx", "objectsNum")
            )
            return image_id, _IndexEntry(
                file_number, row, region_count, float(record["width"]), float(record["height"])
            )
        except KeyError, TypeError, ValueError, OverflowError:
            raise DataError(
                "expected the numbers `file`, `idx`, `objectsNum`, `width` and `height`"
            ) from None

    def _build_path(self, file_number: int) -> Path:
        return self.directory / f"gqa_objects_{file_number}.h5"

    def _open_datasets(self, file_number: int) -> Any:
        if file_number not in self._datasets_by_file:
            import h5py

            path = self._build_path(file_number)
            try:
                file = h5py.File(path, "r", locking=False)
                self._datasets_by_file[file_number] = file["features"], file["bboxes"]
            except FileNotFoundError:
                raise DataError(
                    f"{path}: no such file, though {_INDEX_FILE_NAME} points at it"
                ) from None
            except KeyError:
                raise DataError(f"{path}: expected the datasets `features` and `bboxes`") from None
            except OSError as error:
                raise DataError(
                    f"{path}: not a whole HDF5 file; {_TRUNCATION_HINT} ({error})"
                ) from None
        return self._datasets_by_file[file_number]

    def _get_path(self, image_id: str) -> Path:
        return self._paths[self._entries[image_id].file_number]

    def _read_regions(self, image_id: str) -> RawRegions:
        file_number, row, region_count, width, height = self._entries[image_id]
        features, boxes = self._open_datasets(file_number)
        try:
            if not (0 <= row < len(features) and 0 <= region_count <= features.shape[1]):
                raise ValueError(
                    f"{_INDEX_FILE_NAME} gives row {row} and {region_count} regions "
                    f"of {features.shape}"
                )
            return RawRegions(
                features[row, :region_count], boxes[row, :region_count], width, height
            ).validate_arrays()
        except (OSError, ValueError, IndexError) as error:
            raise DataError(
                f"{self._build_path(file_number)}: image {image_id} is damaged: {error}"
            ) from None

    def get_appearance(self, image_id: str) -> Appearance:
        entry = self._entries[image_id]
        return Appearance(aspect=entry.width / entry.height)

    def __contains__(self, image_id: object) -> bool:
        return image_id in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def fingerprint(self) -> str:
        return fingerprint_files(
            [self.directory / _INDEX_FILE_NAME, *map(self._build_path, self._file_numbers)]
        )


class _LineLocation(NamedTuple):
    path: Path
    number: int
    offset: int
    size: int

    def read_fields(self) -> list[bytes]:
        with self.path.open("rb") as stream:
            stream.seek(self.offset)
            return stream.read(self.size).strip().split(b"\t")


class TsvFeatures(DetectorFeatures):
    """LXMERT's layout: a line of ten fields for each image. One pass indexes the line offsets."""

    def __init__(self, paths: list[Path]) -> None:
        super().__init__()
        self.paths = paths
        self._feature_width = 0

    @cached_property
    def _lines(self) -> dict[str, _LineLocation]:
        lines_by_id: dict[str, _LineLocation] = {}
        for path in self.paths:
            offset, lines = 0, []
            with path.open("rb", buffering=1 << 22) as stream:
                for line_number, text in enumerate(
                    track_progress(stream, f"Indexing {path.name}"), 1
                ):
                    image_id = text[:256].partition(b"\t")[0].decode("utf-8-sig", "replace").strip()
                    if image_id and image_id != "img_id":
                        lines.append(_LineLocation(path, line_number, offset, len(text)))
                        first_line = lines_by_id.setdefault(image_id, lines[-1])
                        if (
                            first_line != lines[-1]
                            and first_line.read_fields() != lines[-1].read_fields()
                        ):
                            raise DataError(
                                f"{path}:{line_number}: image {image_id} has different features at "
                                f"{first_line.path}:{first_line.number}"
                            )
                    offset += len(text)
            if not lines:
                raise DataError(f"{path}: the file has no features")
            # Detect a truncated file before any image is used.
            self._read_line(lines[0])
            self._read_line(lines[-1])
        return lines_by_id

    def _read_line(self, line: _LineLocation) -> RawRegions:
        fields = line.read_fields()
        try:
            if len(fields) != 10:
                raise ValueError(f"it has {len(fields)} fields, expected 10")
            region_count = int(fields[7])
            # Extraction scripts run under Python 3 leave `b'...'` around the base64.
            boxes, features = (
                np.frombuffer(bytearray(binascii.a2b_base64(field.removeprefix(b"b'"))), "<f4")
                for field in fields[8:]
            )
            rows = features.reshape(region_count, -1)
            self._feature_width = self._feature_width or rows.shape[1]
            if rows.shape[1] != self._feature_width:
                raise ValueError(f"its width is {rows.shape[1]}, expected {self._feature_width}")
            width, height = float(fields[2]), float(fields[1])
            return RawRegions(rows, boxes.reshape(region_count, 4), width, height).validate_arrays()
        except ValueError as error:
            raise DataError(
                f"{line.path}:{line.number}: not a complete line of LXMERT features: "
                f"{error}; {_TRUNCATION_HINT}"
            ) from None

    def _get_path(self, image_id: str) -> Path:
        return self._lines[image_id].path

    def _read_regions(self, image_id: str) -> RawRegions:
        return self._read_line(self._lines[image_id])

    def get_appearance(self, image_id: str) -> Appearance:
        height, width = map(float, self._lines[image_id].read_fields()[1:3])
        return Appearance(aspect=width / height)

    def __contains__(self, image_id: object) -> bool:
        return image_id in self._lines

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def fingerprint(self) -> str:
        return fingerprint_files(self.paths)
