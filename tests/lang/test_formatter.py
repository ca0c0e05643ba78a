import re

from hypothesis import given, settings
from hypothesis import strategies as st

from nmndsl import format_source, parse
from nmndsl.testing.programs import programs

UNFORMATTED = """

# Cups
LET  cup=select[ cup ]   # the only one


Def  near[r](x:ATT)->att=relatesub[$r](x)
Symmetric  module  both[text=color](att,att,)->bool
answerlogic(AND(verifyAttr["red"](cup), # first (
   # second
   verifyAttr["a # b"](cup),))
[ select(a),queryname(name) ]
queryPos(
  cup
)
"""
FORMATTED = """\
# Cups
let cup = select[cup]  # the only one

def near[r](x: att) -> att = relateSub[$r](x)
symmetric module both[text = color](att, att) -> bool
answerLogic(
    and(
        verifyAttr[red](cup),  # first (
        # second
        verifyAttr["a # b"](cup),
    ),
)
[select(a), queryName()]
queryPos(cup)
"""


def test_formatting_normalizes_case_spacing_and_line_breaks():
    assert format_source(UNFORMATTED) == FORMATTED


def test_a_converted_program_takes_one_line():
    text = "let c = select[cup]\nqueryName(  # why\n  c\n)\n"
    assert (
        format_source(text, "steps") == "let c = select[cup]\n[select(cup), queryName()]  # why\n"
    )
    assert format_source("[select(a), queryName]", "nested") == "queryName(select[a])\n"


@settings(max_examples=250)
@given(programs(), st.booleans(), st.sampled_from([None, "nested", "steps"]), st.data())
def test_keeps_meaning_and_comments_and_is_idempotent(program, as_steps, to, data):
    text = program.to_steps() if as_steps else str(program)
    gaps = st.sampled_from(["", "", "", " ", "\n", " # note\n", "\n# note\n"])
    text = re.sub(r"[(,]", lambda match: match[0] + data.draw(gaps), text) + data.draw(gaps)
    numbers = iter(range(1000))
    text = re.sub("note", lambda _: f"note {next(numbers)}", text)
    formatted = format_source(text, to)
    assert parse(formatted) == program
    assert re.findall(r"# note \d+", formatted) == re.findall(r"# note \d+", text)
    assert format_source(formatted, to) == formatted


def test_check_and_write(nmn, tmp_path):
    path = tmp_path / "mine.nmn"
    path.write_text(UNFORMATTED)
    assert nmn("fmt", path, "--check").code == 1
    assert path.read_text() == UNFORMATTED
    assert nmn("fmt", path, "--write") == (0, "", "")
    assert path.read_text() == FORMATTED
    assert nmn("fmt", path, "--check").code == 0


def test_an_invalid_file_is_not_modified(nmn, tmp_path):
    path = tmp_path / "mine.nmn"
    path.write_text("queryName( select[a] )\nqueryName(")
    assert nmn("fmt", path, "--write").code == 1
    assert path.read_text() == "queryName( select[a] )\nqueryName("
