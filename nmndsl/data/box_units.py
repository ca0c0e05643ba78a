"""Whether a file's boxes are in pixels or in fractions of the image."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from nmndsl.errors import DataError

type BoxUnit = Literal["pixels", "fractions"]

MAX_FRACTION = 2.0
"""A box in fractions can extend past the image's edge, but not by a whole image."""


class UnitEvidence(NamedTuple):
    """A box that has only one plausible unit."""

    unit: BoxUnit
    owner: str
    """The object or the image that has the box, as an error message names it."""
    coordinates: Sequence[float]

    def format_description(self) -> str:
        numbers = ", ".join(f"{number:g}" for number in self.coordinates)
        return f"{self.owner} has a box in {self.unit} ({numbers})"


def detect_unit(coordinates: Sequence[float]) -> BoxUnit | None:
    """None if every coordinate is 0 or 1, which is plausible in both units."""
    if max(map(abs, coordinates)) >= MAX_FRACTION:
        return "pixels"
    return "fractions" if any(number % 1 for number in coordinates) else None


def merge_evidence(evidence: Iterable[UnitEvidence | None]) -> UnitEvidence | None:
    """The first piece of `evidence`. Raises `DataError` if another has a different unit."""
    first = None
    for current in filter(None, evidence):
        first = first or current
        if current.unit != first.unit:
            raise DataError(
                f"{current.format_description()}, but {first.format_description()}; "
                "all boxes of a file must be in pixels, or all normalized from 0 to 1"
            )
    return first
