"""Fuzz the reader of GQA's programs. It needs atheris, and pytest does not collect it.

python tests/fuzz/fuzz_gqa.py -max_total_time=600
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["nmndsl.data"]):
    from nmndsl.data import json_stream
    from nmndsl.data.gqa import from_semantic, to_semantic
    from nmndsl.data.mentions import find_mentions
    from nmndsl.data.questions import read_questions
    from nmndsl.errors import DataError
    from nmndsl.lang.checker import parse

VERBS = "select filter relate verify choose query same different exist and or common".split()  # noqa: SIM905
KINDS = ["", " rel", " name", " color", " hposition", " less healthy"]
PIECES = ["cup", "_", ",", ",on,s", ",o", ",_", "|", " (1)", " (-)", "not(", ")", "name", " "]
RECORD = '{"1": {"question": "?", "semantic": [{"operation": "select", "argument": "a (1)"},\n'
RECORD += '{"operation": "exist", "dependencies": [0]}], "objectIds": [[1], null, null]}}'
TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()


def draw_text(source, pieces):
    if source.ConsumeIntInRange(0, 7):
        return source.PickValueInList(pieces)
    return source.ConsumeUnicode(source.ConsumeIntInRange(0, 6))


def fuzz_steps(source):
    """Any list of steps is refused, or gives a program that checks and round-trips."""
    start = {
        "operation": "select",
        "argument": draw_text(source, PIECES) + draw_text(source, PIECES),
    }
    semantic = [start] * source.ConsumeIntInRange(0, 2)
    for index in range(len(semantic), len(semantic) + source.ConsumeIntInRange(1, 4)):
        operation = draw_text(source, VERBS) + draw_text(source, KINDS)
        argument = "".join(draw_text(source, PIECES) for _ in range(source.ConsumeIntInRange(0, 5)))
        distances = [source.ConsumeIntInRange(1, 3) for _ in range(source.ConsumeIntInRange(0, 2))]
        dependencies = [index - distance for distance in distances]
        semantic.append(
            {"operation": operation, "argument": argument, "dependencies": dependencies}
        )
    try:
        program, ids = from_semantic(semantic)
    except DataError:
        return
    assert len(ids) == len(program), semantic
    assert parse(program.to_nested()) == parse(program.to_steps()) == program, semantic
    assert len(find_mentions(json.dumps(semantic, ensure_ascii=False), program)) == len(program)
    with contextlib.suppress(DataError):
        assert from_semantic(to_semantic(program, ids))[0] == program, semantic


def fuzz_file(source):
    """A corrupt file gives questions or a `DataError`, wherever the reader's window ends."""
    json_stream._CHUNK = source.ConsumeIntInRange(1, 300)
    content = bytearray(RECORD.encode())
    for _ in range(source.ConsumeIntInRange(0, 3)):
        start = source.ConsumeIntInRange(0, len(content))
        stop = start + source.ConsumeIntInRange(0, 40)
        content[start:stop] = source.ConsumeBytes(source.ConsumeIntInRange(0, 12))
    path = Path(TEMPORARY_DIRECTORY.name) / "questions.json"
    path.write_bytes(content)
    with contextlib.suppress(DataError):
        list(read_questions(path, strict=True))


def fuzz_input(data):
    source = atheris.FuzzedDataProvider(data)
    (fuzz_steps if source.ConsumeIntInRange(0, 3) else fuzz_file)(source)


if __name__ == "__main__":
    atheris.Setup(sys.argv, fuzz_input)
    atheris.Fuzz()
