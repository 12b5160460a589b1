"""Cuts a product into blocks for kernels/product.c."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from nettrain.backends.compiled.calls import Argument, KernelCall, Table, add_parts, cut, offsets
from nettrain.plan import Tensor
from nettrain.plan.operations import MatMul

WIDEST_VECTOR, WIDEST_PANEL, TILE_ROWS = 16, 64, 6  # as kernels/tiles.h has them, on any processor
MOST_DEPTH = 384  # at a time, so that a tile's rows of `a` stay in the first cache
PACKED_NUMBERS = 1 << 16  # of `b` at a time, which stay in the second
SCRATCH_NUMBERS = 2 * PACKED_NUMBERS  # with room for the panels' padding, and for some rows of `a`

FEW_ROWS, SHALLOW = 32, 32  # Up to these, `b` is not worth packing.
# For so few rows even a large `b` is read where it lies, as many depths at a time as prefetching follows.
STREAMED_ROWS, STREAMED_DEPTH = 8, 16
STRIP_COLUMNS = 32  # as kernels/product.c has it
MANY_ROWS = 256  # Past this, the time of packing `b` is lost among the rows.
FAR = 192  # A transposed `a` whose depths lie so far apart is packed too.

THREAD_MULTIPLICATIONS = 1 << 16  # Each further thread that shares a product costs about as much as these.
LONG_UNIT_MULTIPLICATIONS = 1 << 24  # More are cut further, so that a quick thread can take some over.
PART_DEPTH, MOST_PARTS = 1024, 32  # of a product that is cut along its depth
PARTS_NUMBERS = 1 << 20  # in all its parts' results


@dataclass(frozen=True)
class Factor:
    """A matrix whose number in row i and column j lies at `rows[i] + columns[j]`."""

    tensor: Tensor
    rows: Table
    columns: Table

    @property
    def column_stride(self) -> int:
        return int(self.columns[1] - self.columns[0]) if len(self.columns) > 1 else 1


@dataclass(frozen=True)
class Product:
    """`b`'s columns must be evenly spaced. Each of the `groups` has an equal part of every tensor."""

    out: Tensor
    out_rows: Table
    a: Factor
    b: Factor
    bias: Tensor | None = None
    groups: int = 1
    adds: bool = False  # to what is in `out`

    def calls(self, threads: int) -> list[KernelCall]:
        a, b = self.a, self.b
        depth, parts = len(b.rows), self._parts()
        target = Tensor((parts, self.out.size)) if parts > 1 else self.out
        longest = math.ceil(depth / parts)
        step = math.ceil(longest / math.ceil(longest / self._most_depth()) / 4) * 4 if depth else 4
        row_blocks, column_blocks = self._grid(longest, step, math.ceil(threads / (parts * self.groups)))
        a_each, b_each, out_each = (tensor.size // self.groups for tensor in (a.tensor, b.tensor, self.out))
        blocks = [
            (*rows, *columns, *depths, group * a_each, group * b_each, (group + part) * out_each)
            for group in range(self.groups)
            for part, depths in enumerate(_ranges(depth, parts, 1))
            for rows in _ranges(len(a.rows), row_blocks, TILE_ROWS)
            for columns in _ranges(len(b.columns), column_blocks, WIDEST_PANEL)
        ]
        far_apart = a.column_stride >= FAR and len(b.columns) >= WIDEST_PANEL
        tables: list[Argument] = [
            a.rows,
            a.columns,
            b.rows,
            self.out_rows,
            offsets((step, TILE_ROWS)) if far_apart else 0,
        ]
        operands = [a.tensor, b.tensor, self.bias or 0, target]
        call = KernelCall(
            "multiply",
            len(blocks),
            [
                *operands,
                *tables,
                b.column_stride,
                step,
                self.adds,
                self._pitch_in_place(),
                np.array(blocks, np.int64),
            ],
        )
        return [call, add_parts(self.out, target)] if parts > 1 else [call]

    def _most_depth(self) -> int:
        """Where packing `b` is much of the work, wide and shallow blocks of it are the quicker to read."""
        if self._pitch_in_place() and len(self.b.rows) > SHALLOW:
            return STREAMED_DEPTH
        if self.b.column_stride > 1 or (len(self.a.rows) > MANY_ROWS and self.a.column_stride == 1):
            return MOST_DEPTH
        return min(max(PACKED_NUMBERS // len(self.b.columns), MOST_DEPTH // 3), MOST_DEPTH)

    def _pitch_in_place(self) -> int:
        """Packing `b` does not pay for a few rows, if its depths are evenly spaced and its vectors whole."""
        b, pitches = self.b, np.unique(np.diff(self.b.rows))
        plain = b.column_stride == 1 and len(pitches) == 1 and len(b.columns) % WIDEST_VECTOR == 0
        rows, depth = len(self.a.rows), len(b.rows)
        is_shallow = rows <= FEW_ROWS and depth <= SHALLOW
        is_streamed = rows <= STREAMED_ROWS and depth * len(b.columns) > PACKED_NUMBERS
        return int(pitches[0]) if plain and (is_shallow or is_streamed) else 0

    def _parts(self) -> int:
        """A small, deep product is cut along its depth. That changes the rounding, so threads have no say."""
        if (
            self.groups > 1
            or self.bias
            or self.adds
            or len(self.a.rows) * len(self.b.columns) < self.out.size
        ):
            return 1
        parts = max(min(len(self.b.rows) // PART_DEPTH, PARTS_NUMBERS // self.out.size, MOST_PARTS), 1)
        return 1 << parts.bit_length() - 1

    def _grid(self, depth: int, step: int, threads: int) -> tuple[int, int]:
        """The numbers of blocks down and across with which the slowest thread has least to do."""
        rows, columns = len(self.a.rows), len(self.b.columns)
        panels = math.ceil(columns / WIDEST_PANEL)
        fewest_across = math.ceil(panels / (PACKED_NUMBERS // (max(step, 64) * WIDEST_PANEL)))
        work = rows * columns * depth
        threads = max(min(threads, math.isqrt(work // THREAD_MULTIPLICATIONS)), 1)
        turns = min(max(work // (threads * LONG_UNIT_MULTIPLICATIONS), 1), 8) if threads > 1 else 1

        def cost(grid: tuple[int, int]) -> float:
            height = math.ceil(rows / TILE_ROWS / grid[0]) * TILE_ROWS
            width = min(math.ceil(panels / grid[1]) * WIDEST_PANEL, columns)
            # Packing a number of b takes as long as some 8 multiplications, and fetching one of a as some 4.
            return math.ceil(math.prod(grid) / threads) * (height * width + 8 * width + 4 * height)

        return min(
            (
                (min(math.ceil(threads * turns / across), math.ceil(rows / TILE_ROWS)), across)
                for across in range(fewest_across, min(panels, fewest_across + threads * turns) + 1)
            ),
            key=cost,
        )


def matrix(tensor: Tensor, transposed: bool = False, groups: int = 1) -> Factor:
    rows, columns = offsets((tensor.rows // groups, tensor.columns)), offsets((tensor.columns, 1))
    return Factor(tensor, columns, rows) if transposed else Factor(tensor, rows, columns)


def matmul_calls(matmul: MatMul, threads: int) -> list[KernelCall]:
    out, groups, depth = matmul.written.tensor, matmul.groups, matmul.depth
    rows = out.rows // groups
    is_small = max(rows, out.columns) <= min(FEW_ROWS, depth // 4)
    is_flat = rows <= STREAMED_ROWS and depth * out.columns > PACKED_NUMBERS
    if matmul.transpose_b and not matmul.bias and (is_small or is_flat):
        strips = groups * math.ceil(out.columns / STRIP_COLUMNS)
        units, each = cut(strips, (rows + min(out.columns, STRIP_COLUMNS)) * depth)
        return [
            KernelCall("dot_rows", units, [matmul.a, matmul.b, out, groups, rows, out.columns, depth, each])
        ]
    a, b = matrix(matmul.a, matmul.transpose_a, groups), matrix(matmul.b, matmul.transpose_b, groups)
    return Product(out, matrix(out, groups=groups).rows, a, b, matmul.bias, groups).calls(threads)


def _ranges(length: int, count: int, multiple: int) -> list[tuple[int, int]]:
    """Nearly equal ones, which start at multiples."""
    whole = math.ceil(length / multiple)
    return list(
        itertools.pairwise(min(whole * each // count * multiple, length) for each in range(count + 1))
    )
