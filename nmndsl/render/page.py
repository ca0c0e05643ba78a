"""The frame and shared parts of an HTML page that needs no other file, script or network."""

from nmndsl.files import get_bundled_path, read_text
from nmndsl.lang.program import Type
from nmndsl.lang.types import TYPES
from nmndsl.render.markup import Content, Markup, make_element
from nmndsl.render.style import FILL_COLOUR, LINE_COLOUR, MONOSPACE, MUTED_COLOUR, TEXT_COLOUR


def render_reason(message: str) -> Markup:
    """A message, with what it has between backticks set as code."""
    parts = (
        make_element("code", part) if index % 2 else part
        for index, part in enumerate(message.split("`"))
    )
    return make_element("p", parts, class_="reason")


def render_result(heading: str, text: str, colour: str) -> Markup:
    return make_element(
        "p", make_element("span", heading), make_element("strong", text), class_=f"verdict {colour}"
    )


def get_type_class(type: Type) -> str:
    """The CSS class with a type's colours. The prefix separates it from the page's own classes."""
    return f"type-{type}"


def _render_style() -> Markup:
    palette = (
        f"--ink:{TEXT_COLOUR};--muted:{MUTED_COLOUR};--line:{LINE_COLOUR};"
        f"--pale:{FILL_COLOUR};--mono:{MONOSPACE}"
    )
    types = (
        f".nmn .{get_type_class(name)}{{--strong:{row.colours.strong};--tint:{row.colours.tint}}}"
        for name, row in TYPES.items()
    )
    rules = read_text(get_bundled_path("render", "page.css"))
    return make_element("style", Markup(f".nmn{{{palette}}}{''.join(types)}\n{rules}"))


def render_fragment(*content: Content) -> Markup:
    return make_element("div", _render_style(), content, class_="nmn")


def render_document(title: str, fragment: Markup) -> str:
    settings = Markup(
        '<meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<link rel="icon" href="data:,">'
    )
    body = make_element("body", fragment, style="margin:0;background:#f5f7fa")
    page = make_element(
        "html", make_element("head", settings, make_element("title", title)), body, lang="en"
    )
    return f"<!DOCTYPE html>\n{page}\n"
