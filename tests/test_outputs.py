"""Outputs replace only earlier output of their own kind, atomically."""

import gzip
import json
import resource
import sys
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest
import torch

import nmndsl
from nmndsl.data.questions import write_questions
from nmndsl.data.scenes import read_scenes, write_scenes
from nmndsl.errors import UsageError
from nmndsl.outputs import Output, open_output
from nmndsl.storage.checkpoints import load_checkpoint, read_tensors, save_checkpoint

PROGRAM = "queryName(relateObj[on](select[laptop]))"
RELEASE = Path(__file__).parent / "released/0.1.0"
FITTED = Path(nmndsl.__file__).parent / "backends/zeroshot/fitted"
COMMANDS = {
    "trace.html": ["run", PROGRAM, "--trace"],
    "graph.svg": ["graph", PROGRAM, "-o"],
    "graph.dot": ["graph", PROGRAM, "-o"],
    "graph.txt": ["graph", PROGRAM, "-o"],
    "predictions.json": ["eval", "questions.json", "--predictions"],
    "failures.jsonl": ["eval", "questions.json", "--failures"],
    "report.html": ["eval", "questions.json", "--report"],
}
ANSWERS = [{"questionId": str(index), "prediction": "cup"} for index in range(3)]
FOREIGN_CONTENTS = [
    "x",
    "1  buy milk\n2  call home\n",
    "1  buy  milk\n",
    "1  apples  red\n2  pears   green\n",
    '<!DOCTYPE html>\n<html lang="en"><head></head><body>mine</body></html>\n',
    '<svg xmlns="http://www.w3.org/2000/svg"></svg>\n',
    "digraph program {\n  a -> b;\n}\n",
    json.dumps(ANSWERS),
    json.dumps(ANSWERS, indent=0),
    "[\n" + ",\n".join(map(json.dumps, ANSWERS)) + "\n]\n",
    json.dumps({"id": "1", "question": "What?", "prediction": "cup"}) + "\n",
]


class Description(msgspec.Struct):
    name: str


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = [{"question": '"What"?', "program": PROGRAM, "answer": "bed"}] * 2
    Path("questions.json").write_text(json.dumps(records))


@contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", COMMANDS)
def test_command_replaces_its_own_output_and_compresses_gz(nmn, name):
    Path(name).touch()
    for path in (name, name, f"{name}.gz", f"{name}.gz"):
        assert nmn(*COMMANDS[name], path).code == 0
    assert gzip.decompress(Path(f"{name}.gz").read_bytes()) == Path(name).read_bytes() != b""


@pytest.mark.parametrize("name", COMMANDS)
def test_command_refuses_foreign_files(nmn, name):
    for text in FOREIGN_CONTENTS:
        for path, content in [(name, text.encode()), (f"{name}.gz", gzip.compress(text.encode()))]:
            Path(path).write_bytes(content)
            outcome = nmn(*COMMANDS[name], path)
            assert (outcome.code, Path(path).read_bytes()) == (2, content)
            assert f"{path} exists" in outcome.err


def test_output_of_another_kind_is_refused(nmn):
    nmn(*COMMANDS["predictions.json"], "output")
    assert nmn(*COMMANDS["trace.html"], "output").code == 2


@pytest.mark.parametrize(
    "graph",
    [
        "1  count[cup]  digit\n",
        "1  zero     digit\n2  next(1)  digit\n",
        "1  zero       digit\n2  one        digit\n3  add(1, 2)  digit\n",
    ],
)
def test_text_graph_with_an_added_type_is_recognized(graph):
    Path("graph.txt").write_text(graph)
    assert Output.GRAPH.matches_file(Path("graph.txt"))


def test_import_is_not_replaced_through_a_link(nmn):
    Path("definitions.txt").write_text("let cup = select[cup]\n")
    Path("main.nmn").write_text('import "definitions.txt"\nqueryName(cup)\n')
    Path("graph.svg").symlink_to("definitions.txt")
    assert nmn("graph", "main.nmn", "-o", "graph.svg").code == 2
    assert Path("definitions.txt").read_text() == "let cup = select[cup]\n"


