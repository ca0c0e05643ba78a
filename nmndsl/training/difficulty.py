"""What the curriculum knows of each example."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from nmndsl.compiler.dag import Dag
from nmndsl.lang.registry import get_traits

LEVELS = 4


def count_objects(dag: Dag) -> int:
    """Distinct selected nouns, plus each traversal that is not intersected with a selection."""
    nouns, relations, fused = set(), set(), set[int]()
    for node_index, (module, texts, inputs, _) in enumerate(dag.nodes):
        family = get_traits(module).family
        if family == "selection":
            nouns.add(texts)
        elif family == "traversal":
            relations.add(node_index)
        elif family == "intersection" and any(_is_selection(dag, source) for source in inputs):
            fused.update(inputs)
    return len(nouns) + len(relations - fused)


def _is_selection(dag: Dag, node_index: int) -> bool:
    while (family := get_traits(dag.nodes[node_index].module).family) == "filter":
        [node_index] = dag.nodes[node_index].inputs
    return family == "selection"


@frozen(eq=False)
class Difficulty:
    """Arrays have a row per example."""

    level: NDArray[np.uint8]
    """The number of objects, from 1 to 4 or more."""
    balanced: NDArray[np.bool_]
    shape: NDArray[np.int32]
    """An index into `shapes`."""
    shapes: Sequence[Sequence[str]]
    """The distinct programs, with their texts left out: each step's module."""

    def __len__(self) -> int:
        return len(self.level)

    @property
    def length(self) -> NDArray[Any]:
        return np.array([len(shape) for shape in self.shapes], np.int16)[self.shape]

    @property
    def answer_modules(self) -> list[str]:
        return sorted({shape[-1] for shape in self.shapes})

    @property
    def answer_module(self) -> NDArray[Any]:
        """An index into `answer_modules`."""
        names = self.answer_modules
        return np.array([names.index(shape[-1]) for shape in self.shapes], np.int16)[self.shape]
