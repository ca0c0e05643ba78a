"""Strategies for scenes, and for programs in the scenes' own words."""

from collections.abc import Sequence

from hypothesis import strategies as st

from nmndsl.backends.exact import ExactBackend
from nmndsl.backends.exact.vocabulary import build_vocabulary
from nmndsl.data.scenes import Scene, SceneObject
from nmndsl.lang.program import Program, Type
from nmndsl.lang.registry import Role, list_traits
from nmndsl.lang.types import ANSWER_TYPE
from nmndsl.testing.programs import programs

NAMES = ("man", "girl", "dog", "cat", "cats", "desk", "chair", "apple", "cake")
ATTRIBUTES = ("red", "blue", "wood", "metal", "round", "large", "small", "young")
RELATIONS = ("on", "near", "to the left of", "to the right of")

_spans = st.tuples(st.integers(0, 16), st.integers(1, 4))
boxes = st.builds(lambda x, y: (x[0] / 20, y[0] / 20, sum(x) / 20, sum(y) / 20), _spans, _spans)
"""Boxes on a coarse grid, so that ties and centres on a limit are common."""


@st.composite
def scenes(
    draw: st.DrawFn,
    *,
    names: Sequence[str] = NAMES,
    attributes: Sequence[str] = ATTRIBUTES,
    relations: Sequence[str] = RELATIONS,
    max_objects: int = 6,
) -> Scene:
    """Scenes of one object or more, each with a box. Edges need not agree with the boxes."""
    size = draw(st.integers(1, max_objects))
    attribute_lists = st.lists(st.sampled_from(attributes), max_size=3, unique=True)
    edges = st.lists(st.tuples(st.sampled_from(relations), st.integers(0, size - 1)), max_size=4)
    return Scene(
        tuple(
            SceneObject(
                str(index),
                draw(st.sampled_from(names)),
                tuple(draw(attribute_lists)),
                draw(boxes),
                tuple(draw(edges)),
            )
            for index in range(size)
        )
    )


def programs_on(
    scene: Scene, type: Type = ANSWER_TYPE, max_steps: int = 8
) -> st.SearchStrategy[Program]:
    """Programs whose texts are the scene's own words, so that their sets are seldom empty."""
    words = build_vocabulary(ExactBackend(scene).get_world())
    roles = {module.name: traits.role for module, traits in list_traits().items()}
    fallback_words: dict[Role | None, Sequence[str]] = {
        "noun": NAMES,
        "attribute": ATTRIBUTES,
        "relation": RELATIONS,
    }
    texts = {name: st.sampled_from(words[name] or fallback_words[roles[name]]) for name in words}
    return programs(type, max_steps=max_steps, texts=texts)
