"""Scenes as people and chat models write them: each is read correctly, or refused with its path."""

import json
import time

import pytest

from nmndsl.data.scenes import Scene, read_scenes
from nmndsl.errors import DataError

FRACTION_BOX = {"x": 0.7, "y": 0.5, "w": 0.2, "h": 0.25}
PIXEL_BOX = {"x": 140, "y": 50, "w": 40, "h": 25}
UNIT_BOX = {"x": 0, "y": 0, "w": 1, "h": 1}


def build_record(cup, **scene_keys):
    return {"width": 200, "height": 100, "objects": {"cup": cup, "desk": {}}, **scene_keys}


def read_cup(cup, **scene_keys):
    return Scene.from_record(build_record(cup, **scene_keys)).objects[0]


@pytest.mark.parametrize(
    ("cup", "scene_keys"),
    [
        *[({"attributes": [text]}, {}) for text in ("red round", "Red; round", "red and round")],
        ({"attributes": ["color: red", "shape=round"]}, {}),
        ({"attributes": [{"name": "color", "value": "red"}, {"shape": "round"}]}, {}),
        ({"properties": {"colour": "red", "round": True, "broken": False}}, {}),
        ({"colors": ["red"], "Shape": "round", "score": 0.9, "annotator": "bob"}, {}),
        ({"is_red": "yes", "round": 1, "area": 12, "seen": "2020-01-01", "count": 1}, {}),
        ({"tags": "red, round", "description": "A red cup.", "metadata": {"color": "blue"}}, {}),
        ("red, round", {}),
        (["red", "round"], {}),
        ({}, {"attributes": {"cup": ["red", "round"]}}),
        ({}, {"attributes": [["cup", "red"], {"object": "cup", "shape": "round"}]}),
        ({"color": "red"}, {"shapes": {"cup": "round"}}),
    ],
    ids=str,
)
def test_attributes_are_read(cup, scene_keys):
    assert read_cup(cup, **scene_keys).attributes == ("red", "round")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[(text, (text,)) for text in ("black and white", "chain-link", "not red")],
        ("light blue", ("light blue", "blue")),
        *[(text, (text,)) for text in ("blue eyes", "short haired", "playing tennis")],
        ("dark red", ("dark red", "red")),
        ("large light blue", ("large", "light blue", "blue")),
        ("made of wood", ("made of wood", "wood")),
        ("stainless_steel", ("stainless steel",)),
    ],
)
def test_a_phrase_gives_only_the_attributes_that_it_implies(text, expected):
    assert read_cup({"attributes": [text]}).attributes == expected
    assert (
        read_cup({"name": "cup", "attributes": [text], "relations": [], **PIXEL_BOX})[2] == expected
    )


@pytest.mark.parametrize(
    ("cup", "scene_keys"),
    [
        *[({key: "desk"}, {}) for key in ("next_to", "nextTo", "is next to", "next-to")],
        ({"relations": ["next to the desk"]}, {}),
        ({"relations": [["next to", "desk"]]}, {}),
        ({"relations": {"desk": "next to"}}, {}),
        ({"relationships": [{"type": "NEXT_TO", "target": "Desk", "source": "model"}]}, {}),
        ({"position": "next to the desk"}, {}),
        ({"attributes": ["next to desk"]}, {}),
        ({}, {"edges": [["cup", "next to", "desk"]]}),
        ({}, {"triples": [["cup", "desk", "next to"]]}),
        ({}, {"links": [{"source": "cup", "target": "desk", "label": "next to", "score": 1}]}),
        ({}, {"facts": ["The cup is next to the desk."]}),
        ({}, {"relations": {"cup": {"next to": "desk"}}}),
        ({}, {"relations": {"next to": [["cup", "desk"]]}}),
        ({}, {"next to": {"cup": "desk"}}),
        ({}, {"next to": [["cup", "desk"]]}),
    ],
    ids=str,
)
def test_relations_are_read(cup, scene_keys):
    objects = Scene.from_record(build_record(cup, **scene_keys)).objects
    assert [entry.relations for entry in objects] == [(("next to", 1),), ()]


