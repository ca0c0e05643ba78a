"""Spreading a step's operations over CUDA streams, so that its graph has parallel branches.

A step is hundreds of small operations, most of which do not depend on each other. On one stream
the graph would be a chain, whose time is the sum of their latencies."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from nmndsl.backends.neural.torch_internals import TorchDispatchMode, get_mutated_arguments


class _Launch(NamedTuple):
    stream: torch.cuda.Stream
    event: torch.cuda.Event
    number: int


class DataflowStreams(TorchDispatchMode):
    """Orders two operations only if one of them writes a storage that the other uses.

    Every storage is kept until the exit, where the streams join the current one, so that the
    allocator never hands out memory that another stream is still using."""

    def __init__(self, streams: Sequence[torch.cuda.Stream]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._streams = streams
        self._tails: dict[torch.cuda.Stream, int] = dict.fromkeys(streams, -1)
        self._writers: dict[int, _Launch] = {}
        self._readers: dict[int, list[_Launch]] = defaultdict(list)
        self._storages: dict[int, torch.UntypedStorage] = {}
        self._launch_count = 0

    def __enter__(self) -> Self:
        for stream in self._streams:
            stream.wait_stream(torch.cuda.current_stream())
        super().__enter__()  # type: ignore[no-untyped-call]
        return self

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)  # type: ignore[no-untyped-call]
        for stream in self._streams:
            torch.cuda.current_stream().wait_stream(stream)
        self._storages.clear()

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if operation.is_view:
            return operation(*args, **kwargs)
        read = set(self._find_storages([*args, *kwargs.values()]))
        written = set(self._find_storages(get_mutated_arguments(operation, args, kwargs)))
        dependencies = [self._writers[address] for address in read if address in self._writers]
        dependencies += [reader for address in written for reader in self._readers.pop(address, ())]

        stream = self._select_stream(dependencies)
        for dependency in dependencies:
            if dependency.stream != stream:
                stream.wait_event(dependency.event)
        with torch.cuda.stream(stream):
            output = operation(*args, **kwargs)
        launch = _Launch(stream, stream.record_event(), self._launch_count)
        self._tails[stream] = self._launch_count
        self._launch_count += 1
        for address in read - written:
            self._readers[address].append(launch)
        for address in written | (set(self._find_storages(output)) - read):
            self._writers[address] = launch
        return output

    def _select_stream(self, dependencies: list[_Launch]) -> torch.cuda.Stream:
        """One whose last operation is a dependency anyway, or else the least recently used."""
        for dependency in sorted(dependencies, key=lambda launch: -launch.number):
            if self._tails[dependency.stream] == dependency.number:
                return dependency.stream
        return min(self._streams, key=self._tails.__getitem__)

    def _find_storages(self, value: Any) -> Iterator[int]:
        if isinstance(value, Tensor) and value.device == self._streams[0].device and value.numel():
            storage = value.untyped_storage()
            self._storages[storage.data_ptr()] = storage
            yield storage.data_ptr()
        elif isinstance(value, list | tuple):
            for element in value:
                yield from self._find_storages(element)
