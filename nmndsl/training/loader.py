"""A store's batches in the form that a model's execution takes."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from nmndsl.backends.base import Execution
from nmndsl.backends.neural.inputs import to_device
from nmndsl.backends.neural.model import NeuralModel
from nmndsl.backends.neural.resident import ResidentExamples, ResidentRegions
from nmndsl.backends.neural.static import (
    BatchPadder,
    DeviceBatch,
    StepInput,
    wrap_exact_batch,
)
from nmndsl.compiler.plan import Indices
from nmndsl.data.batch import Targets
from nmndsl.data.stored_features import StoredFeatures
from nmndsl.training.store import Matching, Store, decode_targets

log = logging.getLogger(__name__)

_MAX_MEMORY_FRACTION = 0.5
"""Of the device's free memory, which one array may take."""
_CHUNK_BYTES = 1 << 26


class StoreLoader:
    """With static shapes, the programs, the labels and, if they fit, the features are resident.

    An encoder that reads each question needs the batch on the host, where it is then padded."""

    def __init__(
        self,
        model: NeuralModel,
        store: Store,
        execution: Execution,
        feature_dtype: torch.dtype = torch.float32,
    ) -> None:
        self.model, self.store = model, store
        self.device = device = model.network.device
        self._padder = BatchPadder(model, execution)
        self._resident: ResidentExamples | None = None
        self._targets: dict[Matching, tuple[Tensor, Tensor]] = {}
        nodes = store.programs.nodes
        label_bytes = nodes.nbytes + 2 * len(nodes) * store.features.max_region_count
        is_static = execution != "exact" and not model.encoder.reads_question
        if is_static and has_memory_for(label_bytes, device):
            regions = _upload_regions(store.features, device, feature_dtype, label_bytes)
            self._resident = ResidentExamples(
                model, store.programs, store.image, regions, execution
            )
            self._answers = to_device(store.answer.astype(np.int64), device)

    def load_batch(self, rows: Indices, matching: Matching | None, batch_size: int) -> StepInput:
        """Fewer than `batch_size` rows are padded. Several threads can call this at once."""
        if self._resident is None:
            return self._padder.pad_batch(self.store.batch(rows, matching), batch_size)
        batch = self._resident.load_batch(rows, batch_size)
        if batch is None:
            return wrap_exact_batch(self.model, self.store.batch(rows, matching))
        return batch._replace(assemble=partial(self._assemble_batch, batch.assemble, matching))

    def _assemble_batch(
        self, assemble: Callable[..., DeviceBatch], matching: Matching | None, *tensors: Tensor
    ) -> DeviceBatch:
        batch = assemble(*tensors)
        targets = matching and self._gather_targets(batch.plan.source, matching)
        return batch._replace(answers=self._answers[batch.rows], targets=targets)

    def _gather_targets(self, nodes: Tensor, matching: Matching) -> Targets:
        if matching not in self._targets:
            self._targets[matching] = self._upload_targets(matching)
        counts, kinds = (column.index_select(0, nodes) for column in self._targets[matching])
        return decode_targets(counts.float(), kinds.float(), matching)

    def _upload_targets(self, matching: Matching) -> tuple[Tensor, Tensor]:
        node_count, region_count = (
            len(self.store.programs.nodes),
            self.store.features.max_region_count,
        )
        counts = torch.empty(node_count, region_count, dtype=torch.uint8, device=self.device)
        chunk_size = max(1, _CHUNK_BYTES // (4 * region_count))
        for start in range(0, node_count, chunk_size):
            nodes = np.arange(start, min(start + chunk_size, node_count))
            chunk = self.store.count_target_objects(nodes, region_count, matching)
            counts[start : start + chunk_size] = torch.from_numpy(chunk.clip(max=255))
        return counts, to_device(self.store.supervision, self.device)


def has_memory_for(byte_count: int, device: torch.device) -> bool:
    if device.type != "cuda":
        return True
    return bool(byte_count <= _MAX_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0])


def _upload_regions(
    source: StoredFeatures, device: torch.device, dtype: torch.dtype, reserved_bytes: int
) -> ResidentRegions:
    boxes = to_device(np.pad(source.boxes, ((0, 1), (0, 0))), device)
    regions = partial(
        ResidentRegions, to_device(source.starts, device), source.max_region_count, boxes
    )
    byte_count = len(boxes) * source.width * dtype.itemsize
    if not has_memory_for(reserved_bytes + byte_count, device):
        log.info(
            "%.1f GB of features do not fit on %s, and are prefetched", byte_count / 1e9, device
        )
        return regions(partial(_read_features, source, device))
    features = torch.zeros(len(boxes), source.width, dtype=dtype, device=device)
    chunk_size = max(1, _CHUNK_BYTES // (4 * source.max_region_count * source.width))
    for start in range(0, len(source), chunk_size):
        images = np.arange(start, min(start + chunk_size, len(source)))
        chunk, _, mask = source.gather_regions(images)
        first, last = source.starts[start], source.starts[images[-1] + 1]
        features[first:last] = to_device(chunk, device)[to_device(mask, device)]
    return regions(features)


def _read_features(source: StoredFeatures, device: torch.device, images: Indices) -> Tensor:
    is_cuda = device.type == "cuda"
    # A loader thread starts on device 0, where pinning would create a context.
    with torch.cuda.device(device if is_cuda else -1):
        features = torch.empty(
            len(images), source.max_region_count, source.width, pin_memory=is_cuda
        )
    source.read_features(images, features.numpy())
    return features