def test_a_bare_direction_is_a_spatial_relation():
    assert read_cup({}, edges=[["cup", "left", "desk"]]).relations == (("to the left of", 1),)


def test_an_edge_with_only_a_subject_points_at_its_owner():
    record = build_record({"relations": [{"subject": "desk", "name": "under"}]})
    assert [entry.relations for entry in Scene.from_record(record).objects] == [(), (("under", 0),)]


@pytest.mark.parametrize(
    ("objects", "name", "attributes"),
    [
        *[({key: {}}, "cup", ()) for key in ("cup1", "Cup 2", "cup_03", "cup #4", "cup_a")],
        *[({key: {}}, "red cup", ()) for key in ("red_cup", "cup_red", "redCup")],
        ({"ps5": {}}, "ps5", ()),
        ([{"id": "cup_1"}], "cup", ()),
        ([{"id": "obj1", "label": "Cup", "category": "tableware"}], "cup", ()),
        ([{"name": "cup", "type": "ceramic"}], "cup", ("ceramic",)),
        (["boeing 747"], "boeing 747", ()),
    ],
    ids=str,
)
def test_names_are_read(objects, name, attributes):
    assert Scene.from_record({"objects": objects}).objects[0][1:3] == (name, attributes)


@pytest.mark.parametrize(
    ("cup", "scene_keys"),
    [
        ({"left": 140, "top": "50px", "width": 40, "height": 25}, {}),
        ({"bbox": {"xmin": 140, "ymin": 50, "xmax": 180, "ymax": 75}}, {}),
        ({"bbox": {"x0": 140, "y0": 50, "x1": 180, "y1": 75}}, {}),
        ({"cx": 0.8, "cy": 0.625, "w": 0.2, "h": 0.25}, {}),
        ({"position": {"x": 140, "y": 50}, "size": {"width": 40, "height": 25}}, {}),
        ({"bbox": [140, 50, 40, 25]}, {}),
        ({"bbox": [140, 50, 180, 75]}, {}),
        ({"bbox": [160, 62.5, 40, 25]}, {"box_format": "cxcywh"}),
        ({}, {"boxes": {"cup": [0.7, 0.5, 0.9, 0.75]}}),
        (PIXEL_BOX, {"width": None, "height": None, "image": {"width": 200, "height": 100}}),
        ({"x": 1.4, "y": 1, "w": 0.4, "h": 0.5}, {"width": 2, "height": 2, "box_units": "pixels"}),
    ],
    ids=str,
)
def test_boxes_are_read(cup, scene_keys):
    assert read_cup(cup, **scene_keys).box == pytest.approx((0.7, 0.5, 0.9, 0.75))


