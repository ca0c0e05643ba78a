"""Capacity buckets: the few sets of sizes to which batches are padded."""

from collections.abc import Iterable, Mapping
from math import ceil, sqrt
from threading import Lock
from typing import NamedTuple

import numpy as np
from attrs import frozen

from nmndsl.compiler.plan import Group, Indices, Plan
from nmndsl.lang.program import Signature

MAX_BUCKETS = 8
MAX_GROUPS = 128
"""Every batch runs each group of its bucket, so a deeper program runs with exact sizes."""

type GroupSizes = Mapping[tuple[int, Signature], float]
"""A number of nodes for each level and module."""


class BatchSizes(NamedTuple):
    """Every size that the shapes of a step's tensors depend on."""

    examples: int
    images: int
    regions: int
    program_length: int
    groups: GroupSizes

    def contains_sizes(self, other: BatchSizes) -> bool:
        return all(
            capacity >= size for capacity, size in zip(self[:4], other[:4], strict=True)
        ) and all(self.groups.get(key, 0) >= size for key, size in other.groups.items())


def get_group_sizes(groups: Iterable[Group]) -> GroupSizes:
    return {(group.level, group.module): group.size for group in groups}


@frozen(eq=False)
class Bucket:
    capacity: BatchSizes
    groups: tuple[Group, ...]

    def __len__(self) -> int:
        return int(self.groups[-1].nodes.stop)


class BucketSet:
    """Assigns a batch the first bucket that holds it, and adds one if there is none.

    A new bucket also holds the batches of its predecessor, or of `expected` for the first."""

    def __init__(self, expected: BatchSizes | None = None) -> None:
        self.buckets: list[Bucket] = []
        self._sizes = expected if expected and len(expected.groups) <= MAX_GROUPS else None
        self._lock = Lock()

    def select_bucket(self, sizes: BatchSizes) -> Bucket | None:
        """None if the batch is over MAX_GROUPS, or needs a bucket beyond MAX_BUCKETS."""
        with self._lock:
            for bucket in self.buckets:
                if bucket.capacity.contains_sizes(sizes):
                    return bucket
            merged = _merge_sizes(sizes, self._sizes or sizes)
            if len(self.buckets) == MAX_BUCKETS or len(merged.groups) > MAX_GROUPS:
                return None
            self._sizes = merged
            self.buckets.append(_make_bucket(merged))
            return self.buckets[-1]


def _merge_sizes(first: BatchSizes, second: BatchSizes) -> BatchSizes:
    examples, images, regions, length = map(max, first[:4], second[:4], strict=True)
    keys = first.groups.keys() | second.groups.keys()
    groups = {key: max(first.groups.get(key, 0), second.groups.get(key, 0)) for key in keys}
    return BatchSizes(examples, images, regions, length, groups)


def _add_headroom(count: float) -> int:
    """Five standard deviations of a Poisson count, rounded up to a multiple of 8."""
    return 8 * ceil((count + 5 * sqrt(count) + 1) / 8)


def _make_bucket(sizes: BatchSizes) -> Bucket:
    groups, start = [], 0
    for level, module in sorted(sizes.groups, key=lambda key: (key[0], key[1].name)):
        stop = start + _add_headroom(sizes.groups[level, module])
        groups.append(Group(module, slice(start, stop), level))
        start = stop
    images = min(sizes.examples, _add_headroom(sizes.images))
    return Bucket(sizes._replace(images=images, groups=get_group_sizes(groups)), tuple(groups))


def pad_plan(plan: Plan, bucket: Bucket) -> tuple[Plan, Indices]:
    """The plan with the bucket's groups, and for each of its nodes the original one, or 0."""
    starts = {(group.level, group.module): group.nodes.start for group in bucket.groups}
    shifts = [starts[group.level, group.module] - group.nodes.start for group in plan.groups]
    node_indices = np.arange(len(plan)) + np.repeat(shifts, [group.size for group in plan.groups])
    original, valid = np.zeros(len(bucket), np.int64), np.zeros(len(bucket), bool)
    original[node_indices], valid[node_indices] = np.arange(len(plan)), True
    example_count = bucket.capacity.examples
    padded = Plan(
        plan.table,
        bucket.groups,
        # Padding is spread over the examples, as the nodes of one image are summed in sequence.
        example=np.where(valid, plan.example[original], np.arange(len(bucket)) % len(plan.roots)),
        inputs=node_indices[plan.inputs[original]] * valid[:, None],
        module=plan.module[original],
        texts=plan.texts[original],
        source=plan.source[original],
        valid=valid,
        roots=np.resize(node_indices[plan.roots], example_count),
        node_numbers=np.resize(node_indices[plan.node_numbers], len(bucket)),
        example_starts=np.resize(plan.example_starts, example_count),
    )
    return padded, original
