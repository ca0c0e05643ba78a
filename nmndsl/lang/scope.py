"""Checking a file's statements in order: what each declares, and the programs among them."""

import re
from collections import ChainMap
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, cast

from nmndsl.errors import DataError, suggest_spelling
from nmndsl.files import read_text
from nmndsl.lang.definitions import Definition, InvalidDefinition, Symbol
from nmndsl.lang.diagnostics import Diagnostic, Source
from nmndsl.lang.expressions import CheckContext, ExpressionChecker, StepChecker
from nmndsl.lang.program import Program, Signature, Step, Type
from nmndsl.lang.statements import read_statements
from nmndsl.lang.syntax import Def, Expression, Import, Let, Module, Name, Statement
from nmndsl.lang.types import ANSWER_TYPE, TYPES

MAX_IMPORT_DEPTH = 50

_FALLBACK_TYPE = next(iter(TYPES))
"""Replaces an invalid type, so that checking continues after the error."""
_TEXT_KINDS = {"text": 1, "options": 2}
_KEYWORDS = {"let", "def", "module", "symmetric", "import"}
_DECLARED_NAME = re.compile(r"\s*(?:let|def|(?:symmetric\s+)?module)\s+(\w+)", re.IGNORECASE)


class CheckedStatement(NamedTuple):
    statement: Statement
    program: Program | None = None
    errors: tuple[Diagnostic, ...] = ()

    @property
    def line(self) -> int:
        return self.statement.source.line


class _Import(NamedTuple):
    declared: Mapping[str, Symbol]
    has_errors: bool


class BareScope:
    """A symbol table that starts with `names` and grows as statements are checked.

    A declaration can shadow a given module, unless its lower-case name is in `reserved_names`."""

    def __init__(
        self,
        names: Mapping[str, Symbol],
        check_step: StepChecker | None = None,
        reserved_names: Container[str] = (),
    ) -> None:
        self.names = dict(names)
        self._check_step = check_step
        self._inherited, self._reserved_names = names, reserved_names
        self._importers: tuple[Path, ...] = ()
        self._imported: dict[Path, _Import] = {}

    @property
    def modules(self) -> dict[str, Signature]:
        return {
            symbol.name: symbol for symbol in self.names.values() if isinstance(symbol, Signature)
        }

    def check_source(
        self,
        text: str,
        path: str = "<program>",
        *,
        complete: bool = True,
        max_steps: int | None = None,
    ) -> Iterator[CheckedStatement]:
        """Check every statement. With `complete` off, a program may have any type."""
        context = CheckContext(self._check_step)
        if not self._importers and any(imported.has_errors for imported in self._imported.values()):
            self._imported.clear()  # At a prompt, a file may be fixed and imported again.
        for statement in read_statements(text, path):
            source, content = statement
            if content is None:
                yield CheckedStatement(statement)
                continue
            if isinstance(content, Diagnostic):
                if declared := _DECLARED_NAME.match(source.text):
                    self._mark_invalid(declared[1], source)
                yield CheckedStatement(statement, errors=(content,))
                continue
            checker, program = ExpressionChecker(source, self.names, context), None
            if isinstance(content, Expression):
                program = _check_program(checker, content, complete, max_steps)
            elif isinstance(content, Import):
                self._import_file(checker, content.path)
                context.has_unread_import |= bool(checker.errors)
            else:
                self._declare_name(checker, content)
            errors = sorted(checker.errors, key=lambda error: (error.line, error.column))
            yield CheckedStatement(statement, program, tuple(errors))

    def _find_protected_module(self, name: str) -> Signature | None:
        """The module that `name` refers to, if no declaration can shadow it."""
        key = name.lower()
        module = self.names.get(key)
        is_shadowable = module is self._inherited.get(key) and key not in self._reserved_names
        return module if isinstance(module, Signature) and not is_shadowable else None

    def _mark_invalid(self, name: str, source: Source) -> None:
        if self._find_protected_module(name) is None:
            self.names[name.lower()] = InvalidDefinition(name, source.line)

    def _declare_name(self, checker: ExpressionChecker, content: Let | Def | Module) -> None:
        if isinstance(content, Let):
            content = Def(content.name, (), (), None, content.body)
        if content.name.text.lower() in _KEYWORDS:
            checker.report_error(
                content.name, f"`{content.name.text}` is a keyword", "pick another name"
            )
        is_module = isinstance(content, Module)
        symbol = (_check_signature if is_module else _check_definition)(checker, content)  # type: ignore[arg-type]
        if checker.errors:
            self._mark_invalid(content.name.text, checker.source)
        else:
            self._bind_name(checker, content.name, symbol)

    def _bind_name(self, checker: ExpressionChecker, location: Name, symbol: Symbol) -> None:
        existing = self._find_protected_module(symbol.name)
        if existing is not None and existing != symbol:
            message = f"`{existing.name}` is already a module"
            checker.report_error(location, message, f"it is `{existing}`; pick another name")
        else:
            self.names[symbol.name.lower()] = symbol

    def _import_file(self, checker: ExpressionChecker, name: Name) -> None:
        location = Name(f'"{name.text}"', name.offset)
        path = Path(checker.source.path).parent / name.text.replace("\0", "")
        if not path.is_file():
            checker.report_error(location, f"cannot import {path}: there is no such file")
            return
        chain = (*self._importers, Path(checker.source.path).resolve())
        target = path.resolve()
        if target in chain:
            cycle = " -> ".join(
                importer.name for importer in (*chain[chain.index(target) :], target)
            )
            checker.report_error(
                location, f"imports form a cycle: {cycle}", "move what they share to a file"
            )
            return
        if len(chain) > MAX_IMPORT_DEPTH:
            checker.report_error(
                location, f"imports nest deeper than the limit of {MAX_IMPORT_DEPTH}"
            )
            return
        if target not in self._imported:
            self._imported[target] = self._load_import(checker, location, path, chain)
        declared, has_errors = self._imported[target]
        if has_errors and not checker.errors:
            checker.report_error(location, f"{path} has errors", is_secondary=True)
        for symbol in declared.values():
            self._bind_name(checker, location, symbol)

    def _load_import(
        self, checker: ExpressionChecker, location: Name, path: Path, chain: tuple[Path, ...]
    ) -> _Import:
        """A file's declarations, or none if it has errors. Its programs are ignored."""
        inner = BareScope(self._inherited, self._check_step, self._reserved_names)
        inner._importers, inner._imported = chain, self._imported
        try:
            checked = list(inner.check_source(read_text(path), str(path), complete=False))
        except DataError as error:
            checker.report_error(location, f"cannot import {error}")
            return _Import({}, has_errors=True)
        checker.errors += (error for result in checked for error in result.errors)
        if checker.errors:
            return _Import({}, has_errors=True)
        names = inner.names.items()
        return _Import(
            {key: symbol for key, symbol in names if self._inherited.get(key) is not symbol}, False
        )


