import json
import os
import subprocess
import sys
import time

import pytest
import torch
from attrs import evolve
from safetensors.torch import load_file
from torch.testing import assert_close

from nmndsl import read_questions
from nmndsl.backends.neural.presets import build_kernels
from nmndsl.data.scene_features import SceneFeatures
from nmndsl.data.scenes import read_scenes
from nmndsl.training import loop, state
from nmndsl.training.examples import hold_out, open_examples
from nmndsl.training.executor import ExecutorTask, describe
from nmndsl.training.loop import StepContext
from nmndsl.training.prepare import prepare
from nmndsl.training.recipe import Recipe
from nmndsl.training.settings import convert_settings, read_settings
from tests.training.support import write_recipe

LEVELS = ["curriculum.strategy=levels", "curriculum.size=60", "curriculum.weighting=loss"]


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    return write_recipe(tmp_path_factory.mktemp("recipe"))


def make_arguments(recipe, directory, *overrides):
    settings = [f"folder={directory}", *overrides]
    return ["train", str(recipe), "--json", *(arg for s in settings for arg in ("--set", s))]


def read_weights(directory):
    return load_file(directory / "state.safetensors")


def test_a_run_leaves_a_model_that_run_and_eval_can_use(nmn, recipe, tmp_path):
    directory, scenes = tmp_path / "run", recipe.with_name("scenes.json")
    outcome = nmn(*make_arguments(recipe, directory))
    summary, history = json.loads(outcome.out), json.loads((directory / "history.json").read_text())
    assert "steps with a target" in outcome.err
    assert summary["accuracy"] == max(epoch["metrics"]["accuracy"] for epoch in history)
    assert summary["examples_shown"] == 2 * summary["distinct_examples"] < 2 * 150
    assert history[1]["losses"]["select"] < history[0]["losses"]["select"]
    assert (directory / "losses.png").read_bytes().startswith(b"\x89PNG")

    world = ["--model", directory, "--scenes", scenes, "--json"]
    scored = json.loads(nmn("eval", recipe.with_name("questions.json"), *world).out)
    assert scored["faults"]["training_image"]["count"] == summary["distinct_examples"]
    assert scored["questions"] == 150 and 0 < scored["accuracy"] < 1
    ran = json.loads(
        nmn("run", "chooseAttr[red|blue](select[cup])", "--image-id", "1-0", *world).out
    )
    assert ran["answer"] in ("red", "blue") and len(ran["steps"]) == 2

    before = (directory / "model.safetensors").read_bytes()
    assert "never overwritten" in nmn(*make_arguments(recipe, directory)).err
    changed = nmn(*make_arguments(recipe, directory, "training.seed=1"), "--resume")
    assert changed.code == 1 and "`training.seed`" in changed.err
    assert (directory / "model.safetensors").read_bytes() == before


def test_the_best_checkpoint_is_kept_and_not_the_last(nmn, recipe, tmp_path, monkeypatch):
    scores, seen = iter([0.2, 0.9, 0.5]), []

    def compute_metrics(task):
        seen.append(task.model.network.keys.weight.clone())
        return {"accuracy": next(scores)}

    monkeypatch.setattr("nmndsl.training.executor.ExecutorTask.compute_metrics", compute_metrics)
    assert json.loads(nmn(*make_arguments(recipe, tmp_path / "run", "epochs=3")).out)["epoch"] == 2
    assert torch.equal(
        load_file(tmp_path / "run/model.safetensors")["network.keys.weight"], seen[1]
    )


@pytest.mark.parametrize(
    ("override", "words"),
    [
        (
            "training.learning_rat=1",
            "unknown setting `training.learning_rat`: did you mean `learning_rate`?",
        ),
        ("batch_size=1", "did you mean `training.batch_size`?"),
        ("guidance.matching=firm", "expected 'soft' or 'hard'"),
        ("training.batch_size=0", "`training.batch_size`: Expected `int` >= 1"),
        ("data.features=absent", "`data.features`: there is no absent"),
        ("curriculum.repeat=2", "has no effect"),
        ("validation.questions=a", "not both"),
        ("guidance.threshold=0.01", "`floor` is above `threshold`"),
        ("model.encoder=absent.vec", "`model.encoder`"),
        ("training.trackers=['tensorbord']", "`training.trackers`"),
        ("task=generatr", "did you mean `generator`?"),
    ],
)
def test_invalid_settings_are_named_before_any_work(nmn, recipe, tmp_path, override, words):
    outcome = nmn(*make_arguments(recipe, tmp_path / "run", override))
    assert outcome.code == 1
    assert words in outcome.err and "run.toml" in outcome.err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("module", ["select", "verifyPos", "filterNot", "common"])
def test_a_nan_loss_stops_the_run_and_names_the_module(nmn, recipe, tmp_path, monkeypatch, module):
    def build_nan_kernels(*arguments):
        kernels = build_kernels(*arguments)
        kernels[module].register_forward_hook(lambda *call: call[-1] * float("nan"))
        return kernels

    monkeypatch.setattr("nmndsl.backends.neural.modules.build_kernels", build_nan_kernels)
    outcome = nmn(*make_arguments(recipe, tmp_path / "run"))
    assert outcome.code == 1
    assert f"NaN at `{module}`, in step" in outcome.err
    assert not (tmp_path / "run/model.safetensors").exists()


