"""The Triton kernels against gathering: on a GPU, and anywhere in Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from nmndsl.backends.neural.tables import InPlaceTable, RegionTable

triton_ops = pytest.importorskip("nmndsl.backends.neural.triton_ops")


def assert_equals_gathering(device, dtype, region_count, width, rectify):
    torch.manual_seed(0)
    vectors = torch.randn(4, region_count, width, device=device).to(dtype).requires_grad_()
    query = torch.randn(6, width, device=device).to(dtype).requires_grad_()
    image, results = torch.tensor([3, 0, 3, 3, 1, 0], device=device), []
    for table, operand in [
        (InPlaceTable(vectors.clone(), rectify, triton_ops), query),
        (RegionTable(vectors.double(), rectify), query.double()),
    ]:
        pooled = table.pool(image, table.score(image, operand))
        results.append([pooled, *torch.autograd.grad(pooled.square().sum(), [vectors, query])])
    for actual, expected in zip(*results, strict=True):
        error = (actual - expected).double().norm() / expected.double().norm()
        assert error < (1e-5 if dtype == torch.float32 else 2e-2)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("sizes", [(1, 3, False), (36, 768, True), (100, 282, False)])
def test_the_kernels_equal_gathering_on_cuda(dtype, sizes):
    assert_equals_gathering("cuda", dtype, *sizes)


def test_the_kernels_equal_gathering_in_the_interpreter():
    # Triton reads the variable when it is imported.
    environment = {**os.environ, "TRITON_INTERPRET": "1"}
    command = [sys.executable, "-m", "tests.neural.test_triton_ops"]
    subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize(
    ("name", "pointers"),
    [
        ("_score_kernel", "*bf16 *i64 *fp32 *fp32"),
        ("_pool_kernel", "*bf16 *i64 *fp32 *bf16"),
        ("_outer_product_kernel", "*i32 *i64 *fp32 *fp32 *bf16 *bf16"),
    ],
)
def test_the_kernels_compile_for_a_gpu(name, pointers):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, compile

    kernel = getattr(triton_ops, name)
    constants = {"width": 768, "region_block": 16, "width_block": 256}
    types = [*pointers.split(), "i32", *["constexpr"] * len(constants)]
    source = ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)), constants)
    assert compile(source, GPUTarget("cuda", 90, 32), {"enable_fp_fusion": True}).asm["cubin"]


if __name__ == "__main__":
    assert_equals_gathering("cpu", torch.float32, 19, 282, rectify=True)
    assert_equals_gathering("cpu", torch.float32, 1, 3, rectify=False)