def _check_program(
    checker: ExpressionChecker, expression: Expression, complete: bool, max_steps: int | None
) -> Program | None:
    value = checker.check_expression(expression, ANSWER_TYPE if complete else None)
    if max_steps is not None and len(value.parts) > max_steps:
        message = f"this program takes {len(value.parts)} steps, and the budget is {max_steps}"
        checker.report_error(value.call, message)
    return None if checker.errors else Program(cast(tuple[Step, ...], tuple(value.parts)))


def _resolve_type(checker: ExpressionChecker, name: Name, is_input: bool = False) -> Type:
    type_name = name.text.lower()
    if type_name not in TYPES:
        *others, last = TYPES
        help = suggest_spelling(type_name, TYPES) or f"the types are {', '.join(others)} and {last}"
        checker.report_error(name, f"unknown type `{name.text}`", help)
        return _FALLBACK_TYPE
    if is_input and type_name == ANSWER_TYPE:
        checker.report_error(
            name, f"an input cannot be an {type_name}", "an answer ends its program"
        )
    return type_name


def _check_signature(checker: ExpressionChecker, module: Module) -> Signature:
    texts = 0
    if kind := module.text_kind:
        texts = _TEXT_KINDS.get(kind.text.lower(), 0)
        if not texts:
            checker.report_error(kind, f"expected `text` or `options`, found `{kind.text}`")
        elif texts == 2 and module.default is not None:
            checker.report_error(kind, "options cannot have a default")
    inputs = tuple(_resolve_type(checker, name, is_input=True) for name in module.inputs)
    if module.symmetric and (len(inputs) < 2 or len(set(inputs)) > 1):
        checker.report_error(module.name, "a symmetric module needs two or more inputs of one type")
    output = _resolve_type(checker, module.output)
    return Signature(module.name.text, inputs, output, texts, module.default, module.symmetric)


def _check_definition(checker: ExpressionChecker, content: Def) -> Definition:
    for names in (content.texts, [name for name, _ in content.inputs]):
        seen: set[str] = set()
        for name in names:
            if name.text.lower() in seen:
                checker.report_error(name, f"`{name.text}` names two parameters")
            seen.add(name.text.lower())
    inputs = tuple(
        _resolve_type(checker, type_name, is_input=True) for _, type_name in content.inputs
    )
    parameters: dict[str, Symbol] = {
        name.text.lower(): Definition(name.text, 0, (), inputs[index], (index,))
        for index, (name, _) in enumerate(content.inputs)
    }
    declared = _resolve_type(checker, content.output) if content.output else None
    checker.names = ChainMap(parameters, cast(dict[str, Symbol], checker.names))
    checker.text_parameters = [name.text.lower() for name in content.texts]
    value = checker.check_expression(content.body, None if checker.errors else declared)
    output = value.type or _FALLBACK_TYPE
    return Definition(content.name.text, len(content.texts), inputs, output, tuple(value.parts))