@pytest.mark.parametrize(
    ("cup", "scene_keys", "message"),
    [
        ({"handle_color": "red"}, {}, "`objects.cup.handle_color`"),
        ({"attributes": {"handle": {"color": "red"}}}, {}, "`objects.cup.attributes.handle`"),
        ({"mood": "grumpy"}, {}, "`objects.cup.mood`"),
        ({"color": "#ff0000"}, {}, "`objects.cup.color`"),
        ({"color": "red", "red": False}, {}, "`objects.cup.red` is false"),
        ({"visible": False}, {}, "`objects.cup.visible` is false"),
        ({"count": 3}, {}, "`objects.cup.count`"),
        ({"description": "A red cup"}, {}, "`objects.cup.description` mentions `red`"),
        ({"name": "rex", "type": "dog"}, {}, "the names `rex` and `dog`"),
        *[
            ({"name": name}, {}, "is more than one name")
            for name in ("cup on the desk", "cup and lamp", "cup (red)", "no cup", "**cup**")
        ],
        ([{"color": "red"}, {"color": "blue"}], {}, "`objects.cup`: expected a name or a record"),
        (["mug", "glass"], {}, "`objects.cup`: expected a name or a record"),
        ({"relations": ["desk", "cup"]}, {}, "names no relation"),
        ({"location": "desk"}, {}, "`objects.cup.location`"),
        ({"parent_id": 1}, {}, "`objects.cup.parent_id`"),
        ({"children": [{"name": "spoon"}]}, {}, "`objects.cup.children`"),
        ({"on": "shelf"}, {}, "`objects.cup.on` refers to `shelf`"),
        ({"attributes": ["on the shelf"]}, {}, "`objects.cup.attributes[0]`"),
        ({"relations": {"not on": "desk"}}, {}, "`not on` is negated"),
        ({}, {"edges": [{"from": "cup", "type": "on", "to": "desk", "holds": False}]}, "[0].holds"),
        ({}, {"edges": [["cup", "on"]]}, "`edges[0][0]`"),
        ({}, {"groups": [["cup", "desk"]]}, "`groups`"),
        ({"bbox": [10, 10, 50, 50]}, {}, '"box_format"'),
        ({"center": [10, 10]}, {}, "`objects.cup.center`"),
        ({**PIXEL_BOX, "width": 41}, {}, "`objects.cup.width`: 41 contradicts 40"),
        (PIXEL_BOX, {"boxes": {"desk": FRACTION_BOX}}, "object `desk` has a box in fractions"),
    ],
    ids=str,
)
def test_unreadable_keys_are_refused(cup, scene_keys, message):
    with pytest.raises(DataError) as error:
        read_cup(cup, **scene_keys)
    assert message in str(error.value)


def test_settings_and_names_lose_a_final_period():
    scene = Scene.from_record({"objects": ["Cup."], "location": "Indoor."})
    assert (scene.objects[0].name, scene.settings) == ("cup", {"location": "indoors"})


def test_a_fraction_can_exceed_one():
    assert read_cup({**FRACTION_BOX, "w": 1.01}).box == pytest.approx((0.7, 0.5, 1.71, 0.75))


def test_the_box_unit_is_that_of_the_file(tmp_path):
    boxes = {"unit": UNIT_BOX, "pixels": PIXEL_BOX, "fractions": FRACTION_BOX}
    path = tmp_path / "scenes.json"
    path.write_text(json.dumps({key: build_record(box) for key, box in boxes.items()}))
    scenes = read_scenes(path)
    with pytest.raises(DataError, match=r"in fractions .* of scene `pixels` has a box in pixels"):
        scenes["fractions"]
    assert scenes["unit"].objects[0].box == (0, 0, 1 / 200, 1 / 100)


def test_reading_takes_linear_time():
    def measure_cpu_seconds(size):
        objects = [
            {"name": f"part {index}", "score": 0.9, "near": f"part {(index + 1) % size}"}
            for index in range(size)
        ]
        edges = [f"part {index} on part 0" for index in range(size)]
        start = time.process_time()
        Scene.from_record({"objects": objects, "edges": edges})
        return time.process_time() - start

    assert measure_cpu_seconds(4000) < max(0.5, 30 * measure_cpu_seconds(500))


@pytest.mark.parametrize("name", ["val_sceneGraphs", "val_norel_sceneGraphs"])
def test_gqa_scenes_are_read_verbatim(name, gqa):
    scenes = read_scenes(gqa / f"{name}.json")
    for image_id, record in json.loads((gqa / f"{name}.json").read_text()).items():
        objects = scenes[image_id].objects
        for actual, expected in zip(objects, record["objects"].values(), strict=True):
            edges = [
                {"name": word, "object": objects[index].id} for word, index in actual.relations
            ]
            assert (actual.name, list(actual.attributes), edges) == (
                expected["name"],
                expected["attributes"],
                expected["relations"],
            )
