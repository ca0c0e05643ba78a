"""Placing a DAG in columns, inputs on the left, so that no edge passes behind a node."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

_LANE_HEIGHT = 0.4
"""The height kept free for passing edges, in rows."""


class Layout(NamedTuple):
    columns: list[int]
    rows: list[float]
    lanes: dict[tuple[int, int], float]
    """By (node, column): the row at which the node's edges cross that column."""


def compute_layout(inputs: Sequence[Sequence[int]]) -> Layout:
    """Lay out nodes given by their inputs. Inputs come first, and the last node is the root."""
    root = len(inputs) - 1
    depths = [0] * len(inputs)
    for node in range(root, -1, -1):
        for source in inputs[node]:
            depths[source] = max(depths[source], depths[node] + 1)
    max_depth = max(depths)

    rows = [0.0] * len(inputs)
    lanes: dict[tuple[int, int], float] = {}
    column = {root: 0.0}
    for depth in range(max_depth):
        target_rows = defaultdict(list)
        for node, row in column.items():
            sources = inputs[node] if depths[node] == depth else [node]
            for port, source in enumerate(sources):
                target_rows[source].append(row + port - (len(sources) - 1) / 2)
        heights = {node: 1 if depths[node] == depth + 1 else _LANE_HEIGHT for node in target_rows}
        column = _separate_rows(
            {node: fmean(targets) for node, targets in target_rows.items()}, heights
        )
        for node, row in column.items():
            if depths[node] == depth + 1:
                rows[node] = row
            else:
                lanes[node, max_depth - depth - 1] = row

    top = min(0, *rows, *lanes.values())
    return Layout(
        [max_depth - depth for depth in depths],
        [row - top for row in rows],
        {key: row - top for key, row in lanes.items()},
    )


def _separate_rows(target_rows: dict[int, float], heights: dict[int, float]) -> dict[int, float]:
    """Non-overlapping rows close to `target_rows`."""
    rows, min_row = {}, float("-inf")
    for node in sorted(target_rows, key=target_rows.__getitem__):
        rows[node] = max(target_rows[node], min_row + heights[node] / 2)
        min_row = rows[node] + heights[node] / 2
    mean_shift = fmean(rows[node] - target_rows[node] for node in rows)
    return {node: row - mean_shift for node, row in rows.items()}
