"""Non-overlapping positions for regions' labels on a picture."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from nmndsl.render.markup import Markup, join_markup, make_element
from nmndsl.render.style import measure_text

TILE_HEIGHT, TILE_GAP = 26, 6
_MAX_LABELS = 40
_FONT_SIZE, _LABEL_HEIGHT = 11, 15


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def area(self) -> float:
        return self.width * self.height

    def is_disjoint_from(self, others: Iterable[Rect]) -> bool:
        return not any(
            -other.width < other.x - self.x < self.width
            and -other.height < other.y - self.y < self.height
            for other in others
        )

    def draw_rect(self, *content: Markup, **attributes: str | float) -> Markup:
        return make_element("rect", content, **self._asdict(), **attributes)


def position_labels(
    labels: Mapping[int, str],
    boxes: Mapping[int, Rect],
    bounds: Rect,
    preferred: Mapping[int, Rect],
) -> dict[int, Rect]:
    """Position each label at its `preferred` rectangle or a free corner of its box, or omit it."""
    rects: dict[int, Rect] = {}
    for index, label in islice(labels.items(), _MAX_LABELS):
        width = measure_text(label, _FONT_SIZE) + 6
        candidates = list(_list_label_positions(boxes[index], width))
        if index in preferred:
            candidates.insert(0, preferred[index][:2])
        for x, y in candidates:
            x, y = (
                max(min(x, bounds.width - width), 0),
                max(min(y, bounds.height - _LABEL_HEIGHT), 0),
            )
            if Rect(x, y, width, _LABEL_HEIGHT).is_disjoint_from(rects.values()):
                rects[index] = Rect(x, y, width, _LABEL_HEIGHT)
                break
    return rects


def _list_label_positions(box: Rect, width: float) -> Iterator[tuple[float, float]]:
    """Inside a large box first, and outside a small one, which a label would cover."""
    right, bottom = box.x + box.width, box.y + box.height
    inside, outside = [box.y, bottom - _LABEL_HEIGHT], [box.y - _LABEL_HEIGHT, bottom]
    fits_inside = box.width >= width and box.height >= 3 * _LABEL_HEIGHT
    lefts = [box.x, right - width]
    if box.width < width:
        lefts.insert(0, (box.x + right - width) / 2)
    return ((x, y) for y in (inside + outside if fits_inside else outside + inside) for x in lefts)


def position_tiles(labels: Mapping[int, str], canvas: Rect) -> dict[int, Rect]:
    """Position a tile for each label below `canvas`, wrapping at its width."""
    tiles: dict[int, Rect] = {}
    x, y = float(TILE_GAP), canvas.height + TILE_GAP
    for index, label in labels.items():
        width = min(measure_text(label, _FONT_SIZE) + 18, canvas.width - 2 * TILE_GAP)
        if x + width > canvas.width - TILE_GAP:
            x, y = TILE_GAP, y + TILE_HEIGHT + TILE_GAP
        tiles[index] = Rect(x, y, width, TILE_HEIGHT)
        x += width + TILE_GAP
    return tiles


def draw_label(
    text: str, rect: Rect, text_colour: str, background_colour: str | None = None
) -> Markup:
    x, y = rect.x + rect.width / 2, rect.y + rect.height / 2 + 0.35 * _FONT_SIZE
    text_element = make_element(
        "text", text, x=x, y=y, font_size=_FONT_SIZE, fill=text_colour, text_anchor="middle"
    )
    return (
        join_markup([rect.draw_rect(rx=2, fill=background_colour), text_element])
        if background_colour
        else text_element
    )
