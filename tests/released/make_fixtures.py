"""Saves one of each stored format with the installed release, and records its outputs.

Run it in an empty directory, with the release installed, and commit that directory under the
release's version. `test_released.py` opens every such directory."""

import json
import shutil
import string
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from transformers import BertConfig, BertModel, BertTokenizer

import nmndsl
from nmndsl.data.questions import write_questions
from nmndsl.data.scene_features import SceneFeatures
from nmndsl.data.scenes import write_scenes
from nmndsl.generator.checkpoint import save_generator
from nmndsl.synthesis import generate_scenes, synthesize
from nmndsl.training import state
from nmndsl.training.prepare import prepare

EXECUTOR_RECIPE = """\
epochs = 3
holdout = 0.2

[data]
questions = "questions.json"
scenes = "scenes.json"
noise = 0.1

[model]
width = 8

[guidance]
teacher_forcing = true
decay = 0.25

[training]
batch_size = 40
learning_rate = 0.01
save_every = 1
"""
GENERATOR_RECIPE = """\
task = "generator"
epochs = 30

[data]
questions = "questions.json"

[model]
encoder = "encoder"
encoder_layers = 1
width = 16
context_layers = 1
decoder_layers = 1
dropout = 0.0

[training]
batch_size = 64
learning_rate = 0.01
"""


def save_encoder(questions):
    words = {word for question in questions for word in question.text.lower().rstrip("?").split()}
    letters = [mark + letter for letter in string.ascii_lowercase for mark in ("", "##")]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted({*words, *letters})]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    BertTokenizer(vocab=vocabulary).save_pretrained("encoder")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = BertConfig(
        vocab_size=len(tokens), num_hidden_layers=1, max_position_embeddings=128, **sizes
    )
    BertModel(config).save_pretrained("encoder")


def train_until_save(recipe, directory, save_count):
    """Interrupt a run after it has saved its state `save_count` times."""
    save_state, counter = state.save_state, iter(range(1, save_count + 1))

    def save_and_interrupt(*arguments):
        save_state(*arguments)
        if next(counter) == save_count:
            raise KeyboardInterrupt

    with patch.object(state, "save_state", save_and_interrupt), suppress(KeyboardInterrupt):
        nmndsl.train(recipe, [f"folder={directory}"])


def keep_checkpoint(run_directory, directory):
    Path(directory).mkdir()
    for name in ("model.json", "model.safetensors"):
        shutil.copy(Path(run_directory, name), directory)


def record_model_outputs(directory, questions):
    backend = nmndsl.open_world(model=directory, scenes="scenes.json", device="cpu")
    by_module = {step.module.name: question for question in questions for step in question.program}
    traces = {q.id: backend.trace(q.program, q.image_id) for q in by_module.values()}
    return {
        "answers": backend.answer(questions),
        "values": {question_id: trace.values for question_id, trace in traces.items()},
    }


def record_batch(store, matching):
    """Per example, as the order of a plan's nodes is not part of the format."""
    batch = store.batch(range(len(store)), matching)
    order = np.argsort(batch.plan.source)
    return {
        "questions": batch.questions,
        "answers": [store.answer_names[index] for index in batch.answers],
        "feature_sums": batch.features[batch.image].sum((1, 2)).tolist(),
        "known": batch.targets.known[order].tolist(),
        "truth": batch.targets.truth[order].tolist(),
        "attention": (
            batch.targets.attention[order] @ np.arange(1, batch.mask.shape[1] + 1)
        ).tolist(),
    }


def main():
    scenes = generate_scenes(10, seed=1)
    write_scenes(scenes, "scenes.json")
    write_questions("questions.json", synthesize(scenes, 150, seed=1))
    questions = list(nmndsl.read_questions("questions.json"))
    Path("executor.toml").write_text(EXECUTOR_RECIPE)
    Path("generator.toml").write_text(GENERATOR_RECIPE)
    save_encoder(questions)

    expected = {}
    for preset in ("default", "thesis"):
        nmndsl.train("executor.toml", [f"folder=complete/{preset}", f"model.preset={preset}"])
        keep_checkpoint(f"complete/{preset}", preset)
        expected[preset] = record_model_outputs(preset, questions)
    train_until_save("executor.toml", "stopped_run", save_count=4)
    expected["run"] = json.loads(Path("complete/default/history.json").read_text())

    nmndsl.train("generator.toml", ["folder=complete/generator"])
    generator = nmndsl.load_generator("complete/generator")
    generator.encoder.name = "encoder"  # Training records an absolute path.
    save_generator(generator, "generator")
    train_until_save("generator.toml", "stopped_generator_run", save_count=29)
    for path in Path("stopped_generator_run").glob("model.*"):
        path.unlink()  # These record an absolute path, and a resumed run does not read them.
    expected["generator_run"] = json.loads(Path("complete/generator/history.json").read_text())[-1]
    annotated = nmndsl.load_generator("generator").annotate(questions)
    expected["generator"] = [each.program and str(each.program) for each in annotated]

    store = prepare(questions, SceneFeatures(scenes, 0.1), scenes, "store")
    expected["store"] = {matching: record_batch(store, matching) for matching in ("soft", "hard")}
    Path("expected.json").write_text(json.dumps(expected))
    shutil.rmtree("complete")
    for lock in Path().rglob(".*lock"):
        lock.unlink()


if __name__ == "__main__":
    main()