def test_own_output_is_not_replaced_while_it_is_an_input(nmn):
    nmn(*COMMANDS["failures.jsonl"], "failures.jsonl")
    Path("link.jsonl").hardlink_to("failures.jsonl")
    assert "also an input" in nmn("eval", "failures.jsonl", "--failures", "link.jsonl").err
    failures = Path("failures.jsonl").read_text()
    assert "also an input" in nmn("eval", "-", "--failures", ".stdin", stdin=failures).err


@pytest.mark.parametrize(
    "write",
    [
        lambda path: nmndsl.run(PROGRAM).save(path),
        lambda path: nmndsl.evaluate("questions.json", nmndsl.open_world(), predictions=path),
        lambda path: write_questions(path, nmndsl.read_questions("questions.json")),
        lambda path: write_scenes(nmndsl.open_world().scenes, path),
    ],
)
def test_python_writers_replace_only_their_own_output(write):
    write("own")
    write("own")
    Path("foreign").write_text(json.dumps({"1": {"question": "What?"}}))
    with pytest.raises(UsageError, match="foreign exists"):
        write("foreign")


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        (RELEASE / "questions.json", Output.QUESTIONS),
        (RELEASE / "scenes.json", Output.SCENES),
        (RELEASE / "generator/model.json", Output.DESCRIPTION),
        (RELEASE / "generator/model.safetensors", Output.TENSORS),
        (FITTED / "priors.json", Output.PRIORS),
        (FITTED / "calibration.json", Output.CALIBRATION),
        (FITTED / "words.safetensors", Output.TEXT_VECTORS),
    ],
)
def test_signature_matches_saved_files_and_not_another_librarys(path, kind):
    assert kind.matches_file(path)
    assert not any(map(kind.matches_file, (RELEASE / "encoder").iterdir()))


def test_compressed_scenes_are_read_back():
    scenes = nmndsl.open_world().scenes
    write_scenes(scenes, "scenes.json.gz")
    assert list(read_scenes("scenes.json.gz")) == list(scenes)


def test_file_created_during_a_write_is_kept():
    with pytest.raises(UsageError), open_output("page.html", Output.PAGE):
        Path("page.html").write_text("mine")
    assert Path("page.html").read_text() == "mine"


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
def test_checkpoint_does_not_replace_another_librarys_model(name):
    Path("model").mkdir()
    Path("model", name).write_text("{}")
    with pytest.raises(UsageError, match=name):
        save_checkpoint("model", "test", Description("new"), {"weight": torch.ones(1)})
    assert [path.read_text() for path in Path("model").iterdir()] == ["{}"]


@pytest.mark.parametrize(
    ("failing_name", "name_length", "weight_count"),
    [("model.json", 10_000, 1), ("model.safetensors", 1, 10_000)],
)
def test_failed_write_keeps_the_previous_checkpoint(failing_name, name_length, weight_count):
    save_checkpoint("model", "test", Description("old"), {"weight": torch.ones(1)})
    weights = {"weight": torch.zeros(weight_count)}
    with pytest.raises(OSError, match=failing_name), limit_file_size(4096):
        save_checkpoint("model", "test", Description("n" * name_length), weights)
    description, weights = load_checkpoint("model", "test", Description)
    assert (description.name, weights["weight"].tolist()) == ("old", [1])
    assert len(list(Path("model").iterdir())) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_full_disk_is_one_line_that_names_the_output(nmn):
    outcome = nmn("eval", "questions.json", "--predictions", "/dev/full", "--report", "report.html")
    assert outcome == (1, "", "error: /dev/full: No space left on device\n")
    assert not Path("report.html").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_loaded_tensors_do_not_map_their_file(tmp_path):
    save_checkpoint("model", "test", Description("old"), {"weight": torch.ones(5)})
    tensors, _ = read_tensors(tmp_path / "model/model.safetensors")
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert tensors["weight"].sum() == 5


def test_a_failures_file_with_an_added_question_is_kept(nmn):
    nmn(*COMMANDS["failures.jsonl"], "failures.jsonl")
    path = Path("failures.jsonl")
    path.write_text(content := path.read_text() + '{"question": "Is the cup red?"}\n')
    assert "will not be overwritten" in nmn(*COMMANDS["failures.jsonl"], path).err
    assert path.read_text() == content
