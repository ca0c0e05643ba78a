"""Statements as they were written, before names and types are checked."""

from typing import NamedTuple

from nmndsl.lang.diagnostics import Diagnostic, Source


class Name(NamedTuple):
    text: str
    offset: int


class Call(NamedTuple):
    name: str
    offset: int
    texts: tuple[str | Name, ...] = ()
    """A `Name` is a text parameter, `$name`."""
    options: bool = False
    """Whether `|` separates the texts."""
    arity: int = 0


class Expression(NamedTuple):
    calls: list[Call]
    """In postfix order, so that nothing that reads it needs recursion."""
    is_steps: bool


class Let(NamedTuple):
    name: Name
    body: Expression


class Def(NamedTuple):
    name: Name
    texts: tuple[Name, ...]
    inputs: tuple[tuple[Name, Name], ...]
    """Each input's name and type."""
    output: Name | None
    body: Expression


class Module(NamedTuple):
    name: Name
    text_kind: Name | None
    default: str | None
    inputs: tuple[Name, ...]
    output: Name
    symmetric: bool


class Import(NamedTuple):
    path: Name


type Content = Expression | Let | Def | Module | Import


class Statement(NamedTuple):
    source: Source
    content: Content | Diagnostic | None
    """None for a line that is blank or only a comment."""
