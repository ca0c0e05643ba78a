"""Counts of the questions that could not be run or scored, by cause."""

from collections.abc import Iterable

from nmndsl.data.issue_counter import IssueCounter
from nmndsl.text import escape_unprintable

_WRONG = "counted as wrong"
_MESSAGES = {
    "no_program": ("no program", _WRONG),
    "not_generated": ("no program from the generator", _WRONG),
    "missing_image": ("a missing image", _WRONG),
    "failed": ("a scene, photo or program that could not be run", _WRONG),
    "unanswered": ("a program that gave no answer", _WRONG),
    "no_true_answer": ("no answer in the file", _WRONG),
    "unknown_answer": ("an answer that the model was not trained on", _WRONG),
    "training_image": ("an image that the model was trained on", "the accuracy is not held out"),
    "repeated_id": ("an id that another has too", "each is scored"),
    "missing_entailed": ("entailed ids that the file lacks", "consistency is over the rest"),
    "missing_choices": ("no entry in the choices file", "validity is over the rest"),
    "missing_annotations": ("no annotated boxes in the scenes", "grounding is over the rest"),
}


class Faults(dict[str, IssueCounter]):
    """By kind; a kind that never occurred is absent."""

    def add_ids(self, kind: str, ids: Iterable[str]) -> None:
        for question_id in ids:
            (self.get(kind) or self.setdefault(kind, IssueCounter())).add_id(question_id)

    def describe_fault(self, kind: str) -> str:
        return escape_unprintable(self[kind].format_summary(_MESSAGES[kind][0]))

    def list_warnings(self) -> list[str]:
        present = (kind for kind in _MESSAGES if kind in self)
        return [f"{self.describe_fault(kind)}: {_MESSAGES[kind][1]}" for kind in present]
