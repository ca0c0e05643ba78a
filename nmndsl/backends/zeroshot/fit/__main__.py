"""`python -m nmndsl.backends.zeroshot.fit`."""

import sys
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nmndsl.backends.zeroshot.fit.pipeline import fit_backend
from nmndsl.data.photos import Photos
from nmndsl.data.questions import read_questions
from nmndsl.data.scenes import read_scenes
from nmndsl.errors import NmnError


def main(
    directory: Annotated[Path, Argument(help="Gets the priors, calibration and word vectors.")],
    images: Annotated[Path, Option(help="A folder with the photos of --scenes.")],
    scenes: Annotated[Path, Option(help="Scene graphs to calibrate on.")],
    questions: Annotated[Path, Option(help="Questions on --scenes, as from `nmn synth`.")],
    prior_scenes: Annotated[Path, Option(help="Scene graphs to count names and attributes in.")],
    prior_programs: Annotated[list[Path], Option(help="Questions to count relations in.")],
    detector: Annotated[str | None, Option(help="An OWL-ViT model.")] = None,
    recognizer: Annotated[str | None, Option(help="A SigLIP model.")] = None,
    device: Annotated[str | None, Option(help="By default, the best one present.")] = None,
) -> None:
    """Fit the zero-shot back end's priors and calibration. Give it no test data."""
    try:
        fit_backend(
            directory,
            Photos(images),
            read_scenes(scenes),
            list(read_questions(questions)),
            read_scenes(prior_scenes),
            chain.from_iterable(map(read_questions, prior_programs)),
            detector,
            recognizer,
            device,
        )
    except NmnError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    typer.run(main)
