"""The colours and the font that all drawings share."""

from nmndsl.render.markup import Content, Markup, make_element
from nmndsl.text import count_columns

FIGURE_WIDTH = 320
TEXT_COLOUR = "#1c2433"
MUTED_COLOUR = "#5d6879"
LINE_COLOUR = "#aab3c2"
FILL_COLOUR = "#eceff4"
MONOSPACE = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"


def measure_text(text: str, size: float) -> float:
    """The width of `text` at the font `size`. The font is monospace, so no browser is needed."""
    return count_columns(text) * size * 0.61


def make_svg(width: float, height: float, title: str, *content: Content) -> Markup:
    return make_element(
        "svg",
        make_element("title", title),
        content,
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width:.2f} {height:.2f}",
        font_family=MONOSPACE,
        role="img",
    )
