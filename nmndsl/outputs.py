"""Writing output files: atomically, and only over earlier output of the same kind."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum
from pathlib import Path
from typing import Any, TextIO

from nmndsl.errors import DataError, UsageError
from nmndsl.files import PathLike, is_gzip_path

_HEADER_BYTES = 1 << 16
_STANDARD_OUTPUT = "/dev/stdout"
_VALUE = rb'(?:null|"(?:[^"\\\n]|\\.)*+")'
_PREDICTION = rb'\{"questionId": %b, "prediction": %b\}' % (_VALUE, _VALUE)
_FAILURE_KEYS = (b"id", b"question", b"imageId", b"program", b"answer", b"prediction")


class Output(Enum):
    """A kind of output, with the signature that its writer gives to the start of the file.

    A signature includes the writer's exact layout, which distinguishes the file from another
    tool's file in the same format. It must also match the output of every earlier release."""

    PAGE = (
        "a trace or report",
        rb'<!DOCTYPE html>\n<html lang="en"><head>.*?<link rel="icon" href="data:,">.*?'
        rb'</head><body style="margin:0;background:#f5f7fa">',
    )
    GRAPH = (
        "a program graph",
        rb"<svg [^>]*font-family=\"ui-monospace, Menlo, Consolas, [^>]*role=\"img\"><title>"
        rb'|digraph program \{\n  rankdir=LR;\n  node \[shape=box, style="rounded,filled"'
        rb"| *1  \w+\[[^\n]*\]  +[a-z]\w*\n(?: *2  |\n|\Z)"
        # A first node without a text counts only if a later node takes it as an input.
        rb"| *1  \w+  +[a-z]\w*\n *2  .*?\(1(?:, \d+)*\)  +[a-z]\w*\n",
    )
    PREDICTIONS = "a predictions file", rb'\[\n%b(?:, \{"questionId": |\n\]\n\Z)' % _PREDICTION
    FAILURES = (
        "a failures file",
        rb"\{" + b", ".join(b'"%b": %b' % (key, _VALUE) for key in _FAILURE_KEYS),
    )
    QUESTIONS = "a question file", rb'\{\n(?:%b: \{"|\}\n\Z)' % _VALUE
    SCENES = "a scene file", rb'\{\n(?:%b:\{"|\}\n\Z)' % _VALUE
    DESCRIPTION = "a model description", rb'\{\n  "format": \d+,\n  "task": "\w+",\n  "model": '
    TENSORS = "a checkpoint", rb'.{7,8}\{"__metadata__":\{"(?:description|progress)":'
    RUN_CONFIG = "a run configuration", rb'\{\n  "format": \d+,\n'
    HISTORY = "a run history", rb'\[\n  \{\n    "examples_shown": '
    LOSS_CURVES = "a loss plot", rb"\x89PNG.{,64}Matplotlib"
    PRIORS = "a table of fitted priors", rb'\{"names":\{"[^"]+":\d+[,}]'
    CALIBRATION = "a fitted calibration", rb'\{"models":\[%b,%b\],"means":' % (_VALUE, _VALUE)
    TEXT_VECTORS = "a table of text vectors", rb'.{7,8}\{"__metadata__":\{%b:"[^"]*?\\n' % _VALUE
    INTERNAL = "a file in the cache or in a new store", rb""
    SOURCE = "a program file that is formatted in place", rb""

    def __init__(self, description: str, signature: bytes) -> None:
        self.description, self._signature = description, signature

    def matches_file(self, path: Path) -> bool:
        """Whether the file is output of this kind, or is empty."""
        if not self._signature:
            return True
        header = _read_header(path)
        if header and not re.match(self._signature, header, re.DOTALL):
            return False
        if header and self is Output.FAILURES:
            return _match_lines(path, self._signature + rb".*\}")
        if header and self is Output.PREDICTIONS:
            return _match_lines(path, rb"\[|\]|%b(?:, %b)*+,?" % (_PREDICTION, _PREDICTION))
        return True


def _match_lines(path: Path, pattern: bytes) -> bool:
    """Whether every line matches `pattern` or is blank, so that none is a user's addition."""
    import gzip
    import zlib

    line_pattern = re.compile(pattern)
    with path.open("rb") as stream:
        lines = gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream
        try:
            return all(map(line_pattern.fullmatch, filter(None, map(bytes.rstrip, lines))))
        except EOFError, gzip.BadGzipFile, zlib.error:
            return False


