"""A group as device code. How threads are laid over the matrix depends on which way it is reduced."""

import math
from collections.abc import Callable
from typing import NamedTuple

from nettrain.backends.cuda.codegen.printer import Value, indented
from nettrain.backends.cuda.codegen.statements import Frame, RowCode, VectorCode
from nettrain.backends.cuda.fusion.groups import Group
from nettrain.backends.cuda.tasks import THREADS, WARPS, Routine
from nettrain.backends.fusion.groups import Fusable, extent
from nettrain.plan import Tensor
from nettrain.plan.operations import Assign, ColumnSum, RowReduce

BUSY_BLOCKS = 256  # About what a large card runs at once. A constant, since it decides the order of sums.
PLENTY = 1 << 19  # numbers, which fill a large card even if a thread takes eight


class Places(NamedTuple):
    """The rows, or the columns, that one thread takes."""

    name: str  # of the variable
    first: str
    apart: int
    end: int


def group_routine(group: Group, needed: Callable[[Tensor], bool]) -> Routine:
    """`needed` says whether anything outside the group uses a tensor."""
    again = group.reloaded()
    frame = Frame(stored=lambda tensor: tensor in again or needed(tensor))
    code = RowCode(frame, group.columns, widest_vector(group, group.rows * group.columns >= PLENTY))
    write = _along_rows if group.count(RowReduce) else _down_columns if group.count(ColumnSum) else _flat
    return write(group, code)


def widest_vector(group: Group, plenty: bool) -> int:
    """Four floats or eight bf16 make 16 bytes. Without plenty of numbers, more threads do better."""
    outputs = [op.written for op in group.operations if isinstance(op, Assign) and op.out.columns > 1]
    types = {view.tensor.dtype for view in outputs}
    halves = types <= {"bf16"} or "uint16" in types  # Beside packed moments, only the weight is wider.
    return 1 if group.columns == 1 else 8 if halves and plenty else 4


def flat_lines(group: Group, code: RowCode, first_row: str = "0") -> list[str]:
    """The work of the vector with the number `index`, counted from that row."""
    vectors, vector_code = math.ceil(group.columns / code.vector), VectorCode(code, group.operations, {})
    place = f"const int row = {first_row} + index / {vectors}, column = index % {vectors} * {code.vector};"
    work = [*code.scope.lines, *vector_code.loads, *vector_code.rest]
    return [place, f"if (row < {group.rows}) {{", *indented(work), "}"]


def row_lines(group: Group, code: RowCode, lanes: int, first_row: str) -> list[str]:
    """Some lanes for each row. They pass over it once a stage, and then reduce their totals."""
    lines = code.scope.lines
    lines += [
        f"const int own_row = {first_row} + threadIdx.x / {lanes}, row = min(own_row, {group.rows - 1});",
        # Threads past the last row must take part in the reduction, so they get a lane with no work.
        f"const int lane = own_row < {group.rows} ? threadIdx.x % {lanes} : {group.columns};",
    ]
    for stage in group.stages():
        if extent(stage[0])[1] < group.columns:
            code.once(stage[0])
            continue
        reductions = [operation for operation in stage if isinstance(operation, RowReduce)]
        totals: dict[Fusable, str] = {operation: code.frame.name("total") for operation in reductions}
        vector_code = VectorCode(code, stage, totals)
        lines += [f"float {totals[op]} = {'0' if op.how == 'sum' else 'lowest()'};" for op in reductions]
        captures = ", ".join(["=", *(f"&{total}" for total in totals.values())])
        places = Places("column", f"lane * {code.vector}", lanes * code.vector, group.columns)
        lines += _in_turns(places, vector_code.loads, vector_code, captures)
        for operation in reductions:
            total = totals[operation]
            lines.append(f"{total} = reduce_lanes<{lanes}, {operation.how.title()}>({total});")
            code.remember(operation.written, Value(total))
    return lines


def epilogue_lines(group: Group, frame: Frame, vector: int) -> list[str]:
    """A function of a place in a product, in the two parts that tile_product.cuh describes."""
    code = RowCode(frame, group.columns, vector)
    vector_code = VectorCode(code, group.operations, {})
    finish = [f"return [=](const float (&product)[{vector}]) {{", *indented(vector_code.rest), "};"]
    return ["[&](int row, int column) {", *indented([*code.scope.lines, *vector_code.loads, *finish]), "}"]


