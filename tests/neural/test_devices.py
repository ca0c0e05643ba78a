from collections import Counter

import pytest
import torch
from torch.testing import assert_close

from nmndsl.backends.neural.layers import RegionLayer
from nmndsl.backends.neural.tables import InPlaceTable, RegionTable
from nmndsl.backends.neural.torch_internals import TorchDispatchMode
from tests.neural.support import (
    EVERY_MODULE,
    compute_gradients,
    make_modules,
    make_regions,
    run_programs,
)

PRESETS = ["default", "thesis"]


class Watch(TorchDispatchMode):
    """Counts operations, and notes those that mix devices."""

    def __init__(self):
        super().__init__()
        self.calls, self.mixed = Counter(), []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.calls[str(operation)] += 1
        tensors = list_tensors([args, list((kwargs or {}).values())])
        if len({each.device for each in tensors if each.dim()}) > 1:
            self.mixed.append(str(operation))
        return operation(*args, **kwargs or {})


def list_tensors(value):
    if isinstance(value, list | tuple):
        return [tensor for element in value for tensor in list_tensors(element)]
    return [value] if torch.is_tensor(value) else []


def compute_loss(values):
    return values.answers.square().sum() + values.stack_rows("att").square().sum()


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_operations_do_not_grow_with_the_batch(preset, device):
    modules, counts = make_modules(preset).to(device), []
    for copies in (2, 40):
        regions = make_regions(copies * len(EVERY_MODULE))
        with Watch() as watch:
            compute_gradients(
                modules, compute_loss(run_programs(modules, EVERY_MODULE * copies, regions))
            )
        counts.append(watch.calls)
        # On the meta device, reading any value back to the host would have raised.
        assert watch.mixed == []
    assert counts[0] == counts[1]


@pytest.mark.parametrize("preset", PRESETS)
def test_kernels_compile_whole_and_serve_new_batches(preset):
    def record_graph(graph, example_inputs):
        compiled_graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    compiled_graphs = []
    eager, compiled = make_modules(preset), make_modules(preset)
    compiled.compile_kernels(backend=record_graph)
    graphs = []
    for copies in (9, 11, 14):
        batch = EVERY_MODULE * copies
        actual, expected = run_programs(compiled, batch), run_programs(eager, batch)
        assert_close(actual.answers, expected.answers)
        assert_close(
            compute_gradients(compiled, compute_loss(actual)),
            compute_gradients(eager, compute_loss(expected)),
        )
        graphs.append(len(compiled_graphs))
    assert graphs[0] > 10
    assert graphs[1] == graphs[2]


def test_a_partial_backward_pass_leaves_nothing_behind():
    found = []
    for kind in (RegionTable, InPlaceTable):
        torch.manual_seed(0)
        vectors = torch.randn(3, 4, 5, requires_grad=True)
        query = torch.randn(4, 5, requires_grad=True)
        table, image = kind(vectors.clone(), rectify=True), torch.tensor([2, 0, 2, 2])
        loss = table.pool(image, table.score(image, query)).square().sum()
        loss = loss + (table.gather_regions(image) * query[:, None]).square().sum()
        torch.autograd.grad(loss, query, retain_graph=True)
        found.append(torch.autograd.grad(loss, [vectors, query]))
    assert_close(*found)


def test_the_projection_is_the_same_through_onednn(monkeypatch):
    layer, regions, found = RegionLayer(7, 4).double(), make_regions(3).features, []
    torch.nn.init.normal_(layer.bias)
    for capability in ("AVX2", "AVX512"):
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda name=capability: name)
        output = layer(regions)
        found.append([output, *compute_gradients(layer, output.square().sum())])
    assert_close(*found)


@pytest.mark.parametrize("preset", PRESETS)
def test_bf16_keeps_probabilities_in_fp32(preset):
    modules = make_modules(preset).float()
    with torch.autocast("cpu", torch.bfloat16):
        values = run_programs(modules, EVERY_MODULE)
    assert values.answers.dtype == values.stack_rows("att").dtype == torch.float32
    assert_close(values.answers, run_programs(modules, EVERY_MODULE).answers, atol=0.08, rtol=0)
    assert all(each.isfinite().all() for each in compute_gradients(modules, compute_loss(values)))


@pytest.mark.cuda
@pytest.mark.parametrize("preset", PRESETS)
def test_cuda_equals_the_cpu(preset):
    found = []
    for device in ("cpu", "cuda"):
        modules = make_modules(preset).to(device)
        values = run_programs(modules, EVERY_MODULE * 3)
        found.append([values.answers, *compute_gradients(modules, compute_loss(values))])
    assert_close(*found, check_device=False)
