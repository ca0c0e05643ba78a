"""Many compiled programs as two flat arrays, which can be memory-mapped."""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from nmndsl.compiler.dag import Dag, lower
from nmndsl.errors import NmnError
from nmndsl.lang.program import Program, Signature

MODULE, LEVEL, TEXTS, INPUTS = range(4)
"""The columns of a node. The inputs take all columns from INPUTS on."""


@frozen(eq=False)
class ProgramTable:
    """The part of planning that belongs to each program alone, done once."""

    modules: Sequence[Signature]
    texts: Sequence[tuple[str, ...]]
    """The distinct tuples of texts; the first is the empty one."""
    offsets: NDArray[np.int64]
    """Program i has the nodes from `offsets[i]` to `offsets[i + 1]`, in its DAG's order."""
    nodes: NDArray[np.int32]
    """A row per node: module, level, texts, then how many rows back each input is, or 0."""

    def __len__(self) -> int:
        return len(self.offsets) - 1


class TableBuilder:
    """Compiles programs one at a time, so that they need not all be in memory."""

    def __init__(self) -> None:
        self._modules: dict[Signature, int] = {}
        self._texts: dict[tuple[str, ...], int] = {(): 0}
        self._offsets = array("q", [0])
        self._nodes = array("i")
        self._arity = 2

    def add_dag(self, dag: Dag) -> None:
        modules, texts, row = self._modules, self._texts, list[int]()
        padding = (0,) * self._arity
        for node_index, (module, node_texts, inputs, level) in enumerate(dag.nodes):
            if (module_index := modules.get(module)) is None:
                self._add_module(module)
                return self.add_dag(dag)
            row += module_index, level, texts.setdefault(node_texts, len(texts))
            for input_index in inputs:
                row.append(node_index - input_index)
            row += padding[len(inputs) :]
        self._nodes.fromlist(row)
        self._offsets.append(self._offsets[-1] + len(dag.nodes))
        return None

    def _add_module(self, module: Signature) -> None:
        if any(existing.name == module.name for existing in self._modules):
            raise NmnError(
                f"two different modules are named `{module.name}`; the second is `{module}`"
            )
        self._modules[module] = len(self._modules)
        if (extra_columns := len(module.inputs) - self._arity) > 0:
            self._nodes = array(
                "i", np.pad(self._get_rows(), ((0, 0), (0, extra_columns))).tobytes()
            )
            self._arity += extra_columns

    def _get_rows(self) -> NDArray[np.int32]:
        return np.frombuffer(self._nodes, dtype=np.int32).reshape(-1, INPUTS + self._arity)

    def build_table(self) -> ProgramTable:
        offsets = np.frombuffer(self._offsets, dtype=np.int64)
        return ProgramTable(tuple(self._modules), tuple(self._texts), offsets, self._get_rows())


def compile_dags(dags: Iterable[Dag]) -> ProgramTable:
    builder = TableBuilder()
    for dag in dags:
        builder.add_dag(dag)
    return builder.build_table()


def compile_programs(programs: Iterable[Program]) -> ProgramTable:
    return compile_dags(map(lower, programs))
