"""A meaning-preserving rewrite of a scene keeps its answers; a change of meaning changes them."""

import random
from contextlib import suppress

import pytest

from nmndsl.backends.exact import ExactBackend
from nmndsl.data.scenes import Scene
from nmndsl.errors import DataError
from nmndsl.lang.checker import parse

NAMES = ("cup", "dog", "coffee table")
VALUES = {"color": ("red", "light blue"), "material": ("wood", "metal")}
RELATIONS = ("on", "next to")
QUERIES = [
    parse(source)
    for name in NAMES
    for source in (
        f"queryPos(select[{name}])",
        *(f"isIt[{value}](select[{name}])" for values in VALUES.values() for value in values),
        *(f"queryName(relateObj[{relation}](select[{name}]))" for relation in RELATIONS),
    )
]


def generate_facts(rng):
    choices = {**VALUES, "relation": RELATIONS, "x": (0.125, 0.75)}
    return {
        name: {key: rng.choice(values) for key, values in choices.items()}
        | {"target": rng.choice([other for other in NAMES if other != name])}
        for name in NAMES
    }


def build_documented_record(facts):
    objects = {
        name: {
            "attributes": [fact["color"], fact["material"]],
            "relations": {fact["relation"]: fact["target"]},
            "x": fact["x"],
            "y": 0.5,
            "w": 0.125,
            "h": 0.25,
        }
        for name, fact in facts.items()
    }
    return {"objects": objects}


def build_rewritten_record(facts, rng):
    scale = rng.choice([1, 400])
    suffix = rng.choice(["", "1", "_2", " 3"])
    ids = {name: name.replace(" ", rng.choice(" _")) + suffix for name in facts}
    objects, edges = {}, []
    for name, fact in rng.sample(list(facts.items()), len(facts)):
        color, material, relation = fact["color"], fact["material"], fact["relation"]
        target = rng.choice([fact["target"], ids[fact["target"]]])
        x, y, w, h = (scale * number for number in (fact["x"], 0.5, 0.125, 0.25))
        attribute_forms = [
            {"attributes": rng.choice([" ", ", ", " and "]).join([color, material])},
            {"Colours": [color.upper()], "material": material},
            {"properties": {"color": color, material: True}},
        ]
        box_forms = [
            {"left": x, "top": y, "width": w, "height": h},
            {"bbox": {"x1": x, "y1": y, "x2": x + w, "y2": y + h}},
            {"xywh": [x, y, w, h]},
        ]
        relation_forms = [
            {relation.replace(" ", "_"): [target]},
            {"relationships": [{"predicate": relation, "target": target}]},
            {"relations": [f"{relation} the {target}"]},
            {},
        ]
        if not (relation_keys := rng.choice(relation_forms)):
            edges.append(rng.choice([[name, relation, target], f"{name} is {relation} {target}"]))
        objects[ids[name]] = rng.choice(attribute_forms) | rng.choice(box_forms) | relation_keys
    listed = [{"id": object_id, "score": 0.5, **entry} for object_id, entry in objects.items()]
    return {"width": 400, "height": 400, "objects": rng.choice([objects, listed]), "edges": edges}


def compute_answers(record):
    backend = ExactBackend(Scene.from_record(record))
    return [backend.trace(program).answer for program in QUERIES]


@pytest.mark.parametrize("seed", range(25))
def test_answers_depend_on_the_facts_and_not_on_their_form(seed):
    rng = random.Random(seed)
    facts = generate_facts(rng)
    expected = compute_answers(build_documented_record(facts))
    assert compute_answers(build_rewritten_record(facts, rng)) == expected

    name, key = rng.choice(NAMES), rng.choice(list(facts["cup"]))
    original = facts[name][key]
    while facts[name][key] == original:
        facts[name][key] = generate_facts(rng)[name][key]
    assert compute_answers(build_rewritten_record(facts, rng)) != expected


@pytest.mark.parametrize("seed", range(25))
def test_a_fact_under_any_key_is_read_or_refused(seed):
    rng = random.Random(seed)
    record = build_documented_record(generate_facts(rng))
    expected = Scene.from_record(record)
    for key in ("extra", "finish", "beside", "attrs", "edges", "state", "has", "region", "data"):
        fact = rng.choice(["round", "dog", ["cup", "near", "dog"], {"cup": "round"}, [1, 2, 3, 4]])
        owner = rng.choice([record, record["objects"]["cup"]])
        owner[key] = fact
        with suppress(DataError):
            assert Scene.from_record(record) != expected, record
        del owner[key]
