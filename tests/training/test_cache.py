"""Stores and models detect changed content, and the cache is bounded and can be cleared."""

import gc
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nmndsl
from nmndsl.data.question import Question
from nmndsl.data.questions import write_questions
from nmndsl.data.scene_features import SceneFeatures
from nmndsl.data.scenes import read_scenes
from nmndsl.errors import DataError
from nmndsl.storage import columns, fingerprints
from nmndsl.training.prepare import prepare
from nmndsl.training.store import Store
from tests.data.boxes import Boxes
from tests.training.support import write_recipe

PROGRAM = nmndsl.parse("queryName(select[cup])")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "cache"))


@pytest.fixture(params=["small", "large"])
def file_size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(columns, "LARGE_FILE_BYTES", 0)
        monkeypatch.setattr(fingerprints, "LARGE_FILE_BYTES", 0)
        monkeypatch.setattr(fingerprints, "_HASHED_SOURCE_BYTES", 0)


def prepare_store(answer="cup", directory=None):
    path = Path(f"{answer}.json")
    if not path.exists():
        write_questions(path, [Question("1", "What?", "a", PROGRAM, answer)])
    return prepare(path, Boxes(a=[[0, 0, 1, 1]]), folder=directory)


def rewrite_with_same_status(path, content):
    status = path.stat()
    assert len(content) == status.st_size and content != path.read_bytes()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # The clock's resolution can be coarse.
        path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def list_cached_answers():
    manifests = Path("cache/stores").glob("*/manifest.json")
    return sorted(json.loads(path.read_text())["answers"][0] for path in manifests)


@pytest.mark.parametrize("directory", [None, "store"])
def test_source_with_same_size_and_mtime_is_read_again(file_size, directory):
    prepare_store("cup", directory)
    path = Path("cup.json")
    rewrite_with_same_status(
        path,
        path.read_bytes()
        .replace(b'"cup"}', b'"mug"}')
        .replace(b'"answer": "cup"', b'"answer": "mug"'),
    )
    assert prepare_store("cup", directory).answer_names == ["mug"]


def test_scenes_read_before_an_edit_do_not_stand_for_the_edited_file():
    write_questions("questions.json", [Question("1", "What?", "a", PROGRAM, "cup")])
    scene_files = []
    for names in (["cup"], ["cup", "mug"]):
        Path("scenes.json").write_text(json.dumps({"a": {"objects": names}}))
        scene_files.append(read_scenes("scenes.json"))
    stores = [prepare("questions.json", SceneFeatures(scenes)) for scenes in scene_files]
    assert [len(store.features["a"].boxes) for store in stores] == [1, 2]


