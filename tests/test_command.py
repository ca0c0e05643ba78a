"""The command as a process: signals, pipes, and outputs that must not overwrite other files."""

import json
import signal
import subprocess
import sys
from importlib.metadata import version

import numpy as np
from PIL import Image

from nmndsl import read_questions
from nmndsl.data.batch import make_batch
from nmndsl.data.features import open_features
from nmndsl.data.photos import Photos
from nmndsl.training.prepare import prepare

NMN = [sys.executable, "-m", "nmndsl"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def start_conversion(tmp_path):
    """A command that has begun to print, and has far more to print than a pipe holds."""
    (tmp_path / "many.jsonl").write_text('{"question": "Is there a cup?"}\n' * 50_000)
    process = subprocess.Popen([*NMN, "convert", tmp_path / "many.jsonl"], **PIPES)
    assert b"cup" in process.stdout.readline()
    return process


def test_a_closed_pipe_exits_without_output(tmp_path):
    with start_conversion(tmp_path) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 1


def test_ctrl_c_exits_without_output(tmp_path):
    # A shell's background job inherits "ignore", which Python would keep.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with start_conversion(tmp_path) as process:
        signal.signal(signal.SIGINT, previous_handler)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1].strip() == b""
    assert process.returncode == 130


def test_writing_to_standard_output_appends_to_a_redirected_file(tmp_path):
    log = tmp_path / "log.txt"
    log.write_text("keep\n")
    with log.open("a") as stream:
        subprocess.run([*NMN, "run", "exist(select[cup])", "--trace", "/dev/stdout"], stdout=stream)
    assert log.read_text().startswith("keep\n")
    assert "<svg" in log.read_text() and "value: true" in log.read_text()


def test_outputs_do_not_overwrite_photos_or_shards(nmn, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.tiff")
    (tmp_path / "0.json").write_text(json.dumps([{"program": "queryName(select[cup])"}]))
    assert nmn("run", "select[a]", "--images", tmp_path, "--trace", tmp_path / "a.tiff").code == 2
    assert "shard" in nmn("eval", tmp_path, "--failures", tmp_path / "wrong.jsonl").err


def test_an_exported_copy_is_preferred_to_a_heic_file(tmp_path):
    for name in ("IMG_1.HEIC", "IMG_1.jpg"):
        (tmp_path / name).touch()
    assert Photos(tmp_path)["IMG_1"].suffix == ".jpg"


def test_training_and_evaluation_see_the_same_boxes(gqa):
    questions, features = (
        list(read_questions(gqa / "val_questions.json"))[:5],
        open_features(gqa / "objects"),
    )
    trained, scored = prepare(questions, features).batch(range(5)), make_batch(questions, features)
    assert np.array_equal(trained.boxes[trained.image], scored.boxes[scored.image])
    assert 0.5 < scored.boxes.max() <= 1


def test_version_option_prints_the_installed_version(nmn):
    assert nmn("--version") == (0, f"nmn {version('nmndsl')}\n", "")


def test_training_reports_no_leaked_native_objects(nmn, tmp_path):
    nmn("synth", tmp_path / "data", "--count", 20)
    (tmp_path / "train.toml").write_text(
        'folder = "run"\nepochs = 1\n[model]\nwidth = 8\n'
        '[data]\nquestions = "data/questions.json"\nscenes = "data/scenes.json"\n'
    )
    result = subprocess.run([*NMN, "train", "train.toml"], cwd=tmp_path, text=True, **PIPES)
    assert result.returncode == 0, result.stderr
    assert "leaked" not in result.stderr
