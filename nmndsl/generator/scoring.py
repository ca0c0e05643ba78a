"""How often generated programs are the given ones."""

from collections.abc import Iterable
from itertools import tee

from nmndsl.data.question import Question
from nmndsl.errors import DataError
from nmndsl.generator.generator import Generator
from nmndsl.lang.program import Program, Step


def score_programs(generator: Generator, questions: Iterable[Question]) -> dict[str, float]:
    """The shares of exact programs, of exact module sequences, and of refusals.

    The programs are the network's drafts, as GQA's own programs omit words of their questions.
    The order of options and of a symmetric module's inputs does not count."""
    gold_questions, input_questions = tee(question for question in questions if question.program)
    count = exact = modules = refused = 0
    for question, generated in zip(
        gold_questions, generator.annotate(input_questions, complete=False), strict=True
    ):
        assert question.program is not None
        count += 1
        if generated.program is None:
            refused += 1
        else:
            exact += generated.program.to_canonical() == question.program.to_canonical()
            modules += _strip_texts(generated.program) == _strip_texts(question.program)
    if not count:
        raise DataError("0 of `questions` have a program to compare with, expected at least 1")
    return {"accuracy": exact / count, "modules": modules / count, "refused": refused / count}


def _strip_texts(program: Program) -> Program:
    return Program(tuple(Step(step.module) for step in program)).to_canonical()
