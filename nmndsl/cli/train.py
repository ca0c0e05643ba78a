"""nmn train"""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from nmndsl.cli.options import Device, Json


def run_command(
    config: Annotated[Path, typer.Argument(help="The run's settings, in TOML.")],
    overrides: Annotated[
        list[str] | None, typer.Option("--set", help="Change a setting: training.seed=1")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Resume a stopped run.")] = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Train the neural modules, or the program generator.

    Example: nmn train examples/scenes.toml --set guidance.matching=hard
    """
    from nmndsl.runs import train

    summary = train(config, overrides or (), resume=resume, device=device)
    if os.environ.get("RANK", "0") == "0":
        rounded = {k: round(v, 4) if isinstance(v, float) else v for k, v in summary.items()}
        lines = (f"{key.replace('_', ' ')}: {value}" for key, value in rounded.items())
        print(json.dumps(summary) if as_json else "\n".join(lines))
