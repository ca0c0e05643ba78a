"""A type and its modules, added from outside the package, from the checker to training."""

from math import log

import numpy as np
import pytest
import torch
from attrs import evolve
from hypothesis import find
from torch import nn

from nmndsl import MODULES, Hook, NmnError, ProgramError, ValueType, parse, register_type, signature
from nmndsl.backends.exact import ExactBackend
from nmndsl.backends.neural.backend import NeuralBackend
from nmndsl.backends.neural.model import NeuralModel
from nmndsl.compiler.dag import lower
from nmndsl.data.question import Question
from nmndsl.data.scene_features import SceneFeatures
from nmndsl.data.scenes import bundled_scenes
from nmndsl.lang import types
from nmndsl.report.text import trace_json
from nmndsl.testing.programs import programs
from nmndsl.training.examples import Examples
from nmndsl.training.executor import ExecutorTask, describe
from nmndsl.training.guidance import TeacherForcing, compute_module_losses
from nmndsl.training.loop import StepContext, Trainer
from nmndsl.training.prepare import prepare
from nmndsl.training.recipe import Guidance, Model, Recipe
from nmndsl.training.settings import Training

QUANTITY = ValueType("quantity", "labels", labels=tuple(map(str, range(16))), loss_weight=0.5)
EXACT_KERNELS = {
    "size": lambda world, objects: len(objects),
    "fewer": lambda world, first, second: first < second,
}
LAPTOPS, ON_DESK = "size(select[laptop])", "size(relateSub[on](select[desk]))"
TEXTS = [
    f"answerLogic(fewer({LAPTOPS}, {ON_DESK}))",
    f"answerLogic(fewer({ON_DESK}, {LAPTOPS}))",
    f"answerLogic(and(exist(select[desk]), fewer(size(select[dog]), {LAPTOPS})))",
]
ANSWERS = ["yes", "no", "yes"]


class Size(nn.Module):
    capturable = True

    def __init__(self):
        super().__init__()
        self.sharpness = nn.Parameter(torch.tensor(0.1))

    def forward(self, call, attention):
        distance = attention.sum(1, keepdim=True) - torch.arange(len(QUANTITY.labels))
        return (-self.sharpness * distance.square()).softmax(1)


class Fewer(nn.Module):
    capturable = True

    def forward(self, call, first, second):
        return ((first.cumsum(1) - first) * second).sum(1)


def make_kernels():
    return {"size": Size(), "fewer": Fewer()}


@pytest.fixture
def modules():
    register_type(QUANTITY)
    yield [
        signature("module size(att) -> quantity"),
        signature("module fewer(quantity, quantity) -> bool"),
    ]
    del types._TYPES[QUANTITY.name]


@pytest.fixture
def questions(modules):
    [image_id] = bundled_scenes()
    return [
        evolve(Question(str(index), "", image_id, parse(text, modules=modules)), answer=answer)
        for index, (text, answer) in enumerate(zip(TEXTS, ANSWERS, strict=True))
    ]


@pytest.fixture
def store(questions, tmp_path):
    scenes = bundled_scenes()
    directory = tmp_path / "store"
    return prepare(questions, SceneFeatures(scenes), scenes, directory, kernels=EXACT_KERNELS)


def test_the_checker_and_the_compiler_read_the_row(modules):
    program = parse(TEXTS[0], modules=modules)
    assert parse(program.to_steps(), modules=modules) == program
    assert [node.level for node in lower(program).nodes] == [0, 2048, 0, 1, 2048, 4096, 8192]
    with pytest.raises(ProgramError, match="expected bool, found quantity"):
        parse(f"answerLogic({LAPTOPS})", modules=modules)
    with pytest.raises(ProgramError, match=r"`size\(select\[a\]\)` is never used"):
        parse("[select(a), size, select(b), queryName]", modules=modules)


def test_the_strategy_draws_the_type(modules):
    strategy = programs("quantity", modules=[*modules, *MODULES.values()])
    assert [step.module.name for step in find(strategy, bool)] == ["select", "size"]