DAMAGE = {
    "truncated manifest": lambda store: os.truncate(store / "manifest.json", 10),
    "empty manifest": lambda store: os.truncate(store / "manifest.json", 0),
    "binary manifest": lambda store: (store / "manifest.json").write_bytes(b"\xff" * 99),
    "missing manifest": lambda store: (store / "manifest.json").unlink(),
    "edited manifest": lambda store: (store / "manifest.json").write_text(
        (store / "manifest.json").read_text().replace('["cup"]', '["mug"]')
    ),
    "missing column": lambda store: (store / "nodes.npy").unlink(),
    "changed column": lambda store: rewrite_with_same_status(
        store / "features.npy", (store / "features.npy").read_bytes()[:-1] + b"\x55"
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("directory", [None, "store"])
def test_damaged_store_is_refused_and_then_rebuilt(file_size, directory, damage):
    path = prepare_store("cup", directory).folder
    expected = (path / "features.npy").read_bytes()
    DAMAGE[damage](path)
    with pytest.raises(DataError, match="nmn prepare"):
        Store(path)
    assert prepare_store("cup", directory).answer_names == ["cup"]
    assert (path / "features.npy").read_bytes() == expected


def test_large_columns_are_not_hashed_again_until_copied_and_then_once(monkeypatch):
    monkeypatch.setattr(columns, "LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(fingerprints, "LARGE_FILE_BYTES", 0)
    prepare_store("cup", "store")
    shutil.copytree("store", "copy")
    hashed_paths, hash_content = [], fingerprints.hash_content
    monkeypatch.setattr(
        fingerprints, "hash_content", lambda path: hashed_paths.append(path) or hash_content(path)
    )
    for directory in ("store", "copy", "copy"):
        Store(directory)
    assert sorted(hashed_paths) == sorted(Path("copy").glob("*.npy"))


@pytest.mark.parametrize("name", ["embeddings.npy", "features.npy.bak", ".notes"])
def test_store_with_a_users_file_is_not_replaced(name):
    prepare_store("cup", "store")
    Path("store", name).write_text("mine")
    with pytest.raises(DataError, match=f"{name} is not part of a store"):
        prepare_store("mug", "store")
    assert Path("store", name).read_text() == "mine"


def test_users_files_with_the_names_of_a_store_are_not_replaced():
    Path("mine").mkdir()
    for name in ("manifest.json", "features.npy"):
        Path("mine", name).write_text("{}")
    with pytest.raises(DataError, match="will not be replaced"):
        prepare_store("cup", "mine")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_small_store_maps_no_file():
    store = prepare_store("cup", "store")
    assert str(store.folder) not in Path("/proc/self/maps").read_text()


def test_least_recently_used_store_is_evicted(nmn, monkeypatch):
    for age, answer in enumerate(["cup", "mug"]):
        os.utime(prepare_store(answer).folder, (age, age))
    prepare_store("cup")
    gc.collect()
    byte_count = json.loads(nmn("cache", "--json").out)["kinds"]["stores"]["bytes"]
    monkeypatch.setenv("NMN_CACHE_LIMIT", f"{byte_count * 1.2 / 1000:.1f} kB")
    prepare_store("pot")
    assert list_cached_answers() == ["cup", "pot"]


def test_store_in_use_is_neither_evicted_nor_cleared(monkeypatch):
    monkeypatch.setenv("NMN_CACHE_LIMIT", "0")
    store = Store(prepare_store("cup").folder)
    prepare_store("mug")
    assert list_cached_answers() == ["cup", "mug"]
    gc.collect()
    subprocess.run([sys.executable, "-m", "nmndsl", "cache", "--clear"], check=True)
    assert list_cached_answers() == ["cup"]
    assert store.batch([0]).questions == ["What?"]


def test_clear_deletes_only_entries(nmn):
    prepare_store("cup")
    key = "0" * 24
    own_paths = [f"photos/{key}/{'0' * 32}.safetensors", f"texts/{key}-v2.sqlite"]
    own_paths += [f"generator/{key}.npy", f"stores/.{key}.partial/new/text.npy"]
    user_paths = ["photos/trip/1.jpg", "texts/notes.txt", "stores/mine/a.npy", "notes.txt"]
    user_paths.append(prepare_store("mug").folder / "mine.npy")
    for path in own_paths + user_paths:
        Path("cache", path).parent.mkdir(parents=True, exist_ok=True)
        Path("cache", path).write_text("12345")
    gc.collect()
    assert "photos 1 5 B" in " ".join(nmn("cache").out.split())
    assert json.loads(nmn("cache", "texts", "--clear", "--json").out)["freed"] == 5
    assert nmn("cache", "--clear").code == 0
    assert list_cached_answers() == ["mug"]
    assert [path for path in own_paths + user_paths if Path("cache", path).exists()] == user_paths


def test_invalid_kind_or_limit_is_named(nmn, monkeypatch):
    assert "unknown kind `clear`" in nmn("cache", "clear").err
    monkeypatch.setenv("NMN_CACHE_LIMIT", "large")
    assert "NMN_CACHE_LIMIT is `large`" in nmn("cache").err


def test_changed_word_vectors_are_refused(tmp_path, file_size):
    recipe, vectors = write_recipe(tmp_path, 30), Path("words.vec")
    vectors.write_bytes(original := b"2 2\ncup 0.5 0.25\nzebra 1 2\n")
    overrides = ["model.encoder=words.vec", "epochs=1"]
    nmndsl.train(recipe, overrides)
    backend = nmndsl.open_world(model="run")
    rewrite_with_same_status(vectors, original.replace(b"0.5", b"0.7"))
    with pytest.raises(DataError, match=r"words\.vec: the file changed while it was in use"):
        backend.trace(PROGRAM)
    with pytest.raises(DataError, match=r"words\.vec has changed"):
        nmndsl.open_world(model="run")
    with pytest.raises(DataError, match="another `encoder_fingerprint`"):
        nmndsl.train(recipe, overrides, resume=True)
    vectors.write_bytes(original)
    assert nmndsl.run(PROGRAM, model="run").answer
