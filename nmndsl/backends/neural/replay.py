"""Capturing a step as a CUDA graph, and replaying it."""

import gc
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from nmndsl.backends.neural.dataflow import DataflowStreams
from nmndsl.backends.neural.inputs import to_device

type Step = Callable[..., Sequence[Tensor]]

_STREAM_COUNT = 16
"""More streams shorten the longest chain, and each takes a cuBLAS workspace."""


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Sequence[Tensor]


class GraphCache:
    """Runs steps on a device. On CUDA, it captures a key's second step and replays it from then on.

    Steps with equal keys must perform the same tensor operations, on inputs of the same shapes."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.graphs: dict[Hashable, _Graph] = {}
        self._warm_keys: set[Hashable] = set()
        self._streams: list[torch.cuda.Stream] = []

    def run_step(self, key: Hashable | None, step: Step, inputs: Sequence[Tensor]) -> list[Tensor]:
        """`step(*inputs)`, without waiting for the device. A key of None is never captured."""
        # The backward pass of an input would leave the graph.
        if key is None or self.device.type != "cuda" or any(item.requires_grad for item in inputs):
            return list(step(*(to_device(tensor, self.device) for tensor in inputs)))
        with torch.cuda.device(self.device), _leave_inference_mode():
            if key not in self.graphs:
                buffers = [to_device(tensor, self.device).clone() for tensor in inputs]
                if key not in self._warm_keys:
                    # Triton kernels, constants and optimizer state are created outside the graph.
                    self._warm_keys.add(key)
                    return list(step(*buffers))
                self.graphs[key] = self._capture_graph(step, buffers)
            graph, buffers, outputs = self.graphs[key]
            for buffer, tensor in zip(buffers, inputs, strict=True):
                buffer.copy_(to_device(tensor, self.device))
            graph.replay()
            return [output.clone() for output in outputs]

    def _capture_graph(self, step: Step, inputs: list[Tensor]) -> _Graph:
        self._streams = self._streams or [torch.cuda.Stream() for _ in range(_STREAM_COUNT + 1)]
        main_stream, *streams = self._streams
        # Graphs run one at a time and their outputs are copied, so they can share their memory.
        pool = next((captured.graph.pool() for captured in self.graphs.values()), None)
        graph = torch.cuda.CUDAGraph()
        gc.collect()  # Freeing an unreachable graph during the capture would invalidate it.
        torch.clear_autocast_cache()  # The graph must cast the weights itself.
        # Loader threads go on allocating pinned memory during the capture.
        with (
            torch.cuda.graph(graph, pool, main_stream, capture_error_mode="thread_local"),
            DataflowStreams(streams),
        ):
            outputs = step(*inputs)
        torch.clear_autocast_cache()
        return _Graph(graph, inputs, outputs)


@contextmanager
def _leave_inference_mode() -> Iterator[None]:
    """In it, operations that may copy look like views to `DataflowStreams`."""
    is_grad_enabled = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(is_grad_enabled):
        yield
