"""The operations of `tables.TableOps` on a CUDA device, as Triton kernels that sum in fp32."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_WIDTH_BLOCK = 256
_REGION_BLOCK = 16


@triton.jit
def _score_kernel(
    vectors: tl.tensor,
    image: tl.tensor,
    query: tl.tensor,
    scores: tl.tensor,
    region_count: tl.tensor,
    width: tl.constexpr,
    region_block: tl.constexpr,
    width_block: tl.constexpr,
) -> None:
    node = tl.program_id(0).to(tl.int64)
    regions = tl.program_id(1) * region_block + tl.arange(0, region_block)
    rows = vectors + (tl.load(image + node) * region_count + regions[:, None]) * width
    total = tl.zeros((region_block, width_block), tl.float32)
    for start in tl.static_range(0, width, width_block):
        columns = start + tl.arange(0, width_block)[None, :]
        block = tl.load(rows + columns, (regions[:, None] < region_count) & (columns < width), 0.0)
        factor = tl.load(query + node * width + columns, columns < width, 0.0)
        total += block.to(tl.float32) * factor.to(tl.float32)
    tl.store(scores + node * region_count + regions, tl.sum(total, 1), regions < region_count)


@triton.jit
def _pool_kernel(
    vectors: tl.tensor,
    image: tl.tensor,
    weights: tl.tensor,
    pooled: tl.tensor,
    region_count: tl.tensor,
    width: tl.constexpr,
    region_block: tl.constexpr,
    width_block: tl.constexpr,
) -> None:
    node = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * width_block + tl.arange(0, width_block)
    first = vectors + tl.load(image + node) * region_count * width + columns[None, :]
    total = tl.zeros((region_block, width_block), tl.float32)
    for start in range(0, region_count, region_block):
        regions = start + tl.arange(0, region_block)[:, None]
        in_bounds = (regions < region_count) & (columns[None, :] < width)
        block = tl.load(first + regions * width, in_bounds, 0.0)
        factor = tl.load(weights + node * region_count + regions, regions < region_count, 0.0)
        total += block.to(tl.float32) * factor.to(tl.float32)
    tl.store(pooled + node * width + columns, tl.sum(total, 0), columns < width)


@triton.jit
def _outer_product_kernel(
    bounds: tl.tensor,
    order: tl.tensor,
    by_region: tl.tensor,
    by_width: tl.tensor,
    rectified: tl.tensor,
    sums: tl.tensor,
    region_count: tl.tensor,
    width: tl.constexpr,
    region_block: tl.constexpr,
    width_block: tl.constexpr,
) -> None:
    image = tl.program_id(0).to(tl.int64)
    regions = tl.program_id(1) * region_block + tl.arange(0, region_block)[:, None]
    columns = tl.program_id(2) * width_block + tl.arange(0, width_block)[None, :]
    total = tl.zeros((region_block, width_block), tl.float32)
    for index in range(tl.load(bounds + image), tl.load(bounds + image + 1)):
        node = tl.load(order + index)
        left = tl.load(by_region + node * region_count + regions, regions < region_count, 0.0)
        right = tl.load(by_width + node * width + columns, columns < width, 0.0)
        total += left.to(tl.float32) * right.to(tl.float32)
    in_bounds = (regions < region_count) & (columns < width)
    offsets = (image * region_count + regions) * width + columns
    if rectified is not None:
        total = tl.where(tl.load(rectified + offsets, in_bounds, 0.0) > 0, total, 0.0)
    tl.store(sums + offsets, total, in_bounds)


def _launch_kernel(kernel: Any, grid: tuple[int, ...], vectors: Tensor, *tensors: Any) -> None:
    with torch.cuda.device_of(vectors):
        kernel[grid](
            *tensors, *vectors.shape[1:], _REGION_BLOCK, _WIDTH_BLOCK, enable_fp_fusion=True
        )


def _count_blocks(vectors: Tensor) -> tuple[int, int]:
    _, region_count, width = vectors.shape
    return triton.cdiv(region_count, _REGION_BLOCK), triton.cdiv(width, _WIDTH_BLOCK)


@torch.library.custom_op("nmndsl::score_regions", mutates_args=())
def score_regions(vectors: Tensor, image: Tensor, query: Tensor) -> Tensor:
    scores = vectors.new_empty(len(image), vectors.shape[1], dtype=torch.float32)
    grid = len(image), _count_blocks(vectors)[0]
    _launch_kernel(_score_kernel, grid, vectors, vectors, image, query, scores)
    return scores


@torch.library.custom_op("nmndsl::pool_regions", mutates_args=())
def pool_regions(vectors: Tensor, image: Tensor, weights: Tensor) -> Tensor:
    pooled = vectors.new_empty(len(image), vectors.shape[2])
    grid = len(image), _count_blocks(vectors)[1]
    _launch_kernel(_pool_kernel, grid, vectors, vectors, image, weights, pooled)
    return pooled


@torch.library.custom_op("nmndsl::sum_outer_products", mutates_args=())
def sum_outer_products(
    vectors: Tensor, image: Tensor, by_region: Tensor, by_width: Tensor, rectify: bool
) -> Tensor:
    image, order = image.int().sort(stable=True)
    boundaries = torch.arange(len(vectors) + 1, dtype=torch.int32, device=image.device)
    bounds, sums = torch.searchsorted(image, boundaries, out_int32=True), torch.empty_like(vectors)
    grid = len(vectors), *_count_blocks(vectors)
    operands = bounds, order, by_region, by_width, vectors if rectify else None
    _launch_kernel(_outer_product_kernel, grid, vectors, *operands, sums)
    return sums
