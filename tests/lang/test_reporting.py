"""What `check` rejects, how many errors one fault gives, and how they are printed."""

import difflib
import json

import pytest

from nmndsl.lang.checker import Scope, parse
from nmndsl.lang.diagnostics import ProgramError
from nmndsl.lang.library import MODULES


def get_errors(text, path="<program>"):
    with pytest.raises(ProgramError) as raised:
        Scope().parse_programs(text, str(path))
    return raised.value.diagnostics


@pytest.mark.parametrize("quotes", ["''", "``", "\u2018\u2019", "\u201e\u201c", "\u00ab\u00bb"])
def test_quotes_of_any_kind_are_dropped(quotes):
    text = f"{quotes[0]}cup{quotes[1]}"
    assert parse(f"queryName(select[{text}])") == parse("queryName(select[cup])")
    assert parse(f"[select({text}), queryName]") == parse("queryName(select[cup])")
    literal = MODULES["select"](text)
    assert parse(str(literal), complete=False) == literal


@pytest.mark.parametrize(
    ("program", "word"),
    [
        ("queryName(filterPos[leftmost](select[this]))", "leftmost"),
        ("[select(cup), queryPos(sideways)]", "sideways"),
        ("queryAttr[taste](select[cup])", "taste"),
        ("choosePos[left|rigth](select[cup])", "rigth"),
        ("compare[dearer](select[cup], select[cat])", "dearer"),
        ("def ask[t](x: att) = queryAttr[$t](x)\nask[colr](select[cup])", "colr"),
    ],
)
@pytest.mark.parametrize("command", [("check", "-e"), ("run",)])
def test_check_and_run_reject_a_text_that_fits_no_scene(nmn, command, program, word):
    outcome = nmn(*command, program)
    assert outcome.code == 1
    assert f"`{word}` is not a known" in outcome.err


def test_check_accepts_texts_that_a_scene_or_the_ontology_can_have(nmn, tmp_path):
    (tmp_path / "mine.toml").write_text('[attributes]\ntaste = "sweet"')
    program = "queryAttr[taste](filterPos[on the left](select[labtop]))"
    assert nmn("check", "-e", program, "--ontology", tmp_path / "mine.toml").code == 0


def test_check_rejects_a_file_with_no_statement(nmn):
    outcome = nmn("check", "-", stdin="# colorOf(select[cup])\n")
    assert (outcome.code, "<stdin>" in outcome.err) == (1, True)
    assert nmn("check", "-", stdin="let cup = select[cup]\n").code == 0


@pytest.mark.parametrize(
    "fault", ["let a0 = selct[cup]", "let a0 = select[cup", 'import "absent.nmn"', 'import "b.nmn"']
)
def test_one_fault_gives_one_error(nmn, tmp_path, fault):
    (tmp_path / "b.nmn").write_text("let a0 = selct[cup]\nlet other = a0")
    uses = [f"let a{index + 1} = fusion(a{index}, a0)" for index in range(30)]
    text = "\n".join([fault, *uses, "queryName(a30)"])
    assert len(get_errors(text, tmp_path / "a.nmn")) == 1
    (tmp_path / "a.nmn").write_text(text)
    assert nmn("check", tmp_path / "a.nmn").err.count("error:") == 1
    records = map(json.loads, nmn("check", "--json", tmp_path / "a.nmn").out.splitlines())
    assert [(record["line"], record["ok"]) for record in records] == [(1, False), (32, False)]


def test_suggestions_compare_a_linear_number_of_names(monkeypatch):
    sizes = []
    monkeypatch.setattr(
        difflib, "get_close_matches", lambda word, names, n: sizes.append(len(names)) or []
    )
    assert len(get_errors("\n".join(f"let a{index} = b{index}" for index in range(1000)))) == 1000
    assert 0 < sum(sizes) < 20 * 1000


def test_a_name_with_only_a_shared_suffix_is_not_suggested():
    assert "fusion" in get_errors("isThere(fusoin(select[a], select[b]))")[0].help
    assert "fusion" not in get_errors("isThere(onion(select[a], select[b]))")[0].help


@pytest.mark.parametrize("control", ["\x1b[31m", "\x9b", "\r", "\u202e"])
def test_control_characters_do_not_reach_the_terminal(nmn, control):
    record = {"id": f"q{control}1", "program": "selct[cup]"}
    for outcome in (
        nmn("run", "select[cup]", "--image-id", f"a{control}b"),
        nmn("check", f"a{control}b.nmn"),
        nmn("check", "-e", f"queryAttr[{json.dumps(f'a{control}b')}](select[cup])"),
        nmn("convert", "-", stdin=json.dumps([record])),
    ):
        assert outcome.err
        assert control[0] not in outcome.err
