"""A store's directory: NumPy columns that are written incrementally, and a manifest."""

import filecmp
import json
import os
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from nmndsl.errors import DataError
from nmndsl.files import read_text
from nmndsl.outputs import Output, write_output
from nmndsl.storage.fingerprints import (
    LARGE_FILE_BYTES,
    compute_digest,
    fingerprint_status,
    hash_content,
    hash_file,
)

MANIFEST = "manifest.json"
FORMAT = "nmndsl store"
VERSION = 1
REBUILD_HINT = "make the store again with `nmn prepare`"
SYSTEM_FILES = (".DS_Store", "Thumbs.db")
_SIGNATURE = json.dumps({"format": FORMAT})[:-1].encode()
_REQUIRED_COLUMNS = (
    "answer", "balanced", "best", "boxes", "cover", "cover_starts", "features", "image", "level",
    "nodes", "nodes_starts", "objects", "objects_starts", "regions_starts", "shape", "spans",
    "supervision", "text", "text_starts",
)  # fmt: skip
KEY_COLUMN = "image_keys"
"""Derived from the rest, and so not part of the fingerprint. Stores of 0.1.0 lack it."""


class ColumnWriter:
    """Appends rows to a directory's `.npy` files."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._content_hash = sha256()
        self._row_counts: dict[str, int] = {}
        self._widths: dict[str, int] = {}
        self._totals: dict[str, int] = {}

    def append_rows(self, name: str, values: NDArray[Any]) -> None:
        row_count = self._row_counts.get(name, 0) + len(values)
        header = {"descr": values.dtype.str, "fortran_order": False}
        with (self.directory / f"{name}.npy").open(
            "r+b" if name in self._row_counts else "wb"
        ) as stream:
            # NumPy pads the header so that the first axis can grow in place.
            npy.write_array_header_1_0(stream, {**header, "shape": (row_count, *values.shape[1:])})
            stream.seek(0, 2)
            stream.write(content := np.ascontiguousarray(values).data)
        if name != KEY_COLUMN:
            self._content_hash.update(content)
        self._row_counts[name] = row_count

    def append_padded(self, name: str, values: NDArray[Any]) -> None:
        """Append to a table whose rows are zero-padded to the maximum width so far."""
        width = self._widths.setdefault(name, values.shape[1])
        if values.shape[1] > width:
            width = self._widths[name] = values.shape[1]
            previous_rows = np.load(self.directory / f"{name}.npy")
            del self._row_counts[name]
            self.append_padded(name, previous_rows)
        self.append_rows(name, np.pad(values, ((0, 0), (0, width - values.shape[1]))))

    def append_sizes(self, name: str, sizes: Any) -> None:
        """Extend `NAME_starts`: where each group of rows starts, and where the last one ends."""
        if name not in self._totals:
            self._totals[name] = 0
            self.append_rows(f"{name}_starts", np.zeros(1, np.int64))
        if len(sizes):
            ends = self._totals[name] + np.cumsum(sizes, dtype=np.int64)
            self._totals[name] = int(ends[-1])
            self.append_rows(f"{name}_starts", ends)

    def write_manifest(self, sources: str | None, inputs: str, metadata: Mapping[str, Any]) -> None:
        """Write the manifest.

        `sources` identifies the source files and the release, `inputs` the data that was read
        from them, and the manifest's `fingerprint` the content, targets included."""
        self._content_hash.update(json.dumps(metadata).encode())
        paths = {name: self.directory / f"{name}.npy" for name in self._row_counts}
        sizes = {name: path.stat().st_size for name, path in paths.items()}
        large_columns = [name for name in paths if sizes[name] > LARGE_FILE_BYTES]
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "sources": sources,
            "inputs": inputs,
            "fingerprint": self._content_hash.hexdigest()[:24],
            "bytes": sizes,
            "checksums": {name: hash_content(path) for name, path in paths.items()},
            "statuses": {name: fingerprint_status(paths[name]) for name in large_columns},
            **metadata,
        }
        manifest["checksum"] = compute_digest(json.dumps(manifest))
        write_output(self.directory / MANIFEST, Output.INTERNAL, json.dumps(manifest))


