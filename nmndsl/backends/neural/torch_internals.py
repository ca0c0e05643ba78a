"""Every use of a private torch API, so that an upgrade has one file to check."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

__all__ = ["TorchDispatchMode", "get_mutated_arguments", "score_bag_rows"]


def get_mutated_arguments(operation: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """Those that the operator's schema marks as written."""
    return [
        args[index] if index < len(args) else kwargs.get(parameter.name)
        for index, parameter in enumerate(operation._schema.arguments)
        if parameter.alias_info and parameter.alias_info.is_write
    ]


def score_bag_rows(table: Tensor, rows: Tensor, queries: Tensor) -> Tensor:
    """`(table[rows] * queries[:, None]).sum(2)`, without a copy of the rows.

    torch has this only as the gradient of an embedding bag's weights."""
    bag_count, bag_size = rows.shape
    bags = torch.arange(bag_count)
    scores: Tensor = torch.ops.aten._embedding_bag_per_sample_weights_backward(
        queries, table, rows.view(-1), bags * bag_size, bags.repeat_interleave(bag_size), 0
    )
    return scores.view_as(rows)
