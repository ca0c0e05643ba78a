"""The order that `DataflowStreams` imposes, checked on the CPU with simulated streams."""

from contextlib import contextmanager

import pytest
import torch
from torch.testing import assert_close

from nmndsl.backends.neural.dataflow import DataflowStreams
from nmndsl.backends.neural.torch_internals import TorchDispatchMode
from tests.neural.support import EVERY_MODULE, compute_gradients, make_modules, run_programs


class SimulatedStream:
    """Each operation takes one unit of time, and an event is the time at which it was recorded."""

    device = torch.device("cpu")

    def __init__(self):
        self.time = 0

    def wait_event(self, event):
        self.time = max(self.time, event)

    def wait_stream(self, stream):
        self.wait_event(stream.time)

    def record_event(self):
        self.time += 1
        return self.time


class LaunchLog(TorchDispatchMode):
    """Records each operation that runs on a stream, with its start time."""

    def __init__(self):
        super().__init__()
        self.stream, self.launches = None, []

    @contextmanager
    def use_stream(self, stream):
        self.stream = stream
        yield
        self.stream = None

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        output = operation(*args, **kwargs or {})
        is_alias = any(name in str(operation) for name in ("unsafe", "lift_fresh"))
        if self.stream and not is_alias:
            self.launches.append((self.stream.time, operation, args, kwargs or {}, output))
        return output


def list_new_tensors(operation, output):
    outputs = output if isinstance(output, tuple | list) else [output]
    return [] if operation._schema.is_mutable else [e for e in outputs if torch.is_tensor(e)]


@pytest.mark.parametrize("preset", ["default", "thesis"])
def test_the_earliest_allowed_order_gives_the_same_gradients(preset, monkeypatch):
    log, main_stream, modules = LaunchLog(), SimulatedStream(), make_modules(preset)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: main_stream)
    monkeypatch.setattr(torch.cuda, "stream", log.use_stream)
    with log, DataflowStreams([SimulatedStream() for _ in range(12)]):
        actual = compute_gradients(
            modules, run_programs(modules, EVERY_MODULE).answers.square().sum()
        )
    expected = [each.clone() for each in actual]
    launches = [each for each in log.launches if "generator" not in each[3]]
    assert main_stream.time < len(launches) / 2

    with torch.no_grad():
        for _, operation, _, _, output in launches:
            for tensor in list_new_tensors(operation, output):
                tensor.zero_()
        assert not any(each.any() for each in actual)
        launches.reverse()  # Operations with equal start times run last first.
        for _, operation, args, kwargs, output in sorted(launches, key=lambda each: each[0]):
            results = list_new_tensors(operation, operation(*args, **kwargs))
            for tensor, result in zip(list_new_tensors(operation, output), results, strict=True):
                tensor.copy_(result)
    assert_close(actual, tuple(expected))
