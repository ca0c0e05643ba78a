import gzip
import json

import pytest
from hypothesis import given, settings

from nmndsl.data.scenes import Scene, SceneObject, bundled_scenes, read_scenes, write_scenes
from nmndsl.errors import DataError
from nmndsl.testing.scenes import scenes

CUP = {"name": "cup", "attributes": ["red"], "relations": [{"name": "on", "object": "1"}]}
SCENE = {"objects": {"0": CUP, "1": {"name": "desk"}}}
EXPECTED = Scene((SceneObject("0", "cup", ("red",), None, (("on", 1),)), SceneObject("1", "desk")))


@pytest.mark.parametrize(
    "objects",
    [
        SCENE["objects"],
        [CUP, "desk"],
        [{**CUP, "relations": {"on": "Desk"}}, "desk"],
        [{**CUP, "relations": {"on": [1]}, "attributes": "red"}, {"id": 1, "name": "desk"}],
        [
            {"Name": " Cup", "ATTRIBUTES": ["Red"], "relations": [{"Name": "On", "object": 1}]},
            "desk",
        ],
        [{**CUP, "synsets": ["cup.n.01"], "names": []}, {"name": "desk", "attributes": None}],
    ],
)
def test_the_ways_to_write_a_scene_agree(objects):
    assert Scene.from_record({"objects": objects}) == EXPECTED


def test_a_key_is_the_name_unless_one_is_given():
    scene = Scene.from_record({"objects": {"cup": {"relations": {"on": "d"}}, "d": "desk"}})
    assert [(scene_object.name, scene_object.relations) for scene_object in scene.objects] == [
        ("cup", (("on", 1),)),
        ("desk", ()),
    ]


@pytest.mark.parametrize(
    ("size", "box", "expected"),
    [
        ({"width": 200, "height": 100}, (50, 50, 100, 25), (0.25, 0.5, 0.75, 0.75)),
        ({"width": 200, "height": 100}, (150, 50, -100, 25), (0.25, 0.5, 0.75, 0.75)),
        ({}, (0.25, 0.5, 0.5, 0.25), (0.25, 0.5, 0.75, 0.75)),
        ({}, (50, 50, 100, 25), None),
    ],
)
def test_boxes_are_normalized(size, box, expected):
    record = {**size, "objects": {"cup": dict(zip("xywh", box, strict=True))}}
    assert Scene.from_record(record).objects[0].box == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("7.json", json.dumps(SCENE)),
        ("a.json", json.dumps({"7": SCENE})),
        ("a.json", "\ufeff" + json.dumps({"7": SCENE}, indent="\t").replace("\n", "\r\n")),
        ("a.json", json.dumps([{"imageId": 7, **SCENE}])),
        ("a.jsonl", "".join(json.dumps({"id": image_id, **SCENE}) + "\n\n" for image_id in (7, 8))),
        ("7.json", f"```json\n{json.dumps(SCENE, indent=1)}\n```\n"),
        ("7.json", json.dumps({**SCENE, "score": float("nan"), "remarks": "checked"})),
        ("a.json.gz", json.dumps({"7": SCENE})),
    ],
)
def test_the_forms_of_a_file_agree(tmp_path, name, text):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if "gz" in name else text.encode())
    assert read_scenes(tmp_path / name)["7"] == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"objects": [\n"cup" "desk"]}', r"s.json:2:7: not valid JSON"),
        ('{"objects": ["cup"]}\n{"objects": [}', r"s.json:2:14: not valid JSON"),
        ("", "the file is empty"),
        ("{}", "no scene"),
        ("3", "expected JSON that starts with"),
        ("[" * 100_000, "nesting too deep"),
        ('{"1": {"question": "Why?"}}', "scene `1`.*`objects`"),
        ('{"objects": [{"attributes": ["red"]}]}', r"`objects\[0\]`: it has no `name`"),
        ('{"objects": [{"name": "cup", "atributes": []}]}', "did you mean `attributes`"),
        ('{"objects": {"12": {}}}', "`objects.12`: it has no `name`"),
        ('{"objects": {"cup": {"x": 1, "y": 2}}}', "a box needs all"),
        ('{"objects": {"cup": {"x": "left"}}}', "`objects.cup.x`"),
        ('{"objects": {"cup": {"x": NaN}}}', "`objects.cup.x`: cannot read NaN"),
        ('{"objects": {"cup": {}, "edges": {}}}', "`edges` belongs beside `objects`"),
        ('{"scene": {"objects": ["cup"]}, "edges": []}', "`edges` belongs inside a scene"),
        ('{"width": 0, "objects": []}', "width"),
        ('{"objects": {"cup": {"relations": {"on": "dsk"}}, "desk": {}}}', "did you mean `desk`"),
        (
            '{"objects": ["cup", {"name": "cup", "relations": {"on": "cup"}}]}',
            "2 objects are named",
        ),
        ('{"objects": [{"name": "a", "id": 1}, {"name": "b", "id": 1}]}', "used twice"),
        ('{"objects": {"cup": {}, "cup": {"attributes": "red"}}}', "`cup` is used twice"),
        ('{"1": {"objects": []}, "1": {"objects": []}}', "image id `1` is used twice"),
        ('[{"id": 1, "objects": []}, {"id": 1, "objects": []}]', "used twice"),
    ],
    ids=lambda text: text[:40],
)
def test_a_faulty_file_is_reported_with_its_error(tmp_path, text, message):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(DataError, match=message) as raised:
        dict(read_scenes(tmp_path / "s.json"))
    assert "s.json" in str(raised.value)


def test_a_scene_is_parsed_only_when_it_is_used(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps({"good": SCENE, "bad": {"objects": 3}}))
    actual = read_scenes(tmp_path / "s.json")
    assert (list(actual), "bad" in actual, actual["good"]) == (["good", "bad"], True, EXPECTED)


@settings(max_examples=30)
@given(scenes())
def test_a_record_round_trips(scene):
    assert Scene.from_record(scene.to_record()) == scene


def test_written_scenes_round_trip(tmp_path):
    written = {"desk": bundled_scenes()["desk"], "7": EXPECTED}
    write_scenes(written, tmp_path / "s.json")
    assert dict(read_scenes(tmp_path / "s.json")) == written
