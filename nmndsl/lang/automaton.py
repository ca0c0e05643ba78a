"""Which module may come next in a list of steps, derived from the signatures alone."""

from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from nmndsl.lang.program import Signature, Type
from nmndsl.lang.types import ANSWER_TYPE

DEFAULT_BUDGET = 16


type Multiset = tuple[Type, ...]
"""Sorted, with a type once for each value."""


class State(NamedTuple):
    unconsumed: Multiset
    """The values that no step has consumed yet."""
    steps_left: int

    @property
    def is_answered(self) -> bool:
        return ANSWER_TYPE in self.unconsumed


class Refusal(Enum):
    ALREADY_ANSWERED = auto()
    MISSING_INPUT = auto()
    LEAVES_UNCONSUMED = auto()
    OVER_BUDGET = auto()


@lru_cache(maxsize=1 << 10)
def _exchange_types(values: Multiset, removed: Multiset, added: Multiset) -> Multiset:
    """`values` with `added`, and without those of `removed` that it has."""
    remaining = list(values)
    for type in removed:
        if type in remaining:
            remaining.remove(type)
    return tuple(sorted([*remaining, *added]))


def advance(state: State, module: Signature) -> State:
    unconsumed = _exchange_types(state.unconsumed, module.inputs, (module.output,))
    return State(unconsumed, state.steps_left - 1)


def find_type_refusal(state: State, module: Signature) -> Refusal | None:
    """Why `module` cannot follow `state` at any budget, or None if it can."""
    if state.is_answered:
        return Refusal.ALREADY_ANSWERED
    remaining = _exchange_types(state.unconsumed, module.inputs, ())
    if len(remaining) + len(module.inputs) > len(state.unconsumed):
        return Refusal.MISSING_INPUT
    if module.output == ANSWER_TYPE and remaining:
        return Refusal.LEAVES_UNCONSUMED
    return None


class Automaton:
    """An exact mask: every allowed prefix can be completed, as can every program in the budget."""

    def __init__(self, modules: Iterable[Signature], budget: int = DEFAULT_BUDGET) -> None:
        self.modules = tuple(modules)
        self.start = State((), budget)
        self._min_steps = self._compute_min_steps(budget)

    def _compute_min_steps(self, budget: int) -> dict[Multiset, int]:
        """The fewest steps to an answer, from each multiset that has one within the budget."""
        transitions = {(module.inputs, module.output) for module in self.modules}
        frontier: set[Multiset] = {(ANSWER_TYPE,)}
        min_steps = dict.fromkeys(frontier, 0)
        for step_count in range(1, budget + 1):
            frontier = {
                _exchange_types(successor, (output,), inputs)
                for successor in frontier
                for inputs, output in transitions
                if output in successor
            } - min_steps.keys()
            min_steps.update(dict.fromkeys(frontier, step_count))
        return min_steps

    def get_min_steps(self, state: State) -> int | None:
        """The fewest steps that finish the program, or None if the steps left are too few."""
        steps = self._min_steps.get(state.unconsumed)
        return steps if steps is not None and steps <= state.steps_left else None

    def find_refusal(self, state: State, module: Signature) -> Refusal | None:
        if refusal := find_type_refusal(state, module):
            return refusal
        return Refusal.OVER_BUDGET if self.get_min_steps(advance(state, module)) is None else None

    def allowed(self, state: State) -> list[Signature]:
        return [module for module in self.modules if self.find_refusal(state, module) is None]

    def build_transition_table(self) -> tuple[list[State], list[list[int]]]:
        """The reachable states, start first, and each one's successor by module, or -1.

        This is the form for batched decoding: one lookup masks and advances a whole batch."""
        states, state_indices, successors = [self.start], {self.start: 0}, []
        for state in states:
            row = [-1] * len(self.modules)
            for column, module in enumerate(self.modules):
                if self.find_refusal(state, module) is None:
                    successor = advance(state, module)
                    row[column] = state_indices.setdefault(successor, len(states))
                    if row[column] == len(states):
                        states.append(successor)
            successors.append(row)
        return states, successors