def test_a_stop_at_any_write_resumes_to_the_same_bits(nmn, recipe, tmp_path, monkeypatch):
    overrides = ["training.save_every=1", *LEVELS]
    monkeypatch.setattr("nmndsl.training.curves.plot_losses", lambda *_: None)
    whole = nmn(*make_arguments(recipe, tmp_path / "whole", *overrides))
    for stop in range(1, 5):
        directory, saves = tmp_path / str(stop), iter(range(1, 100))

        def save(*arguments, stop=stop, saves=saves, real=state.save_state):
            if next(saves) == stop:
                raise KeyboardInterrupt
            real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(loop.state, "save_state", save)
            assert nmn(*make_arguments(recipe, directory, *overrides)).code == 130
        resumed = nmn(*make_arguments(recipe, directory, *overrides), "--resume")
        assert resumed.out.replace(str(directory), "") == whole.out.replace(f"{tmp_path}/whole", "")
        assert_close(read_weights(directory), read_weights(tmp_path / "whole"), rtol=0, atol=0)
        for name in ("model.safetensors", "history.json"):
            assert (directory / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_a_killed_process_resumes_to_the_same_bits(nmn, recipe, tmp_path):
    overrides, directory = ["training.save_every=1", "epochs=6"], tmp_path / "killed"
    command = [sys.executable, "-m", "nmndsl", *make_arguments(recipe, directory, *overrides)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (directory / "state.safetensors").exists():
            time.sleep(0.01)
        process.kill()
    assert not (directory / "losses.png").exists()
    nmn(*make_arguments(recipe, directory, *overrides), "--resume")
    nmn(*make_arguments(recipe, tmp_path / "whole", *overrides))
    assert_close(read_weights(directory), read_weights(tmp_path / "whole"), rtol=0, atol=0)


def test_two_processes_make_the_update_of_one(nmn, recipe, tmp_path):
    # With two examples on each rank, most modules occur on one rank only, and in the last batch
    # one rank has no example at all.
    overrides = ["curriculum.strategy=random", "curriculum.size=13", "training.batch_size=4"]
    overrides += ["training.optimizer=sgd", "training.schedule=constant"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    launch += ["--local-addr=127.0.0.1", "-m", "nmndsl"]
    two = subprocess.run(
        [*launch, *make_arguments(recipe, tmp_path / "two", *overrides), "--device", "cpu"],
        capture_output=True,
        text=True,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"},
    )
    assert two.returncode == 0, two.stderr
    assert len(two.stdout.splitlines()) == 1
    nmn(*make_arguments(recipe, tmp_path / "one", *overrides))
    assert_close(read_weights(tmp_path / "two"), read_weights(tmp_path / "one"))


def test_settings_pasted_from_a_page_read_like_clean_ones(tmp_path):
    clean = 'folder = "a\u00a0\u201cb"\n[training]\nseed = 3\noptimizer = "sgd"\n'
    pasted = '\ufeffFolder\u00a0= "a\u00a0\u201cb"\r\n[Training]\r\n\tseed = "3"\r\n'
    found = []
    for text in (clean, pasted + "optimizer = \u201csgd\u201d  # it's\r\n"):
        (tmp_path / "run.toml").write_bytes(text.encode())
        found.append(convert_settings(read_settings(tmp_path / "run.toml"), Recipe))
    assert found[0] == found[1]
    assert (found[0].folder, found[0].training.seed) == ("a\u00a0\u201cb", 3)


def test_a_store_keeps_its_settings_and_its_left_out_questions(nmn, recipe, tmp_path):
    scenes = read_scenes(recipe.with_name("scenes.json"))
    sound = list(read_questions(recipe.with_name("questions.json")))
    faulty = [evolve(question, program=None) for question in sound]
    store = prepare(sound + faulty, SceneFeatures(scenes, 0.3), scenes, tmp_path / "store")
    _, held = hold_out(store, 0.5)
    assert held.missing == len(held.rows) > 0
    assert describe(store).noise == 0.3
    (store.folder / ".DS_Store").touch()
    outcome = nmn(*make_arguments(recipe, tmp_path / "run", f"data.questions={store.folder}"))
    assert "made with noise = 0.3, not 0.1" in outcome.err


def test_forcing_follows_the_recipe_and_ends_when_it_has_decayed(recipe):
    def compute_losses(epoch, *overrides):
        settings = convert_settings(read_settings(recipe, overrides), Recipe)
        task = ExecutorTask(settings, *open_examples(settings))
        return task.compute_losses(
            task.load_batch(range(100)).assemble(), StepContext(epoch, 0)
        ).sums

    free = compute_losses(0, "guidance.teacher_forcing=false")
    assert not torch.equal(compute_losses(0), free)
    assert torch.equal(compute_losses(2), free)
