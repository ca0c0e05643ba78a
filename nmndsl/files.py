"""Reading users' files, and locating the package's own files and its cache."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TextIO

from nmndsl.errors import DataError

type PathLike = str | os.PathLike[str]


def is_gzip_path(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(".gz")


@contextmanager
def open_text(path: PathLike) -> Iterator[TextIO]:
    """Open UTF-8 text for reading. `-` is standard input, and a `.gz` file is decompressed."""
    import gzip
    import zlib

    name = os.fspath(path)
    try:
        if is_gzip_path(name):
            with gzip.open(name, "rt", encoding="utf-8-sig") as decompressed:
                yield decompressed
        else:
            source = sys.stdin.fileno() if name == "-" else name
            with open(source, encoding="utf-8-sig", closefd=name != "-") as stream:
                yield stream
    except UnicodeDecodeError:
        raise DataError(f"{name}: not UTF-8 text; save it as UTF-8") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{name}: the archive is damaged or cut short ({error})") from None
    except OSError as error:
        raise DataError(f"{name}: {error.strerror}") from None


def read_text(path: PathLike) -> str:
    with open_text(path) as stream:
        return stream.read()


def get_bundled_path(package: str, name: str) -> Path:
    """The path of package data, such as `get_bundled_path("stdlib", "modules.nmn")`."""
    return Path(import_module(f"nmndsl.{package}").__path__[0]) / name


def get_cache_root() -> Path:
    """`NMN_CACHE`, or else the user's cache directory."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("NMN_CACHE") or user_cache_path("nmndsl"))


def make_cache_directory(name: str) -> Path:
    """Create and return a directory of the cache. `nmndsl.storage.cache` lists what each holds."""
    directory = get_cache_root() / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory
