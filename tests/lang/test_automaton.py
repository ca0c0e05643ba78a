from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmndsl import MODULES, ProgramError, parse, signature
from nmndsl.lang.automaton import Automaton, State, advance
from nmndsl.lang.program import Signature

ADDED = [
    signature("module where(bool, att) -> att"),
    signature("module vote(bool, bool, bool) -> ans"),
]
types = st.sampled_from(["att", "bool", "quantity", "colour"])
signatures = st.builds(
    Signature, st.just("m"), st.lists(types, max_size=3).map(tuple), types | st.just("ans")
)


def apply_module(stack, module):
    """The stack of types after a module, or None if it cannot run. No automaton is involved."""
    if "ans" in stack:
        return None
    remaining = list(stack)
    for input_type in module.inputs:
        if input_type not in remaining:
            return None
        remaining.remove(input_type)
    return (*remaining, module.output)


def assert_agrees_with_search(modules, budget):
    @cache
    def can_finish(stack, steps):
        if stack is None or stack == ("ans",):
            return stack is not None
        return steps > 0 and any(
            can_finish(apply_module(stack, module), steps - 1) for module in modules
        )

    automaton = Automaton(modules, budget)
    reached = {((), automaton.start)}
    while reached:
        stack, state = reached.pop()
        steps = state.steps_left
        expected = [m for m in modules if steps and can_finish(apply_module(stack, m), steps - 1)]
        assert automaton.allowed(state) == expected
        min_steps = next((n for n in range(steps + 1) if can_finish(stack, n)), None)
        assert automaton.get_min_steps(state) == min_steps
        reached |= {(apply_module(stack, module), advance(state, module)) for module in expected}


@pytest.mark.parametrize("budget", range(9))
@pytest.mark.parametrize("added", [[], ADDED])
def test_the_mask_equals_a_brute_force_search(budget, added):
    assert_agrees_with_search([*MODULES.values(), *added], budget)


@given(st.lists(signatures, min_size=1, max_size=8, unique=True), st.integers(0, 8))
def test_the_mask_is_exact_for_any_signatures(modules, budget):
    assert_agrees_with_search(modules, budget)


def format_steps(modules):
    return f"[{', '.join(module.name + ('', '(a)', '(a|b)')[module.texts] for module in modules)}]"


@settings(max_examples=50)
@given(st.integers(2, 16), st.data())
def test_every_masked_prefix_can_be_completed(budget, data):
    automaton = Automaton([*MODULES.values(), *ADDED], budget)
    states, successors = automaton.build_transition_table()
    state_index, walk = 0, []
    while not states[state_index].is_answered:
        column = data.draw(
            st.sampled_from(
                [c for c, successor in enumerate(successors[state_index]) if successor >= 0]
            )
        )
        state_index = successors[state_index][column]
        walk.append(automaton.modules[column])
    assert len(parse(format_steps(walk), modules=ADDED, max_steps=budget)) == len(walk)


@given(
    st.lists(
        st.sampled_from(["select", "fusion", "exist", "and", "common", "answerLogic"]),
        min_size=1,
        max_size=6,
    )
)
def test_the_checker_accepts_what_the_automaton_does(names):
    automaton, modules = Automaton(MODULES.values()), [MODULES[name] for name in names]
    state, accepted = automaton.start, True
    for module in modules:
        accepted = accepted and automaton.find_refusal(state, module) is None
        state = advance(state, module)
    if accepted and state.is_answered:
        assert len(parse(format_steps(modules))) == len(names)
    else:
        with pytest.raises(ProgramError):
            parse(format_steps(modules))


def test_transitions_follow_from_signatures():
    assert advance(State((), 5), MODULES["select"]) == State(("att",), 4)
    assert advance(State(("att", "att", "att"), 5), MODULES["same"]) == State(("att", "bool"), 4)
    assert advance(State(("bool",), 5), MODULES["answerLogic"]) == State(("ans",), 4)
