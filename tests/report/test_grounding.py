"""The grounding metric against values computed from the boxes below."""

import json

import pytest
from pytest import approx

from nmndsl import evaluate, parse
from nmndsl.backends.exact import ExactBackend
from nmndsl.data.question import Question
from nmndsl.data.scenes import Scene

# A quarter of the cup is inside the desk, and that is a twentieth of the desk.
OBJECTS = {
    "1": {"name": "cup", "attributes": ["red"], "x": 0, "y": 20, "w": 50, "h": 40},
    "2": {"name": "desk", "attributes": ["red"], "x": 0, "y": 50, "w": 200, "h": 50},
    "3": {"name": "cup", "attributes": ["blue"], "x": 100, "y": 0, "w": 20, "h": 20},
}
RECORD = {"width": 200, "height": 100, "objects": OBJECTS}
SCENES = {"a": Scene.from_record(RECORD)}
RED_CUP = "queryName(filterAttr[red](select[cup]))"


def make_question(program, annotations, image_id="a"):
    return Question("1", "", image_id, parse(program), "cup", record={"annotations": annotations})


@pytest.mark.parametrize(
    ("program", "annotations", "expected"),
    [
        (RED_CUP, {"question": {"1": "1"}}, 1),
        (RED_CUP, {"question": {"1": "2"}}, 1 / 4),
        (RED_CUP, {"question": {"1": "3"}, "answer": {"0": "1"}}, 0),
        (RED_CUP, {"question": {"1": "1"}, "fullAnswer": {"0": "1", "3:5": "2"}}, 2 + 1 / 4),
        (RED_CUP, {"question": {}}, 0),
        ("answerLogic(exist(select[cup]))", {"question": {"1": "3"}}, 1 / 2),
        ("answerLogic(exist(select[dog]))", {"question": {"1": "3"}}, 0),
        ("queryName(select[dog])", {"question": {"1": "3"}}, 0),
        (
            "answerLogic(same[color](select[cup], select[desk]))",
            {"question": {"1": "1"}},
            1 / 4 + 1 / 2 * 1 / 20,
        ),
    ],
)
def test_grounding_sums_attention_inside_annotated_boxes(program, annotations, expected):
    result = evaluate([make_question(program, annotations)], ExactBackend(SCENES), grounding=SCENES)
    assert result.metrics.grounding == (approx(expected), 1)


@pytest.mark.parametrize("annotations", [None, {"question": {"1": "9"}}, {"question": ["1"]}])
def test_a_question_with_unknown_boxes_is_reported(annotations):
    result = evaluate([make_question(RED_CUP, annotations)], ExactBackend(SCENES), grounding=SCENES)
    assert result.metrics.grounding is None
    assert result.faults["missing_annotations"].count == 1


def test_shuffled_questions_keep_their_own_annotated_boxes():
    moved = {**RECORD, "objects": {"1": {**OBJECTS["1"], "x": 150}}}
    scenes = {**SCENES, "b": Scene.from_record(moved)}
    questions = [make_question(RED_CUP, {"question": {"1": "1"}}, image_id) for image_id in scenes]
    for shuffle_images, expected in ((False, 1), (True, 0)):
        result = evaluate(
            questions, ExactBackend(scenes), grounding=scenes, shuffle_images=shuffle_images
        )
        assert result.metrics.grounding == (approx(expected), 2)


def test_the_command_reports_grounding(nmn, tmp_path):
    scenes, questions = tmp_path / "scenes.json", tmp_path / "questions.json"
    scenes.write_text(json.dumps({"a": RECORD}))
    record = {"imageId": "a", "program": RED_CUP, "annotations": {"question": {"1": "2"}}}
    questions.write_text(json.dumps({"1": record}))
    result = nmn("eval", questions, "--scenes", scenes, "--grounding", scenes, "--json")
    assert json.loads(result.out)["grounding"] == approx(1 / 4)
