import pytest

from nmndsl.data.mentions import ABSENT, find_mentions
from nmndsl.data.questions import read_questions
from nmndsl.lang.checker import parse


def format_mentions(question, source):
    """Each text's mention as `word@position`, in the order of the steps."""
    spans = find_mentions(question, parse(source, complete=False))
    return [f"{question[a:b]}@{a}" for pair in spans for a, b in pair if (a, b) != ABSENT]


@pytest.mark.parametrize(
    ("question", "source", "expected"),
    [
        ("Any Cups?", "select[cup]", ["Cups@4"]),
        ("Is the man here?", "select[men]", ["man@7"]),
        ("Is the TV on?", "select[television]", ["TV@7"]),
        ("A T-shirt?", "select[t shirt]", ["T-shirt@2"]),
        ("A snow suit?", "select[snowsuit]", ["snow suit@2"]),
        ("A cellphone?", "select[cell phone]", ["cellphone@2"]),
        ("İ a cafe\u0301?", "select[café]", ["cafe\u0301@4"]),
        ("Is the woman here?", "select[man]", []),
        ("", "select[?]", []),
        ("What does he ride?", "relateObj[riding](select[he])", ["he@10", "ride@13"]),
        ("Who is left of it?", "relateSub[to the left of](select[x])", ["left@7"]),
        ("Red or blue?", "chooseAttr[red|blue](select[x])", ["blue@7", "Red@0"]),
    ],
)
def test_forms_of_a_text(question, source, expected):
    assert format_mentions(question, source) == expected


def test_a_nested_mention_goes_to_the_longer_text():
    question = "Who is to the left of the car on the left?"
    source = "relateSub[to the left of](filterPos[left](select[car]))"
    assert format_mentions(question, source) == ["car@26", "left@37", "to the left of@7"]


def test_mentions_are_assigned_in_order_and_shared_branches_agree():
    question = "Is the cup near the cup red and tall?"
    branch = "fusion(relateSub[near](select[cup]), select[cup])"
    source = f"and(verifyAttr[red]({branch}), verifyAttr[tall]({branch}))"
    shared = ["cup@7", "near@11", "cup@20"]
    assert format_mentions(question, source) == [*shared, "red@24", *shared, "tall@32"]


def test_the_order_of_symmetric_inputs_is_ignored():
    question = "Who is older, the tall man or the short man?"
    tall, short = "filterAttr[tall](select[man])", "filterAttr[short](select[man])"
    first, second = ["man@23", "tall@18"], ["man@40", "short@34"]
    assert format_mentions(question, f"compare[older]({tall}, {short})") == [
        *first,
        *second,
        "older@7",
    ]
    assert format_mentions(question, f"compare[older]({short}, {tall})") == [
        *second,
        *first,
        "older@7",
    ]


def test_real_nouns_are_found_whatever_the_order_of_options(gqa):
    nouns = []
    for question in read_questions(gqa / "val_programs.json"):
        program, canonical = question.program, question.program.to_canonical()
        spans = find_mentions(question.text, program)
        assert sorted(spans) == sorted(find_mentions(question.text, canonical))
        steps = zip(program, spans, strict=True)
        nouns += [span[0] != ABSENT for step, span in steps if step.module.name == "select"]
    assert sum(nouns) / len(nouns) > 0.93
