"""Resolution of a program argument: source text, a file or standard input."""

import os

from nmndsl.errors import DataError
from nmndsl.files import read_text
from nmndsl.lang.checker import Scope, get_source_name
from nmndsl.lang.expressions import StepChecker
from nmndsl.lang.program import Program

PROGRAM_HELP = "A program's text, a file of programs, or - for standard input."


def read_programs(argument: str, check_step: StepChecker | None = None) -> list[Program]:
    """The programs, of any type, in a text, in a file, or for `-` on standard input."""
    looks_like_file = not {"(", "["} & set(argument) and bool({".", "/"} & set(argument))
    # Unlike Path.exists, this accepts a text that is too long to be a file's name.
    if argument == "-" or looks_like_file or os.path.exists(argument):  # noqa: PTH110
        name, text = get_source_name(argument), read_text(argument)
    else:
        name, text = "<program>", argument
    programs = Scope(check_step=check_step).parse_programs(text, name, complete=False)
    if not programs:
        raise DataError(f"{name}: there is no program here")
    return programs
