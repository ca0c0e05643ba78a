import sys

import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

from nmndsl.backends.exact import ExactBackend
from nmndsl.backends.exact.vocabulary import build_vocabulary
from nmndsl.lang.checker import Scope
from nmndsl.prompt import ProgramCompleter, run_prompt


def test_piped_statements_share_their_names(nmn):
    code, stdout, _ = nmn("run", stdin="let cup = select[cup]\ncolorOf(\n  cup\n)\nexist(cup)\n")
    assert code == 0
    assert "answer: red" in stdout
    assert stdout.endswith("value: true\n")


def test_a_faulty_piped_statement_fails_the_run_but_not_the_others(nmn):
    code, stdout, stderr = nmn(
        "run", stdin="exist(select[cup])\nselct[cup]\ncolorOf(select[cat])\n"
    )
    assert (code, "<stdin>:2:1" in stderr, "answer: gray" in stdout) == (1, True, True)


@pytest.fixture
def type_at_prompt(monkeypatch, capsys):
    """Type keys at the prompt of a terminal, and give what it printed."""

    def type_keys(keys):
        monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
        with create_pipe_input() as keyboard, create_app_session(keyboard, DummyOutput()):
            keyboard.send_text(keys)
            run_prompt(ExactBackend())
        return capsys.readouterr()

    return type_keys


def test_the_prompt_continues_after_errors_and_joins_open_lines(type_at_prompt):
    stdout, stderr = type_at_prompt(
        "let it = select[cat]\rselct[cup]\rhalf type_at_prompt\x03colorOf(\rit)\r\x04"
    )
    assert "did you mean `select`" in stderr
    assert stdout.endswith("answer: gray\n")


def test_history_persists_between_prompts(type_at_prompt, monkeypatch, tmp_path):
    monkeypatch.setenv("NMN_CACHE", str(tmp_path))
    type_at_prompt("materialOf(select[cup])\rexit\r")
    assert "materialOf(select[cup])" in (tmp_path / "prompt" / "history").read_text()


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("exist(FUS", ["fusion("]),
        ("queryName(relateO", ["relateObj["]),
        ("exist(my", ["myCup"]),
        ("select[la", ["lamp", "laptop"]),
        ("select[fu", ["furniture"]),
        ("relateSub[to the l", ["to the left of"]),
        ("chooseAttr[red|gr", ["gray", "green"]),
        ("queryAttr[co", ["color"]),
        ("related[on, lap", ["laptop"]),
    ],
)
def test_completion(before, expected):
    scope = Scope()
    scope.parse_programs("let myCup = select[cup]")
    completer = ProgramCompleter(scope, build_vocabulary(ExactBackend().get_world()))
    actual = completer.get_completions(Document(before), CompleteEvent())
    assert [completion.text for completion in actual] == expected
