"""nmn bench"""

import json
from pathlib import Path
from typing import Annotated

import typer

from nmndsl.bench.suite import DEFAULT_PARTS, Part, format_results, run_benchmarks
from nmndsl.cli.options import Device, Execution, Json


def run_command(
    questions: Annotated[
        Path | None, typer.Option(help="Take programs from this file; else they are synthesised.")
    ] = None,
    parts: Annotated[
        list[Part] | None, typer.Option("--only", help="Run this part. Default: the first four.")
    ] = None,
    images: Annotated[Path | None, typer.Option(help="The questions' photos.")] = None,
    count: Annotated[int, typer.Option(min=1, help="Questions for the data part.")] = 100_000,
    device: Device = None,
    execution: Execution = None,
    as_json: Json = False,
) -> None:
    """Measure speed on this machine, beside baselines from the same run.

    Example: nmn bench --questions testdev_questions.json --only neural
    """
    results = run_benchmarks(parts or DEFAULT_PARTS, questions, images, count, device, execution)
    print(json.dumps(results) if as_json else "\n".join(format_results(results)))
