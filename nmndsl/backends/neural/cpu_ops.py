"""The operations of `tables.TableOps` on a CPU, through torch's embedding bags."""

import torch
from torch import Tensor
from torch.nn import functional as F

from nmndsl.backends.neural.torch_internals import score_bag_rows


def _index_regions(vectors: Tensor, image: Tensor) -> Tensor:
    region_count = vectors.shape[1]
    return torch.arange(region_count).add(image.unsqueeze(1), alpha=region_count)


def score_regions(vectors: Tensor, image: Tensor, query: Tensor) -> Tensor:
    rows = _index_regions(vectors, image)
    return score_bag_rows(vectors.flatten(0, 1), rows, query.to(vectors.dtype))


def pool_regions(vectors: Tensor, image: Tensor, weights: Tensor) -> Tensor:
    rows, weights = _index_regions(vectors, image), weights.to(vectors.dtype)
    return F.embedding_bag(rows, vectors.flatten(0, 1), mode="sum", per_sample_weights=weights)


def sum_outer_products(
    vectors: Tensor, image: Tensor, by_region: Tensor, by_width: Tensor, rectify: bool
) -> Tensor:
    image_count, region_count, _ = vectors.shape
    by_region, by_width = by_region.to(vectors.dtype), by_width.to(vectors.dtype)
    # One bag for each region of each image, holding the nodes that read that image.
    image, order = image.sort(stable=True)
    counts = image.new_zeros(image_count).index_add_(0, image, torch.ones_like(image))
    starts = counts.cumsum(0) - counts
    offsets = starts[:, None] * region_count + counts[:, None] * torch.arange(region_count)
    indices = offsets[image] + (torch.arange(len(image)) - starts[image]).unsqueeze(1)
    nodes, weights = indices.new_empty(indices.numel()), by_region.new_empty(indices.numel())
    nodes[indices] = order.unsqueeze(1)
    weights[indices] = by_region[order]
    total = F.embedding_bag(
        nodes, by_width, offsets.view(-1), mode="sum", per_sample_weights=weights
    ).view(vectors.shape)
    if rectify:
        torch.ops.aten.threshold_backward(total, vectors, 0, grad_input=total)
    return total
