"""One statement's text to its syntax, through the Lark grammar."""

import json
from functools import cache
from importlib.util import cache_from_source
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput

from nmndsl.files import get_bundled_path
from nmndsl.lang.diagnostics import Diagnostic, Source
from nmndsl.lang.syntax import Call, Content, Def, Expression, Import, Let, Module, Name
from nmndsl.lang.syntax_errors import describe_syntax_error
from nmndsl.text import remove_quotes

MAX_STATEMENT_LENGTH = 100_000


class _InvalidStringError(Exception):
    """Its arguments are the token and the error message."""


def _parse_name(token: Token) -> Name:
    return Name(token.removesuffix("["), token.start_pos or 0)


def _parse_string(token: Token) -> str:
    try:
        text: str = json.loads(f'"{token[1:-1]}"', strict=False)
        text.encode()
    except ValueError:
        raise _InvalidStringError(token, "this is not a valid JSON string") from None
    if not text.strip():
        raise _InvalidStringError(token, "this text is empty")
    return text


def _parse_text(token: Token) -> str | Name:
    if token.type == "TEXT":
        if text := remove_quotes(" ".join(token.split())):
            return text
        raise _InvalidStringError(token, "this text is empty")
    return _parse_string(token) if token.type == "STRING" else Name(token[1:], token.start_pos or 0)


def _build_calls(
    name: Token, texts: tuple[str | Name, ...], options: bool, inputs: Any
) -> list[Call]:
    calls: list[Call] = inputs[0] if inputs else []
    for other in inputs[1:] if inputs else ():
        calls += other
    call_name = name[:-1] if texts else name.value
    calls.append(Call(call_name, name.start_pos or 0, texts, options, len(inputs or ())))
    return calls


def _to_expression(body: list[Call] | Expression) -> Expression:
    return Expression(body, is_steps=False) if isinstance(body, list) else body


class _SyntaxTransformer(Transformer[Token, Any]):
    """Lark calls these as it reduces, so no tree is built."""

    def plain_call(self, parts: list[Any]) -> list[Call]:
        return _build_calls(parts[0], (), False, parts[1])

    def call_with_text(self, parts: list[Any]) -> list[Call]:
        return _build_calls(parts[0], (_parse_text(parts[1]),), False, parts[2])

    def call_with_texts(self, parts: list[Any]) -> list[Call]:
        return _build_calls(parts[0], tuple(map(_parse_text, parts[1:-1])), False, parts[-1])

    def call_with_options(self, parts: list[Any]) -> list[Call]:
        return _build_calls(parts[0], tuple(map(_parse_text, parts[1:-1:2])), True, parts[-1])

    def inputs(self, parts: list[Any]) -> list[Any]:
        return parts

    parameters = inputs

    def steps(self, parts: list[Call]) -> Expression:
        return Expression(parts, is_steps=True)

    def step(self, parts: list[Any]) -> Call:
        name = parts[0]
        return Call(
            name.value, name.start_pos, tuple(map(_parse_text, parts[1::2])), len(parts) > 2
        )

    def let(self, parts: list[Any]) -> Let:
        return Let(_parse_name(parts[0]), _to_expression(parts[1]))

    def definition(self, parts: list[Any]) -> Def:
        (name, *texts), inputs, output, body = parts
        output = output and _parse_name(output)
        return Def(name, tuple(texts), tuple(inputs or ()), output, _to_expression(body))

    def parameter(self, parts: list[Token]) -> tuple[Name, ...]:
        return tuple(map(_parse_name, parts))

    definition_head = types = parameter

    def signature(self, parts: list[Any]) -> Module:
        symmetric, (name, kind, default), inputs, output = parts
        return Module(name, kind, default, inputs or (), _parse_name(output), bool(symmetric))

    def signature_head(self, parts: list[Any]) -> tuple[Any, ...]:
        if len(parts) == 1:
            return _parse_name(parts[0]), None, None
        return _parse_name(parts[0]), _parse_name(parts[1]), parts[2] and _parse_text(parts[2])

    def import_file(self, parts: list[Token]) -> Import:
        return Import(Name(_parse_string(parts[0]), parts[0].start_pos or 0))


@cache
def _load_parser() -> Lark:
    grammar = get_bundled_path("grammar", "nmn.lark").read_text(encoding="utf-8")
    # The tables are a pickle, so they are kept beside this module's bytecode, which is as trusted.
    tables_path = f"{cache_from_source(__file__)}.lark"
    return Lark(grammar, parser="lalr", transformer=_SyntaxTransformer(), cache=tables_path)


def parse_statement(source: Source) -> Content | Diagnostic:
    if len(source.text) > MAX_STATEMENT_LENGTH:
        limit = f"the limit of {MAX_STATEMENT_LENGTH:,} characters"
        return source.make_diagnostic(0, 1, f"this statement is longer than {limit}")
    try:
        content: Any = _load_parser().parse(source.text)
    except UnexpectedInput as error:
        return describe_syntax_error(error, source)
    except _InvalidStringError as error:
        token, message = error.args
        return source.make_diagnostic(token.start_pos, len(token), message)
    return _to_expression(content) if isinstance(content, list) else content