def _read_header(path: Path) -> bytes:
    import zlib

    with path.open("rb") as stream:
        header = stream.read(_HEADER_BYTES)
    with suppress(zlib.error):  # The header is not gzip data.
        decompressor = zlib.decompressobj(wbits=31)
        content = decompressor.decompress(header, _HEADER_BYTES)
        header = content if content or decompressor.eof else header
    return header.replace(b"\r\n", b"\n")


def validate_output_paths(
    input_paths: Iterable[PathLike | None], outputs: Iterable[tuple[PathLike | None, Output]]
) -> None:
    """Refuse an output that is an input, another output, or a file that nmndsl did not write.

    Every write calls this. A command calls it first as well, in order to fail before its work."""
    used_files = {_identify_file(path) for path in input_paths if path}
    for path, kind in outputs:
        if path is None or os.fspath(path) == _STANDARD_OUTPUT:
            continue
        if os.fspath(path) == "-":
            raise UsageError("`-` is standard input; give a file to write, or /dev/stdout")
        if Path(path).is_dir():
            raise UsageError(f"{path} is a directory; give a file to write")
        if _is_special_file(path):
            continue
        if (identity := _identify_file(path)) in used_files:
            raise UsageError(f"{path} is also an input or another output, and would be overwritten")
        used_files.add(identity)
        if not (directory := Path(path).resolve().parent).is_dir():
            raise DataError(f"{path}: the directory {directory} does not exist")
        if Path(path).exists() and not kind.matches_file(Path(path)):
            raise UsageError(
                f"{path} exists and is not {kind.description} written by nmndsl, so it will not "
                "be overwritten; delete it or choose another path"
            )


def _identify_file(path: PathLike) -> tuple[int, int] | str:
    """Equal for all names of a file: links, letter cases, and `-` if it is standard input."""
    try:
        status = os.fstat(sys.stdin.fileno()) if os.fspath(path) == "-" else Path(path).stat()
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def _is_special_file(path: PathLike) -> bool:
    return Path(path).exists() and not Path(path).is_file()


@contextmanager
def replace_output(path: PathLike, kind: Output) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block raises no exception."""
    validate_output_paths((), [(path, kind)])
    if os.fspath(path) == _STANDARD_OUTPUT:
        from shutil import copyfileobj
        from tempfile import TemporaryDirectory

        # Opening it again would truncate the file that the shell has redirected it to.
        with TemporaryDirectory() as directory:
            yield (temporary_path := Path(directory) / "output")
            sys.stdout.flush()
            with temporary_path.open("rb") as stream:
                copyfileobj(stream, sys.stdout.buffer)
        return
    if _is_special_file(path):
        yield Path(path)  # A device or a pipe must not be replaced.
        return
    target_path = Path(path).resolve()
    temporary_path = target_path.with_name(f".nmn-{os.urandom(8).hex()}.tmp")
    try:
        yield temporary_path
        # A file system with delayed allocation reports a full disk only here.
        with temporary_path.open("r+b") as stream:
            os.fsync(stream.fileno())
        if target_path.exists():
            validate_output_paths((), [(path, kind)])  # It may have been created in the meantime.
            temporary_path.chmod(target_path.stat().st_mode)
        temporary_path.replace(target_path)
    except OSError as error:
        if error.filename is None or str(error.filename) == str(temporary_path):
            error.filename = os.fspath(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


class _NamedFile(io.FileIO):
    """Names itself in a write error, which matters when several outputs are open."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            error.filename = str(self.name)
            raise


@contextmanager
def open_output(path: PathLike, kind: Output) -> Iterator[TextIO]:
    """Open UTF-8 text for writing through `replace_output`. A `.gz` file is compressed."""
    with ExitStack() as stack:
        temporary_path = stack.enter_context(replace_output(path, kind))
        stream: Any = stack.enter_context(io.BufferedWriter(_NamedFile(temporary_path, "w")))
        if is_gzip_path(path):
            from gzip import GzipFile

            stream = GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0)
        yield stack.enter_context(io.TextIOWrapper(stream, encoding="utf-8"))


def write_output(path: PathLike, kind: Output, text: str) -> None:
    with open_output(path, kind) as stream:
        stream.write(text)
