import sys
from pathlib import Path
from typing import Annotated

import typer


def run_command(
    questions: Annotated[
        Path, typer.Argument(help="A question file, a directory of shards, or -.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="The output is always JSON.")] = False,
) -> None:
    """Turn a dataset's questions into programs, a line of JSON for each.

    Example: nmn convert testdev_balanced_questions.json > programs.jsonl
    """
    from nmndsl.data.questions import convert_questions
    from nmndsl.progress import track_progress

    lines = convert_questions(questions)
    for line in lines if sys.stdout.isatty() else track_progress(lines, "Converting"):
        sys.stdout.buffer.write(line + b"\n")
