"""A question, independent of its file format."""

from collections.abc import Mapping
from typing import Any

from attrs import define, field

from nmndsl.lang.program import Program

type ObjectIds = tuple[tuple[str, ...] | None, ...]


@define
class Question:
    """Any part but the id can be missing: test splits have neither program nor answer."""

    id: str
    text: str = ""
    image_id: str | None = None
    program: Program | None = None
    answer: str | None = None
    object_ids: ObjectIds = ()
    """For each step, the objects that the file names: () for `(-)`, None where it names none.

    They leak the answer, so they serve as training targets only."""
    record: Mapping[str, Any] = field(factory=dict, repr=False)
    """The record as read, from which its dataset's metrics take their labels."""
    dataset: str | None = field(default=None, repr=False)
    """The name of a registered dataset adapter, or None for the default one."""
    refusal: str | None = field(default=None, repr=False)
    """Why the generator gave it no program, or a back end no answer."""
