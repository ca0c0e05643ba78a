"""A batch of different programs as one schedule of index arrays."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen
from numpy.typing import ArrayLike, NDArray

from nmndsl.compiler.dag import Dag
from nmndsl.compiler.table import INPUTS, LEVEL, MODULE, TEXTS, ProgramTable, compile_programs
from nmndsl.lang.program import Program, Signature

type Indices = NDArray[np.int64]


class Group(NamedTuple):
    """Nodes of one module whose inputs are all ready, and which run in one call."""

    module: Signature
    nodes: slice
    level: int
    """Groups of one level do not depend on each other."""

    @property
    def size(self) -> int:
        return int(self.nodes.stop - self.nodes.start)


@frozen(eq=False)
class Plan:
    """Nodes are numbered in the order in which they run. Arrays have a row per node.

    They are NumPy arrays, or tensors in a plan that is on a device."""

    table: ProgramTable
    groups: tuple[Group, ...]
    example: Any
    """The batch index of the program that the node belongs to."""
    inputs: Any
    """(nodes, most inputs): its input nodes. An unused column holds the node's own index."""
    module: Any
    """An index into `table.modules`."""
    texts: Any
    """An index into `table.texts`."""
    source: Any
    """The node's row in the table, and so in any array that is parallel to the table."""
    valid: Any
    """False for a node that only pads its group to a bucket's capacity. Its inputs are node 0."""
    roots: Any
    """For each example, the node that computes its result."""
    node_numbers: Any
    """The examples' DAG nodes, in the table's order, as nodes of this plan."""
    example_starts: Any
    """For each example, the index of its first entry in `node_numbers`."""

    def __len__(self) -> int:
        return len(self.example)

    def nodes_of(self, example: int, dag: Dag) -> list[int]:
        """The node that computes each step of one example's program."""
        start = self.example_starts[example]
        return [int(self.node_numbers[start + node]) for node in dag.node_of_step]

    def find_group(self, node: int) -> Group:
        return next(group for group in self.groups if node < group.nodes.stop)

    def get_texts(self, group: Group) -> list[tuple[str, ...]]:
        return [self.table.texts[index] for index in self.texts[group.nodes].tolist()]

    def __str__(self) -> str:
        return "\n".join(
            f"{group.nodes.start}:{group.nodes.stop} {group.module.name}" for group in self.groups
        )


def expand_rows(starts: NDArray[Any], rows: NDArray[Any]) -> tuple[Indices, Indices]:
    """For the elements of some rows of a ragged array: each one's index in `rows`, and its own."""
    first = starts[rows]
    sizes = starts[rows + 1] - first
    row_indices = np.arange(len(rows)).repeat(sizes)
    return row_indices, np.arange(len(row_indices)) + (first - sizes.cumsum() + sizes)[row_indices]


def compute_group_keys(table: ProgramTable, nodes: Any) -> Any:
    """For rows of `table.nodes`, as an array or a tensor: keys that sort them into groups."""
    return nodes[:, LEVEL] * len(table.modules) + nodes[:, MODULE]


def make_groups(table: ProgramTable, sorted_keys: NDArray[Any]) -> tuple[Group, ...]:
    changes = (sorted_keys[1:] != sorted_keys[:-1]).nonzero()[0] + 1
    bounds = [0, *changes.tolist(), len(sorted_keys)] if len(sorted_keys) else []
    groups = []
    for start, stop in pairwise(bounds):
        level, module = divmod(int(sorted_keys[start]), len(table.modules))
        groups.append(Group(table.modules[module], slice(start, stop), level))
    return tuple(groups)


def make_plan(table: ProgramTable, rows: ArrayLike | None = None) -> Plan:
    """Plan the given programs of a table, or all of them."""
    programs = np.arange(len(table)) if rows is None else np.asarray(rows, dtype=np.int64)
    example, source = expand_rows(table.offsets, programs)
    bounds = example.searchsorted(np.arange(len(programs) + 1))
    nodes = table.nodes.take(source, axis=0).astype(np.int64)
    keys = compute_group_keys(table, nodes)
    order = keys.argsort(kind="stable")
    node_indices = np.empty_like(order)
    node_indices[order] = np.arange(len(order))
    nodes = nodes[order]
    return Plan(
        table,
        make_groups(table, keys[order]),
        example=example[order],
        inputs=node_indices[order[:, None] - nodes[:, INPUTS:]],
        module=nodes[:, MODULE],
        texts=nodes[:, TEXTS],
        source=source[order],
        valid=np.ones(len(order), bool),
        roots=node_indices[bounds[1:] - 1],
        node_numbers=node_indices,
        example_starts=bounds[:-1],
    )


def plan_programs(programs: Iterable[Program]) -> Plan:
    return make_plan(compile_programs(programs))
