import subprocess
import sys

import pytest

from nmndsl.backends.exact import ExactBackend
from nmndsl.data.question import Question
from nmndsl.data.questions import read_questions
from nmndsl.data.scenes import Scene, read_scenes
from nmndsl.errors import DataError, NmnError, UsageError
from nmndsl.lang.checker import parse

LAPTOP = "queryName(relateObj[on](select[laptop]))"


@pytest.mark.parametrize(("split", "min_accuracy"), [("val_norel", 0.98), ("val", 0.95)])
def test_accuracy_on_gqa(gqa, split, min_accuracy):
    questions = list(read_questions(gqa / f"{split}_questions.json"))
    answers = ExactBackend(read_scenes(gqa / f"{split}_sceneGraphs.json")).answer(questions)
    correct_count = sum(
        answer == question.answer for answer, question in zip(answers, questions, strict=True)
    )
    assert correct_count / len(questions) >= min_accuracy


def test_a_trace_holds_each_step_on_the_bundled_scene():
    trace = ExactBackend().trace(parse(LAPTOP))
    actual = [[trace.regions[index].label for index in value] for value in trace.values[:2]]
    assert (actual, trace.answer, trace.reason) == ([["laptop"], ["desk"]], "desk", "")


def test_run_answers_without_torch():
    command = [sys.executable, "-X", "importtime", "-m", "nmndsl", "run", LAPTOP]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout.endswith("answer: desk\n")
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "nmndsl.backends.exact" in imported
    assert not imported & {"torch", "transformers", "prompt_toolkit"}


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (
            "queryName(relateObj[on](select[labtop]))",
            ["step 1, `select[labtop]`", "did you mean `laptop`?"],
        ),
        ("queryName(select[dog])", ["came up empty", "nearest names are: cat"]),
        ("queryName(select[xylophone])", ["it has: desk"]),
        ("queryName(relateSub[on](select[laptop]))", ["step 2", "`relateObj[on]` looks the other"]),
        ("queryName(relateObj[on](select[cat]))", ["from `cat` are: under"]),
        ("queryName(filterAttr[green](select[cup]))", ["step 2", "red, metal, small"]),
        ("queryName(filterPos[top](select[cat]))", ["across", "down"]),
        ("choosePos[rigth|lft](select[cat])", ["not a known position", "did you mean `right`?"]),
        ("queryName(fusion(select[cup], select[cat]))", ["step 3", "both `cup` and `cat`"]),
        ("queryAttr[colr](select[cup])", ["did you mean `color`?"]),
        ("queryAttr[shape](select[cat])", ["gray, sleeping"]),
        ("queryPos[depth](select[cat])", ["not a known axis"]),
        ("chooseName[dog|cow](select[animal])", ["neither option names `cat`"]),
        ("chooseRel[on|in](select[desk], select[cat])", ["from `cat` to `desk` are: under"]),
        ("compare[yonger](select[cat], select[woman])", ["did you mean `younger`?"]),
        ("compare[healthier](select[cat], select[cup])", ["`cat` or `cup` is healthier"]),
        ("common(select[cup], select[unicorn])", ["step 2, `select[unicorn]`"]),
    ],
)
def test_a_missing_answer_has_a_reason(text, parts):
    trace = ExactBackend().trace(parse(text))
    assert trace.answer is None
    assert [part for part in parts if part not in trace.reason] == [], trace.reason


def test_a_module_is_added_with_a_signature_and_a_kernel():
    program = parse("module count(att) -> ans\ncount(relateSub[on](select[desk]))")
    backend = ExactBackend(kernels={"count": lambda world, objects: len(objects)})
    assert backend.trace(program).answer == "5"
    assert backend.answer([Question("1", program=program)]) == ["5"]
    with pytest.raises(NmnError, match="no kernel for `count`"):
        ExactBackend().trace(program)


def test_step_values_follow_the_steps_as_written():
    backend = ExactBackend(Scene.from_record({"objects": ["dog", "cat"]}))
    program = parse("answerLogic(and(exist(select[dog]), exist(select[cow])))")
    [values] = backend.step_values([Question("1", program=program)])
    assert values == [{0}, True, set(), False, False, "no"]


def test_a_position_without_a_box_fails_only_its_own_question(caplog):
    backend = ExactBackend(Scene.from_record({"objects": ["dog"]}))
    where, what = parse("queryPos(select[dog])"), parse("queryName(select[dog])")
    questions = [Question("q7", program=where), Question("q8", program=what)]
    assert backend.answer(questions) == [None, "dog"]
    assert "q7" in caplog.text
    with pytest.raises(DataError, match="asks where `dog` is"):
        backend.trace(where)


def test_an_image_id_is_needed_among_several_scenes():
    backend = ExactBackend(dict.fromkeys("ab", Scene(())))
    assert ("a" in backend, "c" in backend, None in backend) == (True, False, False)
    assert None in ExactBackend()
    with pytest.raises(UsageError, match="scenes for 2 images"):
        backend.trace(parse(LAPTOP))
    with pytest.raises(DataError, match="`c`"):
        backend.trace(parse(LAPTOP), "c")
