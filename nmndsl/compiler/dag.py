"""One program as a DAG, in which equal subexpressions are one node."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from nmndsl.lang.program import Program, Signature, Step, canonicalize_texts
from nmndsl.lang.types import TYPES

if TYPE_CHECKING:
    import networkx

_SortKey = tuple[tuple[str, tuple[str, ...]], ...]


class Node(NamedTuple):
    module: Signature
    texts: tuple[str, ...]
    """Normalized, with options sorted."""
    inputs: tuple[int, ...]
    level: int
    """A node runs after those of a lower level."""

    def __str__(self) -> str:
        return str(Step(self.module, self.texts))


class Dag(NamedTuple):
    nodes: tuple[Node, ...]
    """Inputs come before their users, and the result is last."""
    node_of_step: tuple[int, ...]


def lower(program: Program, occurrences: Sequence[Hashable] | None = None) -> Dag:
    """Merge equal subexpressions; given a key for each step, only where the keys agree too."""
    return _build_cached_dag(program) if occurrences is None else _build_dag(program, occurrences)


@lru_cache(maxsize=1 << 14)
def _build_cached_dag(program: Program) -> Dag:
    return _build_dag(program, (None,) * len(program))


def _build_dag(program: Program, occurrences: Sequence[Hashable]) -> Dag:
    # Back ends get a symmetric module's inputs in the order of `Program.to_canonical`,
    # as in GQA the written order leaks answers.
    sort_keys: list[_SortKey] = []
    nodes: list[Node] = []
    node_indices: dict[Hashable, int] = {}
    node_of_step: list[int] = []
    stack: list[int] = []
    for (module, source_texts), occurrence in zip(program.steps, occurrences, strict=True):
        texts = source_texts and canonicalize_texts(source_texts)
        inputs: tuple[int, ...] = ()
        if arity := len(module.inputs):
            inputs = (stack.pop(),) if arity == 1 else _pop_inputs(stack, module, sort_keys)
        node_count, name = len(nodes), module.name
        node_index = node_indices.setdefault((name, texts, inputs, occurrence), node_count)
        if node_index == node_count:
            sort_key: _SortKey = ((name, texts),)
            level = TYPES[module.output].level
            for input_index in inputs[::-1]:
                sort_key = sort_keys[input_index] + sort_key
                if level <= (input_level := nodes[input_index].level):
                    level = input_level + 1
            sort_keys.append(sort_key)
            # This skips the Python-level constructor of a named tuple.
            nodes.append(tuple.__new__(Node, (module, texts, inputs, level)))
        stack.append(node_index)
        node_of_step.append(node_index)
    return Dag(tuple(nodes), tuple(node_of_step))


def _pop_inputs(stack: list[int], module: Signature, sort_keys: list[_SortKey]) -> tuple[int, ...]:
    inputs = stack[-len(module.inputs) :]
    del stack[-len(inputs) :]
    if module.symmetric:
        inputs.sort(key=sort_keys.__getitem__)
    return tuple(inputs)


def to_networkx(program: Program) -> "networkx.MultiDiGraph[int]":  # noqa: UP037
    """Nodes have `module`, `texts`, `type` and `label`; an edge's key is its input position."""
    import networkx

    graph: networkx.MultiDiGraph[int] = networkx.MultiDiGraph()
    for node_index, node in enumerate(lower(program).nodes):
        module = node.module
        graph.add_node(
            node_index, module=module.name, texts=node.texts, type=module.output, label=str(node)
        )
        for input_position, source in enumerate(node.inputs):
            graph.add_edge(source, node_index, key=input_position)
    return graph
