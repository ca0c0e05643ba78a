"""python tests/fuzz/fuzz_parser.py CORPUS_DIRECTORY -max_total_time=600"""

import sys

import atheris

with atheris.instrument_imports(include=["nmndsl"]):
    from nmndsl.lang.checker import Scope, parse
    from nmndsl.lang.formatter import format_source


def list_programs(checked):
    return [statement.program for statement in checked if statement.program is not None]


def fuzz_input(data):
    text = data.decode(errors="ignore")
    if "import" in text.lower():  # It would read files at random.
        return
    scope = Scope()
    checked = list(scope.check_source(text, complete=False))
    modules = scope.modules.values()
    for program in list_programs(checked):
        assert parse(program.to_nested(), complete=False, modules=modules) == program
        assert parse(program.to_steps(), complete=False, modules=modules) == program
    if not [str(error) for statement in checked for error in statement.errors]:
        for to in (None, "steps"):
            formatted = format_source(text, to)
            assert format_source(formatted, to) == formatted
            assert list_programs(Scope().check_source(formatted, complete=False)) == list_programs(
                checked
            )


if __name__ == "__main__":
    atheris.Setup(sys.argv, fuzz_input)
    atheris.Fuzz()
