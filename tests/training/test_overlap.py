"""Training and validation share no image."""

import json
import re

import numpy as np
import pytest
from attrs import evolve

from nmndsl import parse
from nmndsl.data.question import Question
from nmndsl.data.regions import Regions
from nmndsl.data.scene_features import SceneFeatures
from nmndsl.data.scenes import Scene, read_scenes
from nmndsl.synthesis import generate_scenes
from nmndsl.training.examples import Examples, exclude_shared_images, hold_out
from nmndsl.training.prepare import prepare
from nmndsl.training.recipe import Recipe
from tests.data.boxes import Boxes

PROGRAM = parse("queryName(select[cup])")
SCENES = list(generate_scenes(10).values())


def list_questions(image_ids):
    return [Question(image_id, "What?", image_id, PROGRAM, "cup") for image_id in image_ids]


def prepare_scenes(scenes):
    return prepare(list_questions(scenes), SceneFeatures(scenes, 0.5), scenes)


def list_image_ids(examples):
    return [examples.store.features.ids[row] for row in examples.store.image[examples.rows]]


def find_disjoint(training_store, validation_store):
    return exclude_shared_images(Recipe(), *map(Examples.of, (training_store, validation_store)))


@pytest.mark.parametrize("has_keys", [True, False], ids=["current", "0.1.0"])
def test_scenes_are_compared_by_content(has_keys):
    store = prepare_scenes({"same": SCENES[0], "original": SCENES[1], "colliding": SCENES[2]})
    if not has_keys:
        store.input_fingerprint = None
    scenes = {"same": SCENES[0], "renamed": SCENES[1], "colliding": SCENES[3], "new": SCENES[4]}
    assert list_image_ids(find_disjoint(store, prepare_scenes(scenes))) == ["colliding", "new"]


def test_object_order_and_annotations_do_not_hide_a_scene():
    record = SCENES[0].to_record()
    reordered = Scene.from_record({**record, "objects": dict(reversed(record["objects"].items()))})
    bare = evolve(SCENES[1], objects=tuple(o._replace(relations=()) for o in SCENES[1].objects))
    store = prepare_scenes({"a": SCENES[0], "b": SCENES[1]})
    validation = prepare_scenes({"reordered": reordered, "b": bare, "new": SCENES[2]})
    assert list_image_ids(find_disjoint(store, validation)) == ["new"]


def test_detector_features_are_compared_by_content():
    class Features(Boxes):
        def __getitem__(self, image_id):
            return Regions(self.boxes[image_id].astype(np.float32), np.float32([[0, 0, 1, 1]]))

    def prepare_features(**features):
        source = Features()
        source.boxes = features
        return prepare(list_questions(features), source)

    a, b, c, d = np.random.default_rng(0).random((4, 1, 8), np.float32)
    store = prepare_features(rounded=a, original=b, colliding=c)
    validation = prepare_features(rounded=a.astype(np.float16), renamed=b, colliding=d)
    assert list_image_ids(find_disjoint(store, validation)) == ["colliding"]


def test_excluded_images_do_not_count_as_unanswered():
    scenes = {"shared": SCENES[0], "new": SCENES[1]}
    questions = list_questions(scenes)
    questions += [evolve(question, program=None) for question in questions]
    validation = prepare(questions, SceneFeatures(scenes), scenes)
    assert find_disjoint(prepare_scenes({"shared": SCENES[0]}), validation).missing == 1


def test_holdout_keeps_copies_of_a_scene_together():
    scenes = {f"{index}{copy}": scene for index, scene in enumerate(SCENES) for copy in "abc"}
    training, validation = map(list_image_ids, hold_out(prepare_scenes(scenes), 0.3))
    assert (len(training), len(validation)) == (21, 9)
    assert {image_id[0] for image_id in training}.isdisjoint(image_id[0] for image_id in validation)


def test_default_synth_runs_share_no_scene_and_can_be_repeated(nmn, tmp_path):
    seed = re.search(r"--seed (\d+)", nmn("synth", tmp_path / "a", "--count", 20).err)[1]
    nmn("synth", tmp_path / "b", "--count", 20)
    nmn("synth", tmp_path / "c", "--count", 20, "--seed", seed)
    a, b, c = (dict(read_scenes(tmp_path / name / "scenes.json")) for name in "abc")
    assert a == c
    assert a.keys().isdisjoint(b) and set(a.values()).isdisjoint(b.values())


def test_validation_on_training_images_needs_a_setting(nmn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nmn("synth", "data", "--count", 20, "--seed", 0)
    paths = '{questions = "data/questions.json", scenes = "data/scenes.json"}'
    settings = f'folder = "run"\nepochs = 1\nmodel.width = 8\ndata = {paths}\nvalidation = {paths}'
    (tmp_path / "run.toml").write_text(settings)
    outcome = nmn("train", "run.toml")
    assert outcome.code == 1 and "every image in `validation` is also in `data`" in outcome.err
    allowed = nmn("train", "run.toml", "--set", "allow_overlap=true", "--json")
    assert "accuracy" in json.loads(allowed.out)