def is_store(directory: Path) -> bool:
    """Whether `nmn prepare` made this directory, in any version. It can be damaged."""
    if (directory / MANIFEST).is_file():
        with (directory / MANIFEST).open("rb") as stream:
            if stream.read(len(_SIGNATURE)) == _SIGNATURE:
                return True
    return all((directory / f"{name}.npy").is_file() for name in _REQUIRED_COLUMNS)


def _parse_manifest(directory: Path) -> dict[str, Any]:
    """The manifest with no verification, or an empty one if it cannot be parsed."""
    try:
        manifest = json.loads(read_text(directory / MANIFEST))
    except DataError, ValueError:
        return {}
    return manifest if isinstance(manifest, dict) else {}


def read_fingerprint(directory: Path) -> str | None:
    return _parse_manifest(directory).get("fingerprint")


def list_foreign_files(directory: Path) -> list[Path]:
    """The paths in `directory` other than store files and `SYSTEM_FILES`."""
    if not directory.is_dir():
        return [directory] if directory.exists() else []
    store_file_names = set(SYSTEM_FILES)
    if is_store(directory):
        columns = _parse_manifest(directory).get("bytes")
        columns = columns if isinstance(columns, dict) else [KEY_COLUMN]
        store_file_names |= {MANIFEST, *(f"{name}.npy" for name in (*columns, *_REQUIRED_COLUMNS))}
    return sorted(
        path for path in directory.iterdir() if path.name not in store_file_names or path.is_dir()
    )


def read_manifest(directory: Path) -> dict[str, Any]:
    """The manifest of a store that is undamaged and in this version's format.

    A large column is read only if its status differs from the one that it was written with."""
    if not (directory / MANIFEST).is_file():
        raise DataError(f"{directory}: not a store made by `nmn prepare`; it has no {MANIFEST}")
    manifest = _parse_manifest(directory)
    manifest_error = DataError(
        f"{directory / MANIFEST}: damaged, or not the manifest of a store; {REBUILD_HINT}"
    )
    try:
        if (manifest["format"], manifest["version"]) != (FORMAT, VERSION):
            raise DataError(
                f"{directory}: format {manifest['version']}, not {VERSION}; {REBUILD_HINT}"
            )
        has_checksums = bool(manifest.keys() & {"checksum", "checksums"})  # Not in 0.1.0.
        if has_checksums and manifest.pop("checksum") != compute_digest(json.dumps(manifest)):
            raise manifest_error
        for name, size in manifest["bytes"].items():
            path = directory / f"{name}.npy"
            if not path.is_file() or path.stat().st_size != size:
                raise DataError(f"{path}: missing or cut short; {REBUILD_HINT}")
            if (
                has_checksums
                and manifest["statuses"].get(name) != fingerprint_status(path)
                and manifest["checksums"][name] != hash_file(path)
            ):
                raise DataError(f"{path}: damaged, as its checksum has changed; {REBUILD_HINT}")
    except KeyError, TypeError, AttributeError:
        raise manifest_error from None
    return manifest


def load_column(directory: Path, name: str) -> NDArray[Any]:
    """A column as a plain read-only array: `np.memmap` is slow to index.

    Only large columns are mapped. Windows cannot replace a store that has a mapped file, so
    there only the features are, which a reader maps just to learn their shape."""
    path = directory / f"{name}.npy"
    is_mapped = path.stat().st_size > LARGE_FILE_BYTES and (os.name != "nt" or name == "features")
    try:
        column = np.asarray(np.load(path, "r" if is_mapped else None, allow_pickle=False))
    except ValueError, EOFError:
        raise DataError(f"{path}: damaged; {REBUILD_HINT}") from None
    column.flags.writeable = False
    return column


def compare_columns(first: Path, second: Path, names: Iterable[str]) -> bool:
    """Whether these columns are equal in two stores."""
    files = [f"{name}.npy" for name in names]
    return filecmp.cmpfiles(first, second, files, shallow=False)[0] == files
