"""Mistakes that would otherwise give a confident, wrong answer."""

import json

import pytest

BOX = {"x": 0.8, "y": 0.8, "w": 0.1, "h": 0.1}


@pytest.fixture
def run_on_scene(nmn, tmp_path):
    def run_program(scene, program="queryName(select[cup])"):
        text = scene if isinstance(scene, str) else json.dumps(scene)
        (tmp_path / "scene.json").write_text(text, encoding="utf-8")
        return nmn("run", program, "--scenes", tmp_path / "scene.json")

    return run_program


@pytest.mark.parametrize(
    ("scene", "words"),
    [
        ({"objects": {"cup": {"rim": "red"}}}, "`objects.cup.rim`"),
        ({"objects": {"cup": "orange"}}, '"attributes": ["orange"]'),
        ('{"a": {"objects": ["cup"]}, "a": {"objects": ["dog"]}}', "`a` is used twice"),
    ],
)
def test_facts_that_would_be_lost_are_refused(run_on_scene, scene, words):
    outcome = run_on_scene(scene)
    assert outcome.code == 1
    assert words in outcome.err


def test_normalized_boxes_are_unchanged_when_the_size_is_given(run_on_scene):
    scene = {"width": 640, "height": 480, "objects": {"cup": BOX}}
    assert "answer: right" in run_on_scene(scene, "queryPos(select[cup])").out


def test_a_pasted_scene_reads_like_a_clean_one(run_on_scene):
    assert "answer: cup" in run_on_scene("{\u201cobjects\u201d:\u00a0[\u201ccup\u201d]}").out


@pytest.mark.parametrize(
    ("program", "suggestion"),
    [
        ("different[colr](select[cup], select[cup])", "color"),
        ("verifyPos[lft](select[cup])", "left"),
    ],
)
def test_a_misspelt_type_or_position_is_not_a_no(nmn, program, suggestion):
    outcome = nmn("run", program)
    assert outcome.code == 1
    assert f"did you mean `{suggestion}`?" in outcome.err


def test_synth_overwrites_no_file(nmn, tmp_path):
    (tmp_path / "scenes.json").write_text("mine")
    assert nmn("synth", tmp_path, "--count", 5).code == 1
    assert (tmp_path / "scenes.json").read_text() == "mine"


def test_one_faulty_scene_does_not_stop_the_rest_from_being_scored(nmn, tmp_path):
    scenes = {"a": {"objects": {"cup": {"relations": {"on": "absent"}}}}, "b": {"objects": ["cup"]}}
    (tmp_path / "scenes.json").write_text(json.dumps(scenes))
    programs = ["queryName(select[cup])"] * 2 + ["module count(att) -> ans\ncount(select[cup])"]
    asked = zip("abb", programs, strict=True)
    records = {n: {"imageId": i, "program": p, "answer": "cup"} for n, (i, p) in enumerate(asked)}
    outcome = nmn(
        "eval", "-", "--scenes", tmp_path / "scenes.json", "--json", stdin=json.dumps(records)
    )
    assert json.loads(outcome.out)["accuracy"] == pytest.approx(1 / 3)
    assert "`absent`" in outcome.err and "2 questions" in outcome.err


@pytest.mark.parametrize("name", ["model.safetensors", "model.json", "imported.nmn"])
def test_a_trace_overwrites_no_possible_input(nmn, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert nmn("run", "select[cup]", "--trace", tmp_path / name).code == 2
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("quotes", ['""', "\u201c\u201d"])
def test_question_keys_match_in_any_case_and_pasted_quotes_are_read(nmn, quotes):
    text = "{<ID>:\u00a07, <Program>: <queryName(select[cup])>, <Answer>: <cup>, <imageID>: <x>}"
    line = json.loads(nmn("convert", "-", stdin=text.translate(str.maketrans("<>", quotes))).out)
    assert (line["id"], line["answer"], line["imageId"]) == ("7", "cup", "x")
