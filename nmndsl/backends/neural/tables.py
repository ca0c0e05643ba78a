"""What kernels do with an image's regions: score them, pool them, or gather them."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from nmndsl.backends.neural import cpu_ops

log = logging.getLogger(__name__)


class RegionTable:
    """A vector for each region of each image: (images, regions, width).

    `rectify` applies a ReLU to `vectors`, in place."""

    def __init__(self, vectors: Tensor, rectify: bool = False) -> None:
        self.vectors = vectors.relu_() if rectify else vectors

    def score(self, image: Tensor, query: Tensor) -> Tensor:
        """(nodes, regions): each node's query times each region of its image."""
        return (self.gather_regions(image) @ query.unsqueeze(2)).squeeze(2)

    def pool(self, image: Tensor, weights: Tensor) -> Tensor:
        """(nodes, width): the weighted sum of the regions of each node's image."""
        return (weights.unsqueeze(1) @ self.gather_regions(image)).squeeze(1)

    def gather_regions(self, image: Tensor) -> Tensor:
        """(nodes, regions, width): the regions of each node's image."""
        return self.vectors.index_select(0, image)


class SingleImageTable(RegionTable):
    """The same where every node reads the one image."""

    def score(self, image: Tensor, query: Tensor) -> Tensor:
        return F.linear(query, self.vectors[0])

    def pool(self, image: Tensor, weights: Tensor) -> Tensor:
        return weights @ self.vectors[0]


class TableOps(Protocol):
    """One device's operations on a table, none of which copies an image's regions."""

    def score_regions(self, vectors: Tensor, image: Tensor, query: Tensor) -> Tensor: ...

    def pool_regions(self, vectors: Tensor, image: Tensor, weights: Tensor) -> Tensor: ...

    def sum_outer_products(
        self, vectors: Tensor, image: Tensor, by_region: Tensor, by_width: Tensor, rectify: bool
    ) -> Tensor:
        """Shaped like `vectors`: for each image, the sum over its nodes of their outer product.

        With `rectify`, it is zero wherever `vectors` is: the gradient passes through the ReLU."""


class InPlaceTable(RegionTable):
    """The same without a copy of an image's regions for each node, which would cost the most.

    Autograd would fill a whole table for the gradient of each use. Here a use only records its
    term, such as the two factors of an outer product, and one pass sums them all."""

    def __init__(self, vectors: Tensor, rectify: bool = False, ops: TableOps = cpu_ops) -> None:
        super().__init__(vectors.detach().contiguous(), rectify)
        self.ops, self.terms = ops, _GradientTerms(self.vectors, ops, rectify)
        self._handle = _sum_terms(vectors, self.terms) if vectors.requires_grad else None

    def score(self, image: Tensor, query: Tensor) -> Tensor:
        return self._contract_with_autograd(image, query, is_scoring=True)

    def pool(self, image: Tensor, weights: Tensor) -> Tensor:
        return self._contract_with_autograd(image, weights, is_scoring=False)

    def gather_regions(self, image: Tensor) -> Tensor:
        if self._handle is None:
            return super().gather_regions(image)
        return _gather_rows(self._handle, image, self.terms)

    def _contract_with_autograd(self, image: Tensor, operand: Tensor, is_scoring: bool) -> Tensor:
        if not torch.is_grad_enabled():
            return self.contract_operand(image, operand, is_scoring)
        return _read_table(self._handle, operand, image, self, is_scoring)

    def contract_operand(self, image: Tensor, operand: Tensor, is_scoring: bool) -> Tensor:
        operation = self.ops.score_regions if is_scoring else self.ops.pool_regions
        return operation(self.vectors, image, operand.contiguous())


def make_region_table(vectors: Tensor, rectify: bool = False) -> RegionTable:
    """The fastest table for the tensor's size and device."""
    if vectors.shape[0] == 1:
        return SingleImageTable(vectors, rectify)
    if (
        vectors.is_cuda
        and vectors.dtype != torch.float64
        and (ops := _load_triton_ops(vectors.device))
    ):
        return InPlaceTable(vectors, rectify, ops)
    return (InPlaceTable if vectors.is_cpu else RegionTable)(vectors, rectify)


@cache
def _load_triton_ops(device: torch.device) -> TableOps | None:
    """None where Triton cannot run: it needs Linux, a C compiler and a recent GPU."""
    try:
        from nmndsl.backends.neural import triton_ops

        vectors, image = torch.ones(1, 2, 2, device=device), torch.zeros(1, device=device).long()
        triton_ops.score_regions(vectors, image, vectors[:, 0])
    except Exception as error:
        log.info("regions are gathered for each node, as Triton cannot run here: %s", error)
        return None
    return triton_ops


class _GradientTerms:
    """What one backward pass has recorded of a table's gradient."""

    def __init__(self, vectors: Tensor, ops: TableOps, rectify: bool) -> None:
        self.vectors, self.ops, self.rectify = vectors, ops, rectify
        self._terms: list[tuple[Tensor, ...]] = []

    def add_term(self, image: Tensor, *tensors: Tensor) -> None:
        """Two factors, by region and by width, or the gradient of whole rows."""
        if not self._terms:  # A backward pass that stops short must leave none behind.
            torch.autograd.graph.queue_callback(self._terms.clear)
        self._terms.append((image, *tensors))

    def compute_sum(self) -> Tensor:
        if products := [term for term in self._terms if len(term) == 3]:
            image, by_region, by_width = map(torch.cat, zip(*products, strict=True))
            total = self.ops.sum_outer_products(
                self.vectors, image, by_region, by_width, self.rectify
            )
        else:
            total = torch.zeros_like(self.vectors)
        for image, rows in (term for term in self._terms if len(term) == 2):
            total.index_add_(0, image, rows * (self.vectors[image] > 0) if self.rectify else rows)
        return total


class _ReadTable(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, _: Tensor | None, operand: Tensor, image: Tensor, table: Any, is_scoring: bool
    ) -> Tensor:
        ctx.table, ctx.is_scoring = table, is_scoring
        ctx.save_for_backward(operand, image)
        output: Tensor = table.contract_operand(image, operand, is_scoring)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (operand, image), table = ctx.saved_tensors, ctx.table
        if ctx.needs_input_grad[0]:
            factors = (gradient, operand) if ctx.is_scoring else (operand, gradient)
            table.terms.add_term(image, *factors)
        if not ctx.needs_input_grad[1]:
            return (None,) * 5
        return None, table.contract_operand(image, gradient, not ctx.is_scoring), None, None, None


class _GatherRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, _: Tensor, image: Tensor, terms: _GradientTerms) -> Tensor:
        ctx.image, ctx.terms = image, terms
        return terms.vectors.index_select(0, image)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, ...]:
        ctx.terms.add_term(ctx.image, gradient)
        return None, None, None


class _SumTerms(torch.autograd.Function):
    """Gives a scalar that every read depends on, so that its backward runs after theirs."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, terms: _GradientTerms) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.terms = terms
        return vectors.new_empty(())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, _: None) -> tuple[Tensor, None]:
        return ctx.terms.compute_sum(), None


_read_table: Callable[..., Tensor] = _ReadTable.apply
_gather_rows: Callable[..., Tensor] = _GatherRows.apply
_sum_terms: Callable[..., Tensor] = _SumTerms.apply
