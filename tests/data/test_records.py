import gzip
import json
import tracemalloc

import pytest

from nmndsl.data import json_stream
from nmndsl.data.records import build_records
from nmndsl.errors import DataError

RECORDS = {
    "007": {"groups": {"global": None}, "question": 'Où est le "café"?', "isBalanced": True},
    "8": {"question": "猫 \U0001f408", "entailed": [], "score": -1.5e3},
}
LISTED = [{**record, "id": id} for id, record in RECORDS.items()]
LINES = "".join(json.dumps(record) + "\n" for record in LISTED)
FORMS = {
    "object": json.dumps(RECORDS),
    "unescaped": json.dumps(RECORDS, ensure_ascii=False),
    "indented": "\ufeff\n" + json.dumps(RECORDS, indent="\t").replace("\n", "\r\n"),
    "trailing comma": json.dumps(RECORDS)[:-1] + ",}",
    "list": json.dumps(LISTED, indent=1),
    "lines": LINES,
    "blank lines": LINES.replace("\n", "\r\n\r\n"),
    "an object a line": "\n".join(json.dumps({id: record}) for id, record in RECORDS.items()),
}


def load_records(path):
    return {
        record_id: {k: v for k, v in r.items() if k != "id"} for record_id, r in read_records(path)
    }


def write_file(path, text):
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_records(form, tmp_path):
    assert load_records(write_file(tmp_path / "q.json", FORMS[form])) == RECORDS
    (tmp_path / "q.json.gz").write_bytes(gzip.compress(FORMS[form].encode()))
    assert load_records(tmp_path / "q.json.gz") == RECORDS


@pytest.mark.parametrize("form", ["object", "indented", "list"])
def test_the_buffer_can_end_anywhere(form, tmp_path, monkeypatch):
    path = write_file(tmp_path / "q.json", FORMS[form])
    for size in range(1, 120):
        monkeypatch.setattr(json_stream, "_CHUNK", size)
        assert load_records(path) == RECORDS


def test_shards_come_in_the_order_of_their_numbers(tmp_path):
    for number in (10, 2):
        write_file(tmp_path / f"part_{number}.json", json.dumps({number: {"question": "?"}}))
    write_file(tmp_path / "._part_2.json", "\0")
    write_file(tmp_path / "readme.txt", "hello")
    assert list(load_records(tmp_path)) == ["2", "10"]


def test_ids_can_be_numbers_or_missing(tmp_path):
    path = write_file(tmp_path / "q.json", '[{"questionId": 12}, {"id": 13.0}, {"question": "?"}]')
    assert list(load_records(path)) == ["12", "13", "3"]


def test_a_file_truncated_anywhere_is_refused(tmp_path):
    content = FORMS["object"]
    for size in range(1, len(content)):
        with pytest.raises(DataError, match=r"q\.json:1:\d+: .*cut short"):
            load_records(write_file(tmp_path / "q.json", content[:size]))


def test_a_truncated_archive_is_refused(tmp_path):
    (tmp_path / "q.json.gz").write_bytes(gzip.compress(LINES.encode())[:-12])
    with pytest.raises(DataError, match="cut short"):
        load_records(tmp_path / "q.json.gz")


@pytest.mark.parametrize("chunk_size", [7, 1000])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("  \n", "q.json: the file is empty"),
        ("id,question\n1,What?", "q.json:1:1: expected JSON"),
        ('{"1": {},\n "2": {"a" 1, "b": "long enough"}}', "q.json:2:12: not valid JSON"),
        ('{"1": {}\n\n  "2": {}}', "q.json:3:3: expected `,` or `}`"),
        ("{'1': {}}", "q.json:1:2: expected an id in double quotes"),
        ('{"1": {},\n "2": 5}', "q.json:2:7: record 2: expected a record in braces, found 5"),
        ('[{"id": [1]}]', "q.json:1:2: record 1: the id must be a string or a number"),
        pytest.param("[" * 100_000, "nesting too deep", id="deep"),
    ],
)
def test_errors_have_a_location(text, message, chunk_size, tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK", chunk_size)
    with pytest.raises(DataError) as error:
        load_records(write_file(tmp_path / "q.json", text))
    assert message in str(error.value)


def test_an_unterminated_string_is_refused_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_RECORD_CHARACTERS", 1000)
    with pytest.raises(DataError, match="over 1,000 characters"):
        load_records(write_file(tmp_path / "q.json", '{"1": {"question": "' + "a" * 2_000_000))


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = write_file(
        tmp_path / "q.json", json.dumps({n: {"question": "a" * 4000} for n in range(5000)})
    )
    tracemalloc.start()
    count = sum(1 for _ in read_records(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 5000
    assert peak < path.stat().st_size / 4


def read_records(path):
    return build_records(path, lambda record_id, record, _: (record_id, record))
