import json

import pytest

from nmndsl.data.question import Question
from nmndsl.data.questions import read_questions, write_questions
from nmndsl.errors import DataError
from nmndsl.lang.checker import parse

SEMANTIC = [
    {"operation": "select", "argument": "cup (3)", "dependencies": []},
    {"operation": "query", "argument": "color", "dependencies": [0]},
]
CUP = {"question": "What color is the cup?", "imageId": "17", "answer": "red", "semantic": SEMANTIC}
PROGRAM = "queryAttr[color](select[cup])"


@pytest.fixture
def save_records(tmp_path):
    def write_records(records):
        (tmp_path / "q.json").write_text(json.dumps(records, indent=0))
        return tmp_path / "q.json"

    return write_records


def test_loosely_typed_fields_are_read(save_records):
    [question] = read_questions(save_records([{**CUP, "id": 5, "imageId": 17, "answer": " Red"}]))
    assert (question.id, question.image_id, question.answer) == ("5", "17", "red")
    assert (question.program, question.object_ids) == (parse(PROGRAM), (("3",), None))


@pytest.mark.parametrize("source", [PROGRAM, "[select(cup), queryAttr(color)]"])
def test_a_program_can_stand_for_semantic(source, save_records):
    [question] = read_questions(save_records([{"program": source}]))
    assert question.program == parse(PROGRAM)


@pytest.mark.parametrize(
    "record",
    [
        {"Question ID": 7, "Question": "Is it?", "Image ID": "n1", "ANSWER": "Yes.", "text": "x"},
        {"question_id": "7", "sent": "Is it?", "img_id": "n1", "label": {"yes": 1.0}},
        {"qid": 7, "text": "Is it?", "image": "images/n1.jpg", "ground_truth": True},
        {"id": 7, "query": "Is it?", "file_name": "C:\\a\\n1.JPG", "answers": ["yes", "Yes"]},
    ],
)
def test_aliased_keys_are_read(record, save_records):
    for content in (record, [record]):
        [read] = read_questions(save_records(content))
        assert (read.id, read.text, read.image_id, read.answer) == ("7", "Is it?", "n1", "yes")


@pytest.mark.parametrize(("value", "expected"), [("Yes", True), (1, True), ("FALSE", False)])
def test_is_balanced_becomes_a_boolean(value, expected, save_records):
    [question] = read_questions(save_records([{**CUP, "is_balanced": value}]))
    assert question.record["isBalanced"] is expected


def test_a_repeated_key_is_refused(tmp_path):
    (tmp_path / "q.json").write_text('{"question": "a: b?", "answer": "yes", "answer": "no"}')
    with pytest.raises(DataError, match="`answer` is used twice"):
        list(read_questions(tmp_path / "q.json"))


def test_a_test_split_has_no_answers_or_programs(save_records, nmn):
    path = save_records({"01": {"question": "Why?", "imageId": "n1"}})
    [question] = read_questions(path)
    assert (question.program, question.answer) == (None, None)
    line = {"id": "01", "question": "Why?", "program": None, "imageId": "n1"}
    assert json.loads(nmn("convert", path).out) == line


@pytest.mark.parametrize(
    "fault",
    [
        {"semantic": SEMANTIC[1:]},
        {"program": "exist(selct[cup])"},
        {"semantic": SEMANTIC, "program": "queryName(select[cup])"},
    ],
)
def test_a_faulty_program_is_reported_and_its_question_kept(fault, save_records, nmn, caplog):
    path = save_records({"bad": {"question": "?", **fault}, "good": CUP})
    assert [question.program for question in read_questions(path)] == [None, parse(PROGRAM)]
    assert "q.json:2:8: record bad" in caplog.text
    assert "1 question with a faulty program (bad)" in caplog.text
    code, stdout, stderr = nmn("convert", path)
    assert (code, len(stdout.splitlines())) == (1, 2)
    assert "q.json:2:8: record bad" in stderr


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"width": 5}, "is it a question file"),
        ({**CUP, "objects": ["cup"]}, "`objects` is not read from a question file"),
        ({**CUP, "options": ["red", "blue"]}, "`options` is not read"),
        ({"question": "?", "anwser": "red"}, "`anwser`; did you mean `answer`"),
        ({**CUP, "Answer": "blue"}, "`Answer` is .blue., but `answer` is .red."),
        ({**CUP, "answer": ["red", "blue"]}, "`answer` must be one answer"),
        ({"question": "?", "gt": "red", "label": "blue"}, "`label` gives a second `answer`"),
        ({**CUP, "isBalanced": "maybe"}, "`isBalanced` must be true or false"),
        ({**CUP, "question": ["a"]}, "`question` must be a string"),
        ({**CUP, "imageId": {}}, "`imageId` must be a string or a number"),
    ],
)
def test_a_faulty_record_stops_the_reading(record, message, save_records):
    with pytest.raises(DataError, match=f"q.json:2:6: record 1: .*{message}"):
        list(read_questions(save_records({"1": record})))


def test_a_lone_surrogate_is_refused(save_records, nmn):
    code, _, stderr = nmn("convert", save_records({"1": {**CUP, "question": "\ud83d"}}))
    assert code == 1
    assert "not Unicode" in stderr


def test_converted_output_is_a_question_file(nmn):
    code, stdout, _ = nmn("convert", "-", stdin=json.dumps({"01": {**CUP, "isBalanced": True}}))
    assert code == 0
    assert json.loads(stdout) == {
        "id": "01",
        "question": CUP["question"],
        "program": PROGRAM,
        "imageId": "17",
        "answer": "red",
        "isBalanced": True,
    }
    assert nmn("convert", "-", stdin=stdout).out == stdout


@pytest.mark.parametrize("name", ["q.json", "q.json.gz"])
def test_written_questions_round_trip(name, tmp_path):
    related = parse("queryName(fusion(relateSub[on](select[desk]), select[cup]))")
    questions = [
        Question("1", "Où?", "a", parse(PROGRAM), "red", (("3",), None)),
        Question("2", "", "a", related, "cup", (("1",), ("2", "3"), ("3", "x"), ("x",), None)),
        Question("3", "", None, parse("queryName(fusion(select[a], select[b]))")),
        Question("4", "Why?"),
    ]
    assert write_questions(tmp_path / name, questions) == 4
    reread = list(read_questions(tmp_path / name))
    assert "semantic" in reread[1].record
    for question in reread:
        question.record = {}
    assert reread == questions
