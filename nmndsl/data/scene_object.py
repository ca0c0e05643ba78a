"""One object of a scene graph."""

from functools import lru_cache
from typing import NamedTuple


class SceneObject(NamedTuple):
    id: str
    name: str
    attributes: tuple[str, ...] = ()
    box: tuple[float, float, float, float] | None = None
    """x1, y1, x2, y2 as fractions of the image's width and height."""
    relations: tuple[tuple[str, int], ...] = ()
    """Outgoing edges: the relation, and the other object's index in the scene."""


@lru_cache(maxsize=1 << 16)
def intern_edge(relation: str, other: int) -> tuple[str, int]:
    """An entry of `SceneObject.relations`. Cached, so that all scenes share one copy."""
    return relation, other
