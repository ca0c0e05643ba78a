"""What `nmn generate` reads and prints."""

import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nmndsl.data.issue_counter import IssueCounter
from nmndsl.data.question import Question
from nmndsl.data.questions import get_labels, read_questions
from nmndsl.errors import DataError
from nmndsl.files import PathLike, open_text
from nmndsl.generator.generator import Generator

log = logging.getLogger(__name__)


def read_input_questions(path: PathLike) -> Iterator[Question]:
    """A question file, or a `.txt` file with a question on each line, whose number is its id."""
    if Path(path).suffix.lower() != ".txt":
        yield from read_questions(path)
        return
    is_empty = True
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            if line.strip():
                is_empty = False
                yield Question(str(number), line.strip())
    if is_empty:
        raise DataError(f"{path}: there are no questions here")


def generate_json_lines(
    generator: Generator, questions: Iterable[Question], beam: int = 1
) -> Iterator[str]:
    """The lines make a question file again, which `nmn eval` can score."""
    refused = IssueCounter()
    for question, generation in generator.stream_generations(questions, beam):
        listed = [
            {"program": program.to_nested(), "probability": float(f"{probability:.3g}")}
            for program, probability in generation.alternatives
        ]
        line: dict[str, Any] = {"id": question.id, "question": question.text}
        line |= listed[0] if listed else {"program": None, "refusal": generation.refusal}
        if beam > 1:
            line["alternatives"] = listed
        if not listed:
            refused.add_id(question.id)
        yield json.dumps(line | get_labels(question))
    if refused.count:
        log.warning("warning: %s", refused.format_summary("no program in this language"))
