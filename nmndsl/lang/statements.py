"""Splits a file into statements, parsed separately so that one error hides no other."""

from collections.abc import Iterator

from nmndsl.lang.brackets import compute_depth_change, mask_strings_and_comments
from nmndsl.lang.diagnostics import Diagnostic, Source
from nmndsl.lang.parser import parse_statement
from nmndsl.lang.syntax import Statement


def read_statements(text: str, path: str) -> Iterator[Statement]:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    lines, code = text.split("\n"), mask_strings_and_comments(text).split("\n")
    ends = _find_balanced_ends(code)

    def parse_lines(start: int, end: int) -> Statement:
        source = Source("\n".join(lines[start:end]), path, start + 1)
        return Statement(source, parse_statement(source))

    start = 0
    while start < len(lines):
        end = start + 1
        if not code[start].strip():
            yield Statement(Source(lines[start], path, end), None)
        else:
            end = ends[start] or _find_indented_end(code, start)
            statement = parse_lines(start, end)
            if (
                _includes_next_statement(statement)
                and (indented_end := _find_indented_end(code, start)) < end
            ):
                end, statement = indented_end, parse_lines(start, indented_end)
            yield statement
        start = end


def _find_balanced_ends(code: list[str]) -> list[int | None]:
    """For each line, where a statement that starts on it has closed its brackets, if ever."""
    ends: list[int | None] = [None] * len(code)
    open_lines: list[tuple[int, int]] = []
    depth = 0
    for index, line in enumerate(code):
        open_lines.append((depth, index))
        depth += compute_depth_change(line)
        while open_lines and open_lines[-1][0] >= depth:
            ends[open_lines.pop()[1]] = index + 1
    return ends


def _find_indented_end(code: list[str], start: int) -> int:
    """Where a statement with an unclosed bracket most likely ends, by its indentation."""

    def measure_indent(line: str) -> int:
        return len(line) - len(line.lstrip())

    end = start + 1
    for index in range(end, len(code)):
        line = code[index].strip()
        if (
            line
            and measure_indent(code[index]) <= measure_indent(code[start])
            and line[0] not in ")]"
        ):
            break
        if line:
            end = index + 1
    return end


def _includes_next_statement(statement: Statement) -> bool:
    """Whether a stray closing bracket further down paired with one left open here."""
    error = statement.content
    return (
        isinstance(error, Diagnostic) and error.column == 1 and error.line > statement.source.line
    )
