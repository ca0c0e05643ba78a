"""Bars for a probability and for the most probable answers."""

from collections.abc import Sequence

from nmndsl.lang.types import TYPES
from nmndsl.render.markup import Markup, make_element, truncate_text
from nmndsl.render.style import (
    FIGURE_WIDTH,
    FILL_COLOUR,
    LINE_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    make_svg,
)

_MARGIN, _ROW_HEIGHT = 18, 40


def draw_bar_chart(
    entries: Sequence[tuple[str, float]], selected_index: int, output: str, title: str
) -> Markup:
    """A labelled bar for each probability; the one at `selected_index` is highlighted."""
    strong, full_width = TYPES[output].colours.strong, FIGURE_WIDTH - 2 * _MARGIN
    rows = []
    for row, (name, probability) in enumerate(entries):
        y, is_selected = 24 + row * _ROW_HEIGHT, row == selected_index
        value_text = f"{probability:.2f}"
        rows.append(
            make_element(
                "g",
                make_element("text", truncate_text(name, 28), x=_MARGIN, y=y),
                make_element("text", value_text, x=FIGURE_WIDTH - _MARGIN, y=y, text_anchor="end"),
                _draw_bar(y, full_width, FILL_COLOUR),
                _draw_bar(y, full_width * probability, strong if is_selected else LINE_COLOUR),
                class_="bar",
                font_size=14,
                font_weight="bold" if is_selected else None,
                fill=TEXT_COLOUR if is_selected else MUTED_COLOUR,
            )
        )
    return make_svg(FIGURE_WIDTH, len(entries) * _ROW_HEIGHT + 16, title, rows)


def _draw_bar(y: float, width: float, colour: str) -> Markup:
    return make_element("rect", x=_MARGIN, y=y + 7, width=width, height=9, rx=4.5, fill=colour)
