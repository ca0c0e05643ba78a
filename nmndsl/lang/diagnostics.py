"""Errors in programs: their source locations and their formatting."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from attrs import frozen

from nmndsl.errors import NmnError
from nmndsl.text import count_columns, escape_unprintable

_CONTEXT_LENGTH = 80
"""Characters of a long line that are shown on each side of an error."""


@frozen
class Diagnostic:
    message: str
    help: str = ""
    path: str = ""
    line: int = 0
    column: int = 0
    length: int = 1
    source_line: str = ""
    is_secondary: bool = False
    """Whether it only follows from an earlier statement's error."""

    def to_json(self) -> dict[str, str | int]:
        message = f"{self.message}; {self.help}" if self.help else self.message
        return {"message": message, "file": self.path, "line": self.line, "column": self.column}

    def __str__(self) -> str:
        margin = " " * len(str(self.line))
        lines = [f"error: {self.message}"]
        if self.line:
            start = self.column - 1
            before = _escape_source(self.source_line[max(0, start - _CONTEXT_LENGTH) : start])
            before = f"...{before}" if start > _CONTEXT_LENGTH else before
            after = self.source_line[start : start + _CONTEXT_LENGTH]
            marked, after = _escape_source(after[: self.length]), _escape_source(after)
            after += "..." if len(self.source_line) > start + _CONTEXT_LENGTH else ""
            lines += [
                f"{margin}--> {self.path}:{self.line}:{self.column}",
                f"{margin} |",
                f"{self.line} | {before}{after}",
                f"{margin} | {' ' * count_columns(before)}{'^' * max(1, count_columns(marked))}",
            ]
        if self.help:
            lines.append(f"{margin} = help: {self.help}")
        return "\n".join(map(escape_unprintable, lines))


def _escape_source(source_text: str) -> str:
    return escape_unprintable(re.sub(r"[\t\u00a0\u2000-\u200a\u202f\u3000]", " ", source_text))


class ProgramError(NmnError):
    """One or more errors in a program, each in `diagnostics`."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class Source(NamedTuple):
    """The lines of one statement, with their file and first line number."""

    text: str
    path: str
    line: int

    def make_diagnostic(self, offset: int, length: int, message: str, help: str = "") -> Diagnostic:
        start = self.text.rfind("\n", 0, offset) + 1
        line = self.line + self.text.count("\n", 0, start)
        end = self.text.find("\n", start)
        source_line = self.text[start : None if end < 0 else end]
        return Diagnostic(message, help, self.path, line, offset - start + 1, length, source_line)
