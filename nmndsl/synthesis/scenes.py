"""Small random scenes for synthetic training sets."""

from random import Random
from typing import NamedTuple

from nmndsl.data.scene import Scene, SceneObject, intern_edge

WIDTH, HEIGHT = 640, 480

PEOPLE = ("man", "woman", "boy", "girl")
ANIMALS = ("dog", "cat", "horse", "bird")
FURNITURE = ("table", "chair", "bed", "shelf")
VEHICLES = ("car", "bus", "truck", "bicycle")
FOODS = ("apple", "banana", "carrot", "broccoli", "pizza", "cake", "donut")
CLOTHES = ("shirt", "hat", "jacket", "dress")
ITEMS = ("laptop", "phone", "camera", "cup", "bottle", "bowl", "book", "bag", "ball")

COLORS = ("white", "black", "red", "green", "blue", "yellow", "brown", "gray")
MATERIALS = ("wood", "metal", "plastic", "glass")
SHAPES = ("round", "square", "triangular")
POSES = ("standing", "sitting", "walking", "lying")
PLACES = {
    "indoors": ("kitchen", "bedroom", "office", "restaurant"),
    "outdoors": ("park", "beach", "farm", "city"),
}
WEATHERS = ("sunny", "cloudy", "foggy")

# Centres keep clear of the midlines and of the limits of `filterPos`.
_COLUMNS = (0.1, 0.245, 0.41, 0.59, 0.755, 0.9)
_ROWS = (0.15, 0.405, 0.595, 0.85)
_JITTER = 0.01


class _Attachment(NamedTuple):
    """A second object in an anchor's cell. Its name and the anchor's tell the relation."""

    relation: str
    names: tuple[str, ...]
    anchor_is_subject: bool
    y_offset: float
    """How far below the anchor's centre it sits."""


_ON = _Attachment("on", ITEMS + FOODS + ("cat", "bird"), False, -0.04)
_ATTACHMENTS = {
    PEOPLE: (
        _Attachment("wearing", CLOTHES, True, -0.02),
        _Attachment("holding", ITEMS, True, 0.02),
        _Attachment("eating", FOODS, True, -0.03),
    ),
    FURNITURE: (_ON, _ON),
    ANIMALS: (_Attachment("eating", FOODS, True, 0.03),),
    VEHICLES: (),
    FOODS + ITEMS: (),
}
_ANCHORS = (PEOPLE, PEOPLE, PEOPLE, FURNITURE, FURNITURE, ANIMALS, ANIMALS, VEHICLES, FOODS + ITEMS)


def generate_scenes(count: int, seed: int = 0) -> dict[str, Scene]:
    """Scenes of 5 to 10 objects by image id. Attributes are drawn apart from names and places."""
    random = Random(seed)
    return {f"{seed}-{number}": _generate_scene(random) for number in range(count)}


def _generate_scene(random: Random) -> Scene:
    size = random.randint(5, 10)
    cells = [(column, row) for column in _COLUMNS for row in _ROWS]
    nodes: list[tuple[str, tuple[float, float], float]] = []
    edges: list[tuple[int, str, int]] = []
    for cell in random.sample(cells, size):
        if len(nodes) >= size:
            break
        anchor, family = len(nodes), random.choice(_ANCHORS)
        nodes.append((random.choice(family), cell, 0))
        for relation, names, anchor_is_subject, y_offset in _ATTACHMENTS[family]:
            if len(nodes) < size and random.random() < 0.45:
                ends = (anchor, len(nodes)) if anchor_is_subject else (len(nodes), anchor)
                edges.append((ends[0], relation, ends[1]))
                nodes.append((random.choice(names), cell, y_offset))
    for subject, (_, (x, y), _) in enumerate(nodes):
        for other, (_, (other_x, other_y), _) in enumerate(nodes):
            if x != other_x:
                edges.append(
                    (subject, "to the left of" if x < other_x else "to the right of", other)
                )
            if y != other_y:
                edges.append((subject, "above" if y < other_y else "below", other))
    # The order of objects must carry no information.
    shuffled_indices = random.sample(range(size), size)
    relations: list[list[tuple[str, int]]] = [[] for _ in nodes]
    for subject, relation, other in edges:
        relations[subject].append(intern_edge(relation, shuffled_indices[other]))
    objects = [
        _generate_object(random, str(index), *node, tuple(outgoing))
        for index, node, outgoing in sorted(zip(shuffled_indices, nodes, relations, strict=True))
    ]
    location = random.choice(list(PLACES))
    settings = {"place": random.choice(PLACES[location]), "location": location}
    if location == "outdoors":
        settings["weather"] = random.choice(WEATHERS)
    return Scene(tuple(objects), WIDTH, HEIGHT, settings)


def _generate_object(
    random: Random,
    id: str,
    name: str,
    cell: tuple[float, float],
    y_offset: float,
    relations: tuple[tuple[str, int], ...],
) -> SceneObject:
    large = random.random() < 0.5
    attributes = [] if name in PEOPLE else [random.choice(COLORS), "large" if large else "small"]
    if name in PEOPLE + ANIMALS:
        attributes.append(random.choice(POSES))
    elif name in FURNITURE + ITEMS:
        attributes += [random.choice(MATERIALS), random.choice(SHAPES)]
    side = (0.08 if y_offset else 0.15) * (1 if large or name in PEOPLE else 0.6)
    x = cell[0] + random.uniform(-_JITTER, _JITTER)
    y = cell[1] + random.uniform(-_JITTER, _JITTER) + y_offset / 2
    x1, x2 = (round((x + sign * side / 2) * WIDTH) / WIDTH for sign in (-1, 1))
    y1, y2 = (round((y + sign * side * 0.6) * HEIGHT) / HEIGHT for sign in (-1, 1))
    return SceneObject(id, name, tuple(attributes), (x1, y1, x2, y2), relations)
