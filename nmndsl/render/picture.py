"""An image with weighted regions on it: the photo, or else a drawing of the scene."""

import math
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from io import BytesIO
from pathlib import Path

from nmndsl.lang.types import TYPES
from nmndsl.render.labels import (
    TILE_GAP,
    TILE_HEIGHT,
    Rect,
    draw_label,
    position_labels,
    position_tiles,
)
from nmndsl.render.markup import Markup, join_markup, make_element, truncate_text
from nmndsl.render.records import Region
from nmndsl.render.style import FIGURE_WIDTH, LINE_COLOUR, MUTED_COLOUR, TEXT_COLOUR, make_svg
from nmndsl.render.text import format_weighted_label, select_top_weights

_MAX_HEIGHT = 380
_PHOTO_PIXELS = 800
_MAX_NAME_LENGTH = 28
_MAX_SOFT_BOXES, _MAX_SOFT_LABELS = 6, 3
_MAX_NAMED_BOXES = 30
"""With more boxes than this, a drawing names and shades only the weighted ones."""
_ACCENT = TYPES["att"].colours.strong
_ACCENT_ON_PHOTO = "#7fb0ff"


class Picture:
    """Its `background` goes into the page once; each step's drawing only refers to it.

    Regions that have no box are tiles under the image, or replace it if no region has one.
    """

    def __init__(self, regions: Sequence[Region], photo: Path | None, aspect: float) -> None:
        self._photo = photo
        self._names = [truncate_text(region.label, _MAX_NAME_LENGTH) for region in regions]
        boxes = {index: box for index, (_, box) in enumerate(regions) if box is not None}
        height = min(FIGURE_WIDTH / aspect, _MAX_HEIGHT) if photo or boxes else 0
        self._canvas = Rect(0, 0, FIGURE_WIDTH, height)
        self._frame = Rect((FIGURE_WIDTH - height * aspect) / 2, 0, height * aspect, height)
        self._boxes = {index: self._scale_box(box) for index, box in boxes.items()}
        boxless = {index: name for index, name in enumerate(self._names) if index not in boxes}
        self._tiles = position_tiles(boxless, canvas=self._canvas)
        bottoms = (tile.y + tile.height + TILE_GAP for tile in self._tiles.values())
        self._height = max(bottoms, default=height or TILE_HEIGHT)
        # An object's label has one position at every step. Small boxes take priority.
        named_indices = (
            [] if photo or len(boxes) > _MAX_NAMED_BOXES else self._sort_by_area(boxes)[::-1]
        )
        names = {index: self._names[index] for index in named_indices}
        self._name_rects = position_labels(names, self._boxes, self._canvas, {})
        content = self._embed_photo(photo) if photo else self._draw_outlines()
        # Named by content, as the traces of a notebook share one page.
        self.id = f"nmn-{sha256(content.encode()).hexdigest()[:12]}"
        self.background = make_element("g", content, id=self.id)

    def draw_weights(self, weights: Mapping[int, float], title: str) -> Markup:
        visible_weights = dict(select_top_weights(weights))
        boxed = self._select_top_regions(visible_weights, _MAX_SOFT_BOXES)
        labelled = self._select_top_regions(visible_weights, _MAX_SOFT_LABELS)
        labels = {
            index: format_weighted_label(self._names[index], visible_weights[index])
            for index in labelled
        }
        label_rects = position_labels(labels, self._boxes, self._canvas, self._name_rects)
        return make_svg(
            FIGURE_WIDTH,
            self._height,
            title,
            make_element("use", href=f"#{self.id}"),
            self._draw_attention_mask(boxed) if self._photo else "",
            (
                draw_label(self._names[index], rect, MUTED_COLOUR)
                for index, rect in self._name_rects.items()
                if index not in label_rects and rect.is_disjoint_from(label_rects.values())
            ),
            (self._draw_box(index, boxed[index]) for index in self._sort_by_area(boxed)),
            (
                draw_label(labels[index], rect, "white", _ACCENT)
                for index, rect in label_rects.items()
            ),
            (self._draw_tile(index, visible_weights.get(index, 0)) for index in self._tiles),
        )

    def _select_top_regions(
        self, ranked_weights: Mapping[int, float], count: int
    ) -> dict[int, float]:
        """The top `count` boxed regions and any above 0.5, so that an exact set is complete."""
        return {
            index: weight
            for rank, (index, weight) in enumerate(ranked_weights.items())
            if index in self._boxes and (rank < count or weight > 0.5)
        }

    def _scale_box(self, box: tuple[float, float, float, float]) -> Rect:
        x1, y1, x2, y2 = (min(max(float(fraction), 0), 1) for fraction in box)
        x, _, width, height = self._frame
        size = max((x2 - x1) * width, 1), max((y2 - y1) * height, 1)
        return Rect(x + x1 * width, y1 * height, *size)

    def _sort_by_area(self, indices: Iterable[int]) -> list[int]:
        return sorted(indices, key=lambda index: -self._boxes[index].area)

    def _embed_photo(self, photo: Path) -> Markup:
        from nmndsl.data.photos import open_photo

        encoded = BytesIO()
        open_photo(photo, _PHOTO_PIXELS).save(encoded, "JPEG", quality=82)
        data_url = f"data:image/jpeg;base64,{b64encode(encoded.getvalue()).decode()}"
        return make_element(
            "image", href=data_url, preserveAspectRatio="none", **self._frame._asdict()
        )

    def _draw_outlines(self) -> Markup:
        opacity = 0.06 if len(self._boxes) <= _MAX_NAMED_BOXES else 0
        outlines = (
            box.draw_rect(
                rx=2, fill=LINE_COLOUR, fill_opacity=opacity, stroke=LINE_COLOUR, stroke_width=0.8
            )
            for box in self._boxes.values()
        )
        return join_markup([self._frame.draw_rect(fill="#fafbfd"), outlines])

    def _draw_attention_mask(self, weights: Mapping[int, float]) -> Iterator[Markup]:
        """Darken the photo, then let each region show through by its weight."""
        yield self._frame.draw_rect(fill=TEXT_COLOUR, fill_opacity=0.62)
        # The square root keeps low weights visible, yet dimmer than high ones.
        scale = math.sqrt(max(weights.values(), default=1))
        for index, weight in weights.items():
            box = self._boxes[index]
            view = " ".join(f"{number:.2f}" for number in box)
            crop = make_element(
                "svg", make_element("use", href=f"#{self.id}"), viewBox=view, **box._asdict()
            )
            yield make_element("g", crop, opacity=weight / scale)

    def _draw_box(self, index: int, weight: float) -> Markup:
        strength = 0.35 + 0.65 * math.sqrt(weight)
        return self._boxes[index].draw_rect(
            make_element("title", format_weighted_label(self._names[index], weight)),
            class_="region",
            rx=2,
            fill=_ACCENT,
            fill_opacity=0 if self._photo else 0.16 * weight,
            stroke=_ACCENT_ON_PHOTO if self._photo else _ACCENT,
            stroke_opacity=strength,
            stroke_width=2 * strength,
        )

    def _draw_tile(self, index: int, weight: float) -> Markup:
        tile, name = self._tiles[index], self._names[index]
        return make_element(
            "g",
            make_element("title", format_weighted_label(name, weight) if weight else name),
            tile.draw_rect(
                rx=6, fill=_ACCENT, fill_opacity=weight, stroke=_ACCENT if weight else LINE_COLOUR
            ),
            draw_label(
                name, tile, "white" if weight > 0.6 else TEXT_COLOUR if weight else MUTED_COLOUR
            ),
            class_="region" if weight else None,
        )
