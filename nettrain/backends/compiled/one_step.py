"""The product of one step of one sequence, as generating has them, for kernels/sequences/one_step.c."""

import math

from nettrain.backends.compiled.calls import Argument, KernelCall, add_parts
from nettrain.plan import Tensor
from nettrain.plan.operations import MatMul

UNIT_NUMBERS, MOST_UNITS = 1 << 17, 32  # Fewer numbers would make a unit's streams short.


def one_step_calls(matmul: MatMul) -> list[KernelCall]:
    """Sums follow the cut into units, so threads have no say in it."""
    out, b = matmul.written.tensor, matmul.b
    wanted = min(max(b.size // UNIT_NUMBERS, 2), MOST_UNITS) if b.size >= UNIT_NUMBERS else 1
    each = math.ceil(b.rows / (1 << wanted.bit_length() - 1))
    units = math.ceil(b.rows / each)
    arguments: list[Argument] = [matmul.a, b, matmul.bias or 0, b.rows, b.columns, each]
    if matmul.transpose_b or units == 1:
        kernel = "vector_dots" if matmul.transpose_b else "vector_product"
        return [KernelCall(kernel, units, [out, *arguments], "sequences")]
    parts = Tensor((units, b.columns))
    return [KernelCall("vector_product", units, [parts, *arguments], "sequences"), add_parts(out, parts)]
