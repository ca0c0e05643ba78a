"""Drawing a program's merged DAG."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from nmndsl.compiler.dag import lower
from nmndsl.lang.program import Program, Step
from nmndsl.lang.types import TYPES
from nmndsl.render.layout import compute_layout
from nmndsl.render.markup import Markup, make_element, truncate_text
from nmndsl.render.style import LINE_COLOUR, MUTED_COLOUR, TEXT_COLOUR, make_svg, measure_text

_NODE_HEIGHT, _ROW_HEIGHT, _GAP, _MARGIN, _PADDING = 46, 64, 36, 12, 10
_TITLE_SIZE, _CAPTION_SIZE = 13, 11.5
_MAX_TITLE_LENGTH, _MAX_CAPTION_LENGTH = 48, 30


class Node(NamedTuple):
    step: Step
    inputs: tuple[int, ...]
    step_indices: list[int]
    """The indices of the program's steps that are merged into it."""

    def get_port_name(self, port: int) -> str:
        """A, B and so on, where the order of the inputs matters."""
        ordered = len(self.inputs) > 1 and not self.step.module.symmetric
        return chr(ord("A") + port) if ordered else ""


def merge_nodes(program: Program, captions: Sequence[str] | None = None) -> list[Node]:
    """The DAG's nodes in source order and spelling. Steps with different captions stay separate."""
    node_of_step = lower(program, captions).node_of_step
    node_indices: dict[int, int] = {}
    nodes: list[Node] = []
    for step_index, (step, inputs) in enumerate(
        zip(program, program.list_step_inputs(), strict=True)
    ):
        node_index = node_indices.setdefault(node_of_step[step_index], len(nodes))
        if node_index == len(nodes):
            nodes.append(
                Node(
                    step,
                    tuple(node_indices[node_of_step[input_index]] for input_index in inputs),
                    [],
                )
            )
        nodes[node_index].step_indices.append(step_index)
    return nodes


def draw_annotated_graph(program: Program, captions: Sequence[str]) -> Markup:
    """The graph with each step's number, and a caption instead of its type."""
    drawing = GraphDrawing(merge_nodes(program, captions), captions)
    return make_svg(drawing.width, drawing.height, str(program), drawing.draw_elements())


class GraphDrawing:
    def __init__(self, nodes: list[Node], captions: Sequence[str] | None = None) -> None:
        self._nodes = nodes
        self._is_numbered = captions is not None
        self._titles = [truncate_text(str(node.step), _MAX_TITLE_LENGTH) for node in nodes]
        self._captions = [
            truncate_text(captions[node.step_indices[0]], _MAX_CAPTION_LENGTH)
            if captions
            else node.step.module.output
            for node in nodes
        ]
        self._layout = layout = compute_layout([node.inputs for node in nodes])
        self._widths = [0.0] * (max(layout.columns) + 1)
        for column, title, caption in zip(
            layout.columns, self._titles, self._captions, strict=True
        ):
            text_width = max(measure_text(title, _TITLE_SIZE), measure_text(caption, _CAPTION_SIZE))
            self._widths[column] = max(self._widths[column], text_width + 2 * _PADDING)
        self._lefts = list(accumulate((width + _GAP for width in self._widths), initial=_MARGIN))
        self.width = self._lefts[-1] - _GAP + _MARGIN
        self.height = _get_row_center(
            max(*layout.rows, *layout.lanes.values(), 0)
        ) + _get_row_center(0)

    def draw_elements(self) -> Iterator[Markup]:
        # A node's edges share one lane, so each starts where the earlier ones reached.
        last_columns = list(self._layout.columns)
        for target, node in enumerate(self._nodes):
            for port, source in enumerate(node.inputs):
                first_column = min(last_columns[source], self._layout.columns[target] - 1)
                last_columns[source] = max(last_columns[source], self._layout.columns[target] - 1)
                yield self._draw_edge(target, port, first_column)
        yield from map(self._draw_node, range(len(self._nodes)))

    def _draw_edge(self, target: int, port: int, first_column: int) -> Markup:
        """The edge into a port, from the right side of the column `first`."""
        node, (columns, rows, lanes) = self._nodes[target], self._layout
        source = node.inputs[port]
        end = (
            _get_row_center(rows[target])
            + _NODE_HEIGHT * ((port + 0.5) / len(node.inputs) - 0.5) * 0.8
        )
        y = _get_row_center(lanes.get((source, first_column), rows[source]))
        path = f"M{self._lefts[first_column + 1] - _GAP:.1f} {y:.1f}"
        for column in range(first_column + 1, columns[target] + 1):
            is_last_column = column == columns[target]
            start, y = y, end if is_last_column else _get_row_center(lanes[source, column])
            x = self._lefts[column] - 6 * is_last_column
            control_x = (self._lefts[column] - _GAP + x) / 2
            path += f"C{control_x:.1f} {start:.1f} {control_x:.1f} {y:.1f} {x:.1f} {y:.1f}"
            path += "" if is_last_column else f"h{self._widths[column]:.1f}"
        left, name = self._lefts[columns[target]], node.get_port_name(port)
        label_y = end - 6 if port == 0 else end + 13
        return make_element(
            "g",
            make_element("path", d=path, fill="none", stroke=LINE_COLOUR, stroke_width=1.5),
            make_element("path", d=f"M{left:.1f} {end:.1f}l-7 -4v8z", fill=LINE_COLOUR),
            name
            and make_element("text", name, x=left - 13, y=label_y, font_size=10, fill=MUTED_COLOUR),
            class_="edge",
        )

    def _draw_node(self, index: int) -> Markup:
        node, column = self._nodes[index], self._layout.columns[index]
        strong, tint = TYPES[node.step.module.output].colours
        x, y = self._lefts[column], _get_row_center(self._layout.rows[index]) - _NODE_HEIGHT / 2
        title, name_length = self._titles[index], len(node.step.module.name)
        name = make_element("tspan", title[:name_length], font_weight="bold", fill=strong)
        width, indent = self._widths[column], x + _PADDING
        return make_element(
            "g",
            make_element("title", str(node.step)),
            make_element(
                "rect", x=x, y=y, width=width, height=_NODE_HEIGHT, rx=8, fill=tint, stroke=strong
            ),
            make_element(
                "text", name, title[name_length:], x=indent, y=y + 20, font_size=_TITLE_SIZE
            ),
            make_element(
                "text",
                self._captions[index],
                x=indent,
                y=y + 36,
                font_size=_CAPTION_SIZE,
                fill=MUTED_COLOUR,
            ),
            _draw_badge(node.step_indices, x + 6, y, strong) if self._is_numbered else "",
            class_="node",
            fill=TEXT_COLOUR,
        )


def _get_row_center(row: float) -> float:
    return _MARGIN + _NODE_HEIGHT / 2 + row * _ROW_HEIGHT


def _draw_badge(step_indices: list[int], x: float, y: float, colour: str) -> list[Markup]:
    numbers = truncate_text(",".join(str(step_index + 1) for step_index in step_indices), 8)
    width = measure_text(numbers, 10) + 9
    return [
        make_element("rect", x=x, y=y - 8, width=width, height=15, rx=7.5, fill=colour),
        make_element(
            "text", numbers, x=x + 4.5, y=y + 3, font_size=10, fill="white", font_weight="bold"
        ),
    ]