def _flat(group: Group, code: RowCode) -> Routine:
    """A thread for each vector, or for the same vector of several rows."""
    vectors = math.ceil(group.columns / code.vector)
    share = math.ceil(group.rows / _rows_a_thread(group))
    index = "unsigned" if share * vectors < 1 << 31 else "long long"
    lines = [f"const {index} index = ({index})block * THREADS + threadIdx.x;"]
    if share == group.rows:
        lines += flat_lines(group, code)
    else:
        vector_code = VectorCode(code, group.operations, {})
        lines += [
            f"if (index >= {share * vectors}) return;",
            f"const int column = index % {vectors} * {code.vector};",
            *_each_row(group, vector_code, f"index / {vectors}", share),
        ]
    return code.frame.routine(lines, math.ceil(share * vectors / THREADS))


def _each_row(group: Group, code: VectorCode, first: str, apart: int, captures: str = "=") -> list[str]:
    """A thread's work in rows that lie `apart`."""
    loads, places = [*code.row.scope.lines, *code.row_loads], Places("row", first, apart, group.rows)
    return [*code.column_loads, *_in_turns(places, loads, code, captures)]


def _in_turns(places: Places, loads: list[str], code: VectorCode, captures: str) -> list[str]:
    """A thread's work at each of its places, in the two parts that turns.cuh describes."""
    name, first, apart, end = places
    at_once = 4 if len(code.row_loads) <= 2 else 2  # More would not fit the registers.
    at_once = max(min(at_once, end // apart), 1)
    finish = [f"return [{captures}] {{", *indented(code.rest), "};"]
    return [
        f"in_turns<{at_once}, {apart}, {end}>({first}, [&](int {name}) {{",
        *indented([*loads, *finish]),
        "});",
    ]


def _rows_a_thread(group: Group) -> int:
    """What is the same in all rows, such as a batch norm's factors, is then loaded and worked out once."""
    views = (view for operation in group.operations for view in operation.reads)
    by_column = any(view.rows == 1 < view.columns for view in views)
    return next((rows for rows in (8, 4) if by_column and group.rows * group.columns >= rows * PLENTY), 1)


def _along_rows(group: Group, code: RowCode) -> Routine:
    """As many lanes as a row can use, so that it is still in the cache for the next pass over it."""
    lanes = min(power_of_two(math.ceil(group.columns / code.vector)), THREADS)
    lines, blocks = (
        row_lines(group, code, lanes, f"block * {THREADS // lanes}"),
        math.ceil(group.rows * lanes / THREADS),
    )
    return code.frame.routine(lines, blocks, shared_bytes=4 * WARPS if lanes > 32 else 0)


def _down_columns(group: Group, code: RowCode) -> Routine:
    """Blocks tile the columns and split the rows. The last block of a tile to finish adds up the splits."""
    vector, vectors = code.vector, math.ceil(group.columns / code.vector)
    lanes = min(power_of_two(vectors), 8)
    tiles, depth = math.ceil(vectors / lanes), THREADS // lanes
    splits = max(1, min(BUSY_BLOCKS // tiles, group.rows // (4 * depth)))
    sums = [operation for operation in group.operations if isinstance(operation, ColumnSum)]
    vector_code = VectorCode(code, group.operations, {op: f"sums[{at}][k]" for at, op in enumerate(sums)})
    subtotals = code.frame.pointer(Tensor((tiles * splits * lanes * len(sums) * vector,)), writing=True)
    arrivals = code.frame.pointer(Tensor((tiles,), "uint32"), writing=True)
    first_row = f"split * {depth} + threadIdx.x / {lanes}"
    lines = [
        f"const int tile = block % {tiles}, split = block / {tiles};",
        f"const int column = (tile * {lanes} + threadIdx.x % {lanes}) * {vector};",
        f"float sums[{len(sums)}][{vector}] = {{}};",
        f"if (column < {group.columns}) {{",
        *indented(_each_row(group, vector_code, first_row, splits * depth, captures="=, &sums")),
        "}",
        f"if (!reduce_columns<{lanes}, {splits}>(sums, {subtotals}, {arrivals}, tile, split)) return;",
        f"if (column >= {group.columns}) return;",
        f"const int count = min({group.columns} - column, {vector});",
        *(line for at, op in enumerate(sums) for line in vector_code.stores(op.written, f"sums[{at}]")),
    ]
    shared_numbers = WARPS * len(sums) * vector * lanes + 4  # and a flag, padded to 16 bytes
    return code.frame.routine(lines, tiles * splits, shared_bytes=4 * shared_numbers)


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
