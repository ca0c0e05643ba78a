"""The prompt that `nmn run` opens when it is given no program."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory

from nmndsl.backends.base import Backend
from nmndsl.backends.exact import ExactBackend
from nmndsl.backends.exact.vocabulary import build_vocabulary
from nmndsl.errors import NmnError
from nmndsl.files import make_cache_directory, read_text
from nmndsl.lang.brackets import compute_depth_change, mask_strings_and_comments
from nmndsl.lang.checker import Scope
from nmndsl.lang.definitions import InvalidDefinition
from nmndsl.lang.diagnostics import ProgramError
from nmndsl.lang.expressions import StepChecker
from nmndsl.lang.library import EXAMPLE_PROGRAM
from nmndsl.lang.program import Signature, quote_text
from nmndsl.report.text import trace_text
from nmndsl.text import print_error

HELP = f"""Type a program, such as {EXAMPLE_PROGRAM}, or a part of one.
`let NAME = ...` names it. Tab completes, `help` shows this, and Ctrl-D or `exit` ends."""

_OPEN_TEXT = re.compile(r"(\w+)\[(?:[^\[\]]*[,|])?\s*([^\[\],|]*)$")
_OPEN_NAME = re.compile(r"\w*$")


class ProgramCompleter(Completer):
    """Completes the names in scope, and inside brackets the module's valid texts."""

    def __init__(self, scope: Scope, words: Mapping[str, Iterable[str]]) -> None:
        self.scope, self.words = scope, words

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        text_before = document.text_before_cursor
        if match := _OPEN_TEXT.search(text_before):
            module, prefix = self.scope.names.get(match[1].lower()), match[2]
            all_words = (word for words in self.words.values() for word in words)
            for word in sorted(set(self.words.get(module.name if module else "", all_words))):
                if word.startswith(prefix.lower()):
                    yield Completion(quote_text(word), -len(prefix))
        elif match := _OPEN_NAME.search(text_before):
            for key, symbol in sorted(self.scope.names.items()):
                if key.startswith(match[0].lower()) and not isinstance(symbol, InvalidDefinition):
                    bracket = "[" if symbol.texts else "(" if symbol.inputs else ""
                    has_default = isinstance(symbol, Signature) and symbol.default
                    yield Completion(
                        symbol.name + ("" if has_default else bracket),
                        -len(match[0]),
                        display=symbol.name,
                        display_meta=f"({', '.join(symbol.inputs)}) -> {symbol.output}",
                    )


def run_prompt(
    backend: Backend, image_id: str | None = None, check_step: StepChecker | None = None
) -> None:
    """Run statements as they are typed. Piped input runs to its end, and exits 1 on an error."""
    words = (
        build_vocabulary(backend.get_world(image_id)) if isinstance(backend, ExactBackend) else {}
    )
    scope = Scope(check_step=check_step)
    if not sys.stdin.isatty():
        if not _run_statements(read_text("-"), "<stdin>", scope, backend, image_id):
            sys.exit(1)
        return
    session: PromptSession[str] = PromptSession(
        history=FileHistory(make_cache_directory("prompt") / "history"),
        completer=ProgramCompleter(scope, words),
    )
    print(HELP, file=sys.stderr)
    while True:
        try:
            text = session.prompt("nmn> ")
            while compute_depth_change(mask_strings_and_comments(text)) > 0 and (
                continuation := session.prompt("...  ")
            ):
                text += f"\n{continuation}"
            word = text.strip().lower()
            if word in ("exit", "quit"):
                return
            if word == "help":
                print(HELP, file=sys.stderr)
            else:
                _run_statements(text, "<prompt>", scope, backend, image_id)
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def _run_statements(
    text: str, path: str, scope: Scope, backend: Backend, image_id: str | None
) -> bool:
    """Print each program's trace or its errors. Return whether there was no error."""
    is_ok = True
    for checked in scope.check_source(text, path, complete=False):
        try:
            if errors := [error for error in checked.errors if is_ok or not error.is_secondary]:
                raise ProgramError(errors)
            if checked.program is not None:
                print(trace_text(backend.trace(checked.program, image_id)), flush=True)
        except NmnError as error:
            print_error(error)
            is_ok = False
    return is_ok
