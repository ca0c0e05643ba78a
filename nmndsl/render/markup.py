"""Building SVG and HTML with all user text escaped."""

from collections.abc import Iterable
from html import escape

from nmndsl.text import count_columns, escape_unprintable


class Markup(str):
    """Text that is already SVG or HTML. Every other string is escaped."""

    __slots__ = ()


type Content = "str | Iterable[Content]"


def make_element(name: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """An element. `class_` and `stroke_width` give `class` and `stroke-width`; None is left out."""
    attribute_text = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_format_attribute(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{attribute_text}>{join_markup(content)}</{name}>")


def join_markup(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return Markup(escape(escape_unprintable(content), quote=False))
    return Markup("".join(map(join_markup, content)))


def _format_attribute(value: str | float) -> str:
    return escape(escape_unprintable(value)) if isinstance(value, str) else f"{round(value, 2):g}"


def pad_text(text: str, width: int) -> str:
    return text + " " * (width - count_columns(text))


def truncate_text(text: str, length: int) -> str:
    text = escape_unprintable(text)
    return text if len(text) <= length else f"{text[: length - 1]}\u2026"
