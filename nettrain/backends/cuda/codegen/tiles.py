"""One of our own products as device code, a tile of the result to a block."""

import math
from collections.abc import Callable, Container
from dataclasses import replace

from nettrain.backends.cuda.card import Card
from nettrain.backends.cuda.codegen.groups import epilogue_lines
from nettrain.backends.cuda.codegen.printer import STORED_AS, indented
from nettrain.backends.cuda.codegen.statements import Frame
from nettrain.backends.cuda.fusion.own_products import OwnProduct
from nettrain.backends.cuda.layout import numpy_type, round_up, shared_pitch
from nettrain.backends.cuda.tasks import THREADS, Routine
from nettrain.plan import Tensor
from nettrain.plan.operations import MatMul

TILES = ((32, 32), (32, 64), (64, 64))  # height and width
SHALLOW = 256  # Up to this depth, adding up the results of more than two warps costs more than it saves.
MOST_OPERAND_BYTES = 96 << 10
RESERVED_BYTES = 1 << 10  # of shared memory, which CUDA keeps for each block


def tile_routine(
    product: OwnProduct,
    needed: Callable[[Tensor], bool],
    card: Card,
    most_blocks: float,
    private: Container[Tensor] = (),
) -> Routine:
    """Returns a product's routine, with the smallest tiles that number at most `most_blocks`, or else the
    largest.

    `private` tensors stay in the block's shared memory from one step of a persistent kernel to the next.
    """
    matmul, frame = product.matmul, Frame(stored=needed)
    rows, columns = matmul.out.rows, matmul.out.columns
    tiles = [(min(height, _side(rows)), min(width, _side(columns))) for height, width in TILES]
    counts = {tile: math.ceil(rows / tile[0]) * math.ceil(columns / tile[1]) for tile in tiles}
    height, width = next((tile for tile in tiles if counts[tile] <= most_blocks), tiles[-1])
    chunk = _chunk(matmul, height, width, card)
    splits = 2 if matmul.depth <= SHALLOW else THREADS // 32 // (height // 32 * width // 32)

    resident = 0
    for group in product.groups:
        for tensor in (
            part.out for part in group.parts if isinstance(part.out, Tensor) and part.out in private
        ):
            frame.resident[tensor] = (
                f"resident + {resident} + row % {height} * {width} - column / {width} * {width}"
            )
            resident += min(height, tensor.rows) * width

    settings = [
        STORED_AS[matmul.a.dtype],
        rows,
        columns,
        matmul.depth,
        matmul.transpose_a,
        matmul.transpose_b,
    ]
    settings += [height, width, chunk, splits, product.sums is not None]
    operands = f"{frame.pointer(matmul.a)}, {frame.pointer(matmul.b)}"
    *epilogue, brace = epilogue_lines(product.epilogue, frame, 4)
    sums = epilogue_lines(product.sums, frame, 4) if product.sums else ["nullptr"]
    start = f"TileProduct<{', '.join(map(str, settings)).lower()}>::run(block, {operands},"
    lines = [start, *indented([*epilogue, f"{brace},", *sums]), ");"]
    results_bytes = splits * (height + 1) * shared_pitch(width) * 4
    shared_bytes = max(_operand_bytes(matmul, height, width, chunk), results_bytes)
    routine = frame.routine(lines, counts[height, width], ("fragments.cuh", "tile_product.cuh"), shared_bytes)
    return replace(routine, resident_bytes=4 * resident)


def _side(length: int) -> int:
    return max(32, 1 << (length - 1).bit_length())


def _chunk(matmul: MatMul, height: int, width: int, card: Card) -> int:
    """The depth in as few equal parts as let two blocks share a multiprocessor: one computes while the other
    loads."""
    most_bytes = min(MOST_OPERAND_BYTES, (card.shared_bytes - RESERVED_BYTES) // 2)
    chunks = (round_up(math.ceil(matmul.depth / parts), 16) for parts in range(1, matmul.depth + 1))
    return next(chunk for chunk in chunks if _operand_bytes(matmul, height, width, chunk) <= most_bytes)


def _operand_bytes(matmul: MatMul, height: int, width: int, chunk: int) -> int:
    a = chunk * shared_pitch(height) if matmul.transpose_a else height * shared_pitch(chunk)
    b = width * shared_pitch(chunk) if matmul.transpose_b else chunk * shared_pitch(width)
    return (a + b) * numpy_type(matmul.a).itemsize
