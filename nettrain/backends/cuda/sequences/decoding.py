"""One step of one sequence: the routines of decoding.cuh."""

import math

from nettrain.backends.cuda.codegen.groups import power_of_two
from nettrain.backends.cuda.fusion.epilogue_calls import EpilogueCall
from nettrain.backends.cuda.ready import Ready, call, template
from nettrain.backends.cuda.tasks import THREADS, WARPS
from nettrain.plan.operations import MatMul
from nettrain.plan.sequences import AttendStep, is_one_step

HEADER = "decoding.cuh"
BLOCKS = 128  # About one for each multiprocessor. A constant, since it decides the order of sums.


def attend_step(operation: AttendStep) -> Ready:
    heads, size = operation.out.shape
    vector = 4 if size <= 128 else 8
    lanes = power_of_two(math.ceil(size / vector))
    function = template("attend_step", heads, operation.key_heads, size, operation.window, lanes, vector)
    shared_bytes = 4 * (WARPS * vector * lanes + THREADS)
    return call(
        function, heads, [operation.out], [operation.cache, operation.lengths], (HEADER,), shared_bytes
    )


def suits_vector_product(matmul: MatMul) -> bool:
    """Unlike cuBLASLt's, our kernel starts while the one before it ends, and takes any epilogue."""
    is_padded = matmul.b.life in ("state", "temporary")
    return is_one_step(matmul) and not matmul.transpose_b and is_padded and matmul.a.dtype == "float32"


def vector_product(matmul: MatMul) -> Ready:
    out, vectors = matmul.written.tensor, math.ceil(matmul.out.columns / 4)
    lanes = min(max(power_of_two(math.ceil(vectors / BLOCKS)), 2), 32)  # Two read a whole sector.
    function, blocks = (
        template("vector_product", matmul.depth, out.columns, lanes),
        math.ceil(vectors / lanes),
    )
    headers, shared_bytes = ("steps.cuh", HEADER), 4 * WARPS * 4 * lanes
    return Ready(
        out, EpilogueCall(function, blocks, (matmul.a, matmul.b), out, matmul.bias, 4, headers, shared_bytes)
    )
