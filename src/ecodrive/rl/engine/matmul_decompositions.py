"""Faster forms of the matrix products in a compiled update.

Thin products become loops, which fuse with neighbouring operations. For the rest it depends on the processor: at
these sizes the BLAS library is at the limit of AVX2, but leaves much of AVX-512 unused.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten

# A product with a dimension up to this size gains nothing from blocking.
MAX_UNROLLED_DIM = 4
# Narrower products read features or produce actions and Q-values, which need float32 precision.
MIN_BF16_DIM = 32
# From this many multiplications the BLAS library is faster than generated loops.
MIN_BLAS_MULTIPLICATIONS = 4_000_000
# Numbers of accumulators that fit in the AVX-512 registers, best first.
ACCUMULATOR_COUNTS = (8, 9, 10, 7, 6)


def get_matmul_decompositions(allow_bfloat16: bool) -> dict[Any, Any]:
    """Return the tracer's decomposition table for this processor."""
    capabilities = torch.cpu.get_capabilities()
    decompose = partial(
        decompose_matmul,
        use_register_blocking=bool(capabilities.get("avx512_f")),
        use_bfloat16=allow_bfloat16 and bool(capabilities.get("avx512_bf16")),
    )
    return {aten.mm.default: decompose, aten.bmm.default: decompose, aten.addmm.default: _decompose_addmm}


def decompose_matmul(left: Tensor, right: Tensor, *, use_register_blocking: bool, use_bfloat16: bool) -> Any:
    """Return ``left @ right`` in a faster form, or NotImplemented to keep the library's product."""
    row_count, inner_size = left.shape[-2:]
    column_count = right.shape[-1]
    smallest_dim = min(row_count, inner_size, column_count)
    if left.dtype != torch.float32:
        return NotImplemented
    if smallest_dim <= MAX_UNROLLED_DIM:
        return _multiply_and_sum(left, right)
    if left.numel() * column_count >= MIN_BLAS_MULTIPLICATIONS:
        if use_bfloat16 and smallest_dim >= MIN_BF16_DIM:
            return (left.bfloat16() @ right.bfloat16()).float()
        return NotImplemented
    block_count = next((count for count in ACCUMULATOR_COUNTS if row_count % count == 0), None)
    if block_count is None or not use_register_blocking:
        return NotImplemented
    # The compiler fuses the blocks' loops into one, in which each load from the right operand serves all blocks.
    left = _materialize(left, torch.empty_like(left).stride())
    right = _materialize(right, right.contiguous().stride())
    return torch.cat([_multiply_and_sum(block, right) for block in left.chunk(block_count, -2)], -2)


def _decompose_addmm(bias: Tensor, left: Tensor, right: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return beta * bias + alpha * (left @ right)


def _multiply_and_sum(left: Tensor, right: Tensor) -> Tensor:
    return (left[..., None] * right[..., None, :, :]).sum(-2)


def _materialize(values: Tensor, strides: tuple[int, ...]) -> Tensor:
    """Make the compiler store ``values`` instead of recomputing them at each use."""
    return torch.ops.prims.inductor_force_stride_order(values, strides)
