"""A table of programs on a device, where batches are planned with static shapes."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nmndsl.backends.neural.inputs import to_device
from nmndsl.compiler.buckets import Bucket
from nmndsl.compiler.plan import Plan, compute_group_keys
from nmndsl.compiler.table import INPUTS, LEVEL, MODULE, TEXTS, ProgramTable

_ABSENT_KEY = 2**31 - 1


class _Slots(NamedTuple):
    """What a bucket fixes of each of its nodes."""

    key: Tensor
    offset: Tensor
    """The index within the group."""
    module: Tensor
    padding_cell: Tensor
    """The cell that it takes if it is padding: one past the end of some example's program."""
    number: Tensor


class DeviceTable:
    def __init__(self, table: ProgramTable, device: torch.device) -> None:
        self.table, self.device = table, device
        self._offsets, self._nodes = (
            to_device(table.offsets, device),
            to_device(table.nodes, device),
        )
        self._slots: dict[Bucket, _Slots] = {}

    def make_plan(self, rows: Tensor, bucket: Bucket) -> Plan:
        """What `pad_plan(make_plan(table, rows), bucket)` gives, as tensors. Row -1 is padding.

        The bucket must hold the batch. Nodes are laid out in a grid with a row for each example,
        the grid's cells are sorted by group, and each node of the bucket looks its cell up."""
        slots, stride = self._get_slots(bucket), bucket.capacity.program_length + 1
        first = self._offsets[rows]
        lengths = self._offsets[rows + 1] - first  # Negative for row -1.
        steps = torch.arange(stride, device=self.device)
        source = (first.unsqueeze(1) + steps).clamp(max=len(self._nodes) - 1).flatten()
        grid = self._nodes.index_select(0, source)
        is_present = (steps < lengths.unsqueeze(1)).flatten()
        keys = torch.where(is_present, compute_group_keys(self.table, grid), _ABSENT_KEY)
        keys, order = keys.sort(stable=True)

        position = (torch.searchsorted(keys, slots.key) + slots.offset).clamp(max=len(keys) - 1)
        valid = keys[position] == slots.key
        cell = torch.where(valid, order[position], slots.padding_cell)
        numbers = torch.full_like(order, len(bucket) - 1).scatter_(0, cell, slots.number)
        nodes, is_valid = grid.index_select(0, cell), valid.unsqueeze(1)
        starts = torch.arange(0, len(keys), stride, device=self.device)
        return Plan(
            self.table,
            bucket.groups,
            example=cell // stride,
            inputs=numbers[cell.unsqueeze(1) - nodes[:, INPUTS:] * is_valid] * is_valid,
            module=slots.module,
            texts=torch.where(valid, nodes[:, TEXTS].long(), len(self.table.texts) - 1),
            source=source[cell],
            valid=valid,
            roots=numbers[starts + (lengths - 1).clamp(min=0)],
            node_numbers=numbers,
            example_starts=starts,
        )

    def _get_slots(self, bucket: Bucket) -> _Slots:
        if bucket not in self._slots:
            nodes, offsets = np.zeros((len(bucket), INPUTS), np.int32), np.arange(len(bucket))
            for group in bucket.groups:
                nodes[group.nodes, LEVEL] = group.level
                nodes[group.nodes, MODULE] = self.table.modules.index(group.module)
                offsets[group.nodes] -= group.nodes.start
            numbers, stride = np.arange(len(bucket)), bucket.capacity.program_length + 1
            columns = (
                compute_group_keys(self.table, nodes),
                offsets,
                nodes[:, MODULE].astype(np.int64),
                numbers % bucket.capacity.examples * stride + stride - 1,
                numbers,
            )
            self._slots[bucket] = _Slots(*(to_device(column, self.device) for column in columns))
        return self._slots[bucket]