def test_exact_answers_and_traces(questions, tmp_path):
    backend = ExactBackend(kernels=EXACT_KERNELS)
    assert backend.answer(questions) == ANSWERS
    trace = backend.trace(questions[0].program)
    assert str(trace).splitlines()[1].split() == ["2", "size(1)", "1"]
    assert trace_json(trace)["steps"][1]["value"] == {"1": 1.0}
    trace.save(tmp_path / "trace.html")
    page = (tmp_path / "trace.html").read_text()
    assert f".type-quantity{{--strong:{QUANTITY.colours.strong}" in page
    assert page.count('class="type-quantity') == 2
    assert QUANTITY.colours.tint in trace.program._repr_svg_()


def test_a_checkpoint_needs_its_kernels_and_traces_a_distribution(questions, store, tmp_path):
    NeuralModel(describe(store), make_kernels()).save(tmp_path / "model")
    with pytest.raises(NmnError, match="the module `size`"):
        NeuralModel.load(tmp_path / "model")
    model = NeuralModel.load(tmp_path / "model", make_kernels())
    backend = NeuralBackend(model, SceneFeatures(bundled_scenes()))
    traces = [backend.trace(question.program) for question in questions]
    assert backend.answer(questions) == [trace.answer for trace in traces]
    assert tuple(traces[0].values[1]) == QUANTITY.labels
    assert sum(traces[0].values[1].values()) == pytest.approx(1)


def test_exact_values_are_the_targets_of_forcing_and_of_the_loss(questions, store):
    inputs = {}

    class RecordInputs(Hook):
        def before(self, plan, group, values):
            inputs[group.module.name] = values
            return values

    batch = store.batch([0])
    model = NeuralModel(describe(store), make_kernels())
    values = model(batch, [TeacherForcing(batch.targets, 1, 0), RecordInputs()])
    [exact] = ExactBackend(kernels=EXACT_KERNELS).step_values(questions[:1])
    counts = [exact[1], exact[4]]
    assert torch.equal(torch.cat(inputs["fewer"]), torch.eye(16)[counts])

    losses = compute_module_losses(values, batch.answers, batch.targets)
    term = [module.name for module in store.programs.modules].index("size")
    predicted = values.stack_rows("quantity")[-2:].tolist()
    expected = -sum(log(row[count]) for row, count in zip(predicted, counts, strict=True))
    assert (losses.sums[term].item(), losses.counts[term]) == (pytest.approx(expected), 2)
    assert store.coverage["size"].soft == store.coverage["size"].steps == 6


def test_a_training_step_is_the_same_with_exact_and_static_shapes(store):
    weights = {}
    for execution in ("exact", "static"):
        training = Training(batch_size=4, optimizer="sgd", learning_rate=0.01)
        model, guidance = Model(width=8, execution=execution), Guidance(teacher_forcing=True)
        recipe = Recipe(model=model, guidance=guidance, training=training)
        task = ExecutorTask(recipe, Examples.of(store), kernels=make_kernels())
        Trainer(task, training, device="cpu").run_step(
            task.load_batch(np.arange(3)), StepContext(10, 0)
        )
        assert task.weights["size"] == QUANTITY.loss_weight
        assert task.model.network.kernels["size"].sharpness.item() != pytest.approx(0.1)
        weights[execution] = task.model.state_dict()
    torch.testing.assert_close(weights["static"], weights["exact"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "att"}, "already registered"),
        ({"name": "Two words"}, "lower-case letters"),
        ({"storage": "answers"}, "`storage` is 'answers'"),
        ({"level": 8192}, "`level` is 8192, expected 0 to 4096"),
        ({"loss_weight": -1}, "`loss_weight` is -1"),
        ({"labels": ()}, "0 items, expected 1 to 253"),
        ({"labels": ("a", "a")}, "distinct strings"),
        ({"storage": "probability"}, "16 items, expected none"),
    ],
)
def test_an_invalid_row_is_rejected(changes, message):
    with pytest.raises(NmnError, match=message):
        register_type(evolve(QUANTITY, **changes))


def test_an_unregistered_type_is_an_error():
    with pytest.raises(ProgramError, match="unknown type `quantity`"):
        signature("module size(att) -> quantity")
    with pytest.raises(NmnError, match="type `quantity` is not registered"):
        lower(evolve(MODULES["select"], output="quantity")("cup"))
