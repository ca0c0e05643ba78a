"""A meaning-preserving rewrite keeps the answer; any other changes it or is refused."""

from random import Random

import pytest
from attrs import evolve, frozen

from nmndsl import open_world
from nmndsl.data.question import Question

CASE_COUNT = 40
TRUE_ATTRIBUTES = {
    "laptop": ["silver", "metal", "open"],
    "desk": ["brown", "wooden", "large", "rectangular"],
    "cup": ["red", "metal", "small"],
    "apple": ["red", "round", "small"],
    "chair": ["black", "wooden"],
    "woman": ["young"],
    "cookie": ["brown", "round", "small"],
    "shirt": ["blue", "cotton", "striped"],
}
FALSE_ATTRIBUTES = ["purple", "plastic", "triangular", "broken", "frobnicated"]
TRUE_RELATIONS = [
    ("laptop", "on", "desk"),
    ("cup", "on", "desk"),
    ("apple", "next to", "cup"),
    ("cup", "to the left of", "chair"),
    ("woman", "holding", "cookie"),
    ("woman", "wearing", "shirt"),
    ("woman", "looking at", "laptop"),
]
FRAMES = [
    "Is the {subject} {relation} the {object}?",
    "Is the {subject} {relation} a {object} in the picture?",
    "is there a {subject} {relation} the {object}",
    "Do you see a {subject} that is {relation} the {object}?",
    "Can you tell me if the {subject} is {relation} the {object}?",
]


@frozen
class Wording:
    """A question whose answer is yes."""

    frame: str
    subject: str
    relation: str
    object: str

    def __str__(self):
        return self.frame.format(subject=self.subject, relation=self.relation, object=self.object)


def describe_noun(random, noun, attribute, is_negated=False):
    forms = (
        ["{noun} that is not {0}", "{noun} which isn't {0}"]
        if is_negated
        else ["{0} {noun}", "{0} {noun}", "{noun} that is {0}"]
    )
    return random.choice(forms).format(attribute, noun=noun)


def draw_rewrites(random):
    """The rewrites of one question that keep its meaning, and those that make it false."""
    wording = Wording(random.choice(FRAMES), *random.choice(TRUE_RELATIONS))
    role = random.choice(["subject", "object"])
    noun = getattr(wording, role)
    true, false = random.choice(TRUE_ATTRIBUTES[noun]), random.choice(FALSE_ATTRIBUTES)
    true_descriptions = [
        noun,
        describe_noun(random, noun, true),
        describe_noun(random, noun, false, is_negated=True),
    ]
    false_descriptions = [
        describe_noun(random, noun, false),
        describe_noun(random, noun, true, is_negated=True),
        describe_noun(random, f"{true} {noun}", false),
        f"{noun} that is behind the giraffe",
        f"{noun} charger",
    ]
    preserving = [evolve(wording, **{role: text}) for text in true_descriptions]
    preserving.append(evolve(preserving[1], frame=random.choice(FRAMES)))
    changing = [evolve(wording, **{role: text}) for text in false_descriptions]
    changing.append(evolve(wording, relation=f"not {wording.relation}"))
    changing.append(evolve(wording, subject=wording.object, object=wording.subject))
    if wording.relation == "next to":
        changing.pop()  # It is symmetric.
    return preserving, changing


def answer_questions(generator, wordings):
    texts = list(map(str, wordings))
    world = open_world()
    return {
        text: generation.program and world.answer([Question("", program=generation.program)])[0]
        for text, generation in zip(texts, generator.generate(texts), strict=True)
    }


@pytest.mark.parametrize("name", ["untrained", pytest.param("shipped", marks=pytest.mark.models)])
def test_the_answer_follows_the_meaning(request, name):
    generator, random = request.getfixturevalue(name), Random(0)
    preserving, changing = zip(*(draw_rewrites(random) for _ in range(CASE_COUNT)), strict=True)
    answers = answer_questions(generator, [wording for case in preserving for wording in case])
    assert {text: answer for text, answer in answers.items() if answer != "yes"} == {}
    answers = answer_questions(generator, [wording for case in changing for wording in case])
    assert [text for text, answer in answers.items() if answer == "yes"] == []
    assert list(answers.values()).count("no") > len(answers) / 2
