"""A scene's boxes: their layouts in JSON, and their conversion to fractions of the image."""

import math
from collections.abc import Mapping
from typing import Any

from nmndsl.data.box_units import MAX_FRACTION, BoxUnit, UnitEvidence, detect_unit, merge_evidence
from nmndsl.data.json_stream import format_excerpt
from nmndsl.data.keys import build_aliases, normalize_key
from nmndsl.errors import DataError

type Coordinates = tuple[float, float, float, float]

COORDINATE_FIELDS = build_aliases(
    x="x, x1, x0, xmin, x min, min x, left",
    y="y, y1, y0, ymin, y min, min y, top",
    w="w, width",
    h="h, height",
    x2="x2, xmax, x max, max x, right",
    y2="y2, ymax, y max, max y, bottom",
    cx="cx, center x, x center",
    cy="cy, center y, y center",
)
_LIST_FORMATS = {"xywh": "x y w h", "xyxy": "x y x2 y2", "cxcywh": "cx cy w h"}
_EDGE_TOLERANCE = 1.05


def parse_number(value: Any) -> float | None:
    """A finite number, also if it is saved as `"12"` or `"12px"`."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value.removesuffix("px") if isinstance(value, str) else value)
    except ValueError, OverflowError:
        return None
    return number if math.isfinite(number) else None


class BoxFields:
    """The coordinates that one object's keys give."""

    def __init__(self) -> None:
        self.named: dict[str, float] = {}
        self.listed: list[float] = []
        self.list_path = ""

    def add_coordinate(self, key: str, value: Any, path: str) -> None:
        number = parse_number(value)
        if key not in COORDINATE_FIELDS or number is None:
            raise DataError(
                f"`{path}`: cannot read {format_excerpt(value)}; "
                "a box is the numbers `x`, `y`, `w`, `h`"
            )
        previous = self.named.setdefault(COORDINATE_FIELDS[key], number)
        if previous != number:
            raise DataError(f"`{path}`: {number:g} contradicts {previous:g}, given by another key")

    def add_box(self, key: str, value: Any, path: str) -> None:
        if isinstance(value, dict):
            fields = {normalize_key(str(name)): name for name in value}
            corners = {"x1": "x2", "y1": "y2"} if "x0" in fields else {}
            for field, name in fields.items():
                self.add_coordinate(corners.get(field, field), value[name], f"{path}.{name}")
            return
        numbers = list(map(parse_number, value)) if isinstance(value, list) else []
        if len(numbers) != 4 or None in numbers or self.listed:
            raise DataError(
                f"`{path}`: expected one box of four numbers, found {format_excerpt(value)}"
            )
        self.listed, self.list_path = [number or 0.0 for number in numbers], path
        if key in _LIST_FORMATS:
            self.apply_format(key)

    def apply_format(self, box_format: str) -> None:
        for field, number in zip(_LIST_FORMATS[box_format].split(), self.listed, strict=False):
            self.add_coordinate(field, number, self.list_path)
        self.listed = []

    def to_xywh(self, path: str) -> Coordinates | None:
        if not self.named:
            return None
        (x, w), (y, h) = self._solve_axis("x", "w", path), self._solve_axis("y", "h", path)
        return x, y, w, h

    def _solve_axis(self, axis: str, size_field: str, path: str) -> tuple[float, float]:
        fields = (axis, size_field, f"{axis}2", f"c{axis}")
        start, size, end, center = map(self.named.get, fields)
        if start is None and center is not None and size is not None:
            start = center - size / 2
        if size is None and start is not None and end is not None:
            size = end - start
        if start is None or size is None:
            raise DataError(f"`{path}`: a box needs all of `x`, `y`, `w` and `h`")
        for actual, expected in ((end, start + size), (center, start + size / 2)):
            if actual is not None and not math.isclose(actual, expected, rel_tol=0.01):
                raise DataError(f"`{path}`: its box has {actual:g} where {expected:g} is expected")
        return start, size


def apply_list_format(
    boxes: list[BoxFields], box_format: str | None, width: float | None, height: float | None
) -> None:
    """Name the numbers of listed boxes, by `box_format` or else by the only format that fits."""
    if box_format is not None and box_format not in _LIST_FORMATS:
        raise DataError(f"`box_format` is `{box_format}`; expected {', '.join(_LIST_FORMATS)}")
    boxes = [box for box in boxes if box.listed]
    if boxes and box_format is None:
        lists = [box.listed for box in boxes]
        if not any(detect_unit(numbers) == "pixels" for numbers in lists):
            width = height = 1
        max_x, max_y = ((size or math.inf) * _EDGE_TOLERANCE for size in (width, height))
        if any(x2 <= x or y2 <= y for x, y, x2, y2 in lists) or not any(
            x or y for x, y, _, _ in lists
        ):
            box_format = "xywh"
        elif any(x + w > max_x or y + h > max_y for x, y, w, h in lists):
            box_format = "xyxy"
        else:
            raise DataError(
                f"`{boxes[0].list_path}`: the last two numbers can be a size or a corner; "
                'give the scene "box_format": "xywh" or "xyxy"'
            )
    for box in boxes:
        box.apply_format(str(box_format))


def find_unit_evidence(boxes: Mapping[str, Coordinates]) -> UnitEvidence | None:
    """A box that shows the unit of `boxes`, which are by object id. Refuses a mix of units."""
    examples: dict[BoxUnit, UnitEvidence] = {}
    for object_id, box in boxes.items():
        if box[2] >= MAX_FRACTION and "pixels" in examples:
            continue
        if (unit := detect_unit(box)) and unit not in examples:
            examples[unit] = UnitEvidence(unit, f"object `{object_id}`", box)
    return merge_evidence(examples.values())


def normalize_box(box: Coordinates, width: float, height: float) -> Coordinates:
    """x, y, w, h to x1, y1, x2, y2, divided by `width` and `height`."""
    x, y, w, h = box
    if w < 0 or h < 0:  # A few of GQA's boxes were drawn from the far corner.
        x, y, w, h = min(x, x + w), min(y, y + h), abs(w), abs(h)
    return x / width, y / height, (x + w) / width, (y + h) / height
