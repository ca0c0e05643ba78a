"""Counts of skipped or invalid questions, for one summary message."""

from attrs import define, field

_MAX_LISTED_IDS = 5


@define
class IssueCounter:
    """The number of questions with an issue, and the first `_MAX_LISTED_IDS` ids."""

    count: int = 0
    first: list[str] = field(factory=list)

    def add_id(self, question_id: str) -> None:
        self.count += 1
        if len(self.first) < _MAX_LISTED_IDS:
            self.first.append(question_id)

    def format_summary(self, problem: str) -> str:
        """Such as "2 questions with no answer (17, 40)"."""
        noun = "question" if self.count == 1 else "questions"
        ellipsis = ", ..." if self.count > len(self.first) else ""
        return f"{self.count:,} {noun} with {problem} ({', '.join(self.first)}{ellipsis})"
