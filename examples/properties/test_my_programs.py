"""Properties of one's own definitions, on random scenes. Run: pytest examples/properties"""

from hypothesis import given, settings
from hypothesis import strategies as st

from nmndsl import parse
from nmndsl.backends.exact import ExactBackend
from nmndsl.testing.scenes import programs_on, scenes

DEFINITIONS = "def beside(x: att) -> bool = or(exist(leftOf(x)), exist(rightOf(x)))"


def is_true(scene, expression):
    return (
        ExactBackend(scene).trace(parse(f"{DEFINITIONS}\n{expression}", complete=False)).answer
        == "yes"
    )


@settings(derandomize=True, deadline=None, max_examples=50)
@given(scenes(), st.data())
def test_nothing_is_beside_nothing(scene, data):
    objects = data.draw(programs_on(scene, "att"))
    assert is_true(scene, f"beside({objects})") <= is_true(scene, f"exist({objects})")
