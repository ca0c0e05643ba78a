"""nmn fmt"""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from nmndsl.errors import UsageError
from nmndsl.files import is_gzip_path, read_text
from nmndsl.lang.checker import get_source_name
from nmndsl.lang.diagnostics import Diagnostic, ProgramError
from nmndsl.lang.formatter import format_source
from nmndsl.outputs import Output, write_output
from nmndsl.text import print_diagnostic


class Notation(StrEnum):
    nested = "nested"
    steps = "steps"


def run_command(
    files: Annotated[list[str], typer.Argument(help="Program files; - is stdin.")],
    to: Annotated[Notation | None, typer.Option(help="Convert programs to this notation.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if a file would change.")] = False,
    write: Annotated[bool, typer.Option("--write", help="Rewrite the files in place.")] = False,
) -> None:
    """Print programs in the standard layout, with their comments.

    Example: nmn fmt examples/desk.nmn --to steps
    """
    if write and (check or any(file == "-" or is_gzip_path(file) for file in files)):
        raise UsageError("--write needs plain files, and does not go with --check")
    texts = {file: read_text(file) for file in files}
    formatted, errors = {}, list[Diagnostic]()
    for file, text in texts.items():
        try:
            formatted[file] = format_source(text, to.value if to else None, get_source_name(file))
        except ProgramError as error:
            errors += error.diagnostics
    if errors:
        raise ProgramError(errors)
    changed = [file for file in texts if formatted[file] != texts[file]]
    if check:
        for file in changed:
            print_diagnostic(f"{get_source_name(file)} is not formatted")
        raise typer.Exit(1 if changed else 0)
    if write:
        for file in changed:
            write_output(file, Output.SOURCE, formatted[file])
    else:
        sys.stdout.writelines(formatted.values())
