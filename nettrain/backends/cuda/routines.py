"""A group as device code. How threads are laid over the matrix depends on which way it is reduced."""

import math

from nettrain.backends.cuda.fusion import Fusable, Group, extent
from nettrain.backends.cuda.printer import Value, indented
from nettrain.backends.cuda.statements import RowCode, VectorCode
from nettrain.backends.cuda.tasks import THREADS, Routine
from nettrain.plan import Tensor
from nettrain.plan.operations import Assign, ColumnSum, RowReduce, Watch

BUSY_BLOCKS = 512  # About what fills a large card. A constant, since it decides the order of sums.


def routine_of(group: Group, used_elsewhere: set[Tensor]) -> Routine:
    stages = _stages(group)
    code = RowCode(group.columns, _vector(group), _kept(stages, used_elsewhere, group))
    write = _along_rows if group.count(RowReduce) else _down_columns if group.count(ColumnSum) else _flat
    lines, blocks = write(group, stages, code)
    flags = frozenset(op.written.tensor for op in group.operations if isinstance(op, Watch))
    return Routine("\n".join(indented(lines)), blocks, tuple(code.tensors), frozenset(code.written), flags)


def _vector(group: Group) -> int:
    """Four floats or eight bf16 make 16 bytes. Small matrices do better with more threads."""
    outputs = [op.written for op in group.operations if isinstance(op, Assign) and op.out.columns > 1]
    halves = all(view.tensor.dtype == "bf16" for view in outputs)
    return 1 if group.columns == 1 else 8 if halves and group.rows * group.columns >= 1 << 19 else 4


def _stages(group: Group) -> list[list[Fusable]]:
    """A new stage starts where a row's reduction is needed. An operation on one number a row has its own."""
    stages: list[list[Fusable]] = []
    for operation in group.operations:
        last = stages[-1] if stages else []
        unfinished = {op.written.tensor for op in last if isinstance(op, RowReduce)}
        waits = any(view.tensor in unfinished for view in operation.reads)
        if last and not waits and extent(last[0])[1] == extent(operation)[1] == group.columns:
            last.append(operation)
        else:
            stages.append([operation])
    return stages


def _kept(stages: list[list[Fusable]], used_elsewhere: set[Tensor], group: Group) -> set[Tensor]:
    """A temporary that is used up within its stage, or is one number a row, stays in registers."""
    kept: set[Tensor] = set()
    read_later: set[Tensor] = set()
    for stage in reversed(stages):
        for operation in stage:
            tensor = operation.written.tensor
            reloaded = (
                tensor in read_later and tensor.columns == group.columns and isinstance(operation, Assign)
            )
            if reloaded or tensor.life != "temporary" or group.homes[tensor] in used_elsewhere:
                kept.add(tensor)
        read_later.update(view.tensor for operation in stage for view in operation.reads)
    return kept


def _pass(stage: list[Fusable], code: RowCode, totals: dict[Fusable, str]) -> VectorCode:
    vector_code = VectorCode(code)
    for operation in stage:
        vector_code.add(operation, totals.get(operation) or f"finite{next(code.names)}")
    return vector_code


def _flat(group: Group, stages: list[list[Fusable]], code: RowCode) -> tuple[list[str], int]:
    """A thread for each vector."""
    vectors = math.ceil(group.columns / code.vector)
    total, body = group.rows * vectors, _pass(stages[0], code, {}).lines()
    index = "unsigned" if total < 1 << 31 else "long long"
    return [
        f"const {index} index = ({index})block * THREADS + threadIdx.x;",
        f"if (index >= {total}) return;",
        f"const int row = index / {vectors}, column = index % {vectors} * {code.vector};",
        *code.scope.lines,
        *body,
    ], math.ceil(total / THREADS)


def _along_rows(group: Group, stages: list[list[Fusable]], code: RowCode) -> tuple[list[str], int]:
    """Some lanes for each row. They pass over it once a stage, and then pool their totals."""
    lanes = min(_power_of_two(math.ceil(group.columns / code.vector)), THREADS)
    while lanes > 32 and group.rows * lanes > BUSY_BLOCKS * THREADS:
        lanes //= 2
    lines = code.scope.lines
    lines.append(
        f"const int lane = threadIdx.x % {lanes}, row = block * {THREADS // lanes} + threadIdx.x / {lanes};"
    )
    lines.append(f"if (row >= {group.rows}) return;")
    for stage in stages:
        if extent(stage[0])[1] < group.columns:
            code.once(stage[0])
            continue
        reductions = {op: f"total{next(code.names)}" for op in stage if isinstance(op, RowReduce)}
        body = _pass(stage, code, {**reductions}).lines()
        lines += [
            f"float {name} = {'0' if op.how == 'sum' else 'lowest()'};" for op, name in reductions.items()
        ]
        start, stride = f"lane * {code.vector}", lanes * code.vector
        lines += [
            "#pragma unroll 4",
            f"for (int column = {start}; column < {group.columns}; column += {stride}) {{",
        ]
        lines += [*indented(body), "}"]
        for operation, name in reductions.items():
            lines.append(f"{name} = pool_lanes<{lanes}, {operation.how.title()}>({name});")
            code.remember(operation.written, Value(name))
    return lines, math.ceil(group.rows * lanes / THREADS)


def _down_columns(group: Group, stages: list[list[Fusable]], code: RowCode) -> tuple[list[str], int]:
    """Blocks tile the columns and split the rows. The last block of a tile to finish adds up the splits."""
    vector, vectors = code.vector, math.ceil(group.columns / code.vector)
    lanes = min(_power_of_two(vectors), 8)
    tiles, depth = math.ceil(vectors / lanes), THREADS // lanes
    splits = max(1, min(BUSY_BLOCKS // tiles, group.rows // (4 * depth)))
    sums = [operation for operation in group.operations if isinstance(operation, ColumnSum)]
    vector_code = _pass(stages[0], code, {operation: f"sums[{at}][k]" for at, operation in enumerate(sums)})
    body = [*code.scope.lines, *vector_code.lines()]
    subtotals = code.pointer(Tensor((tiles * splits * lanes * len(sums) * vector,)), writing=True)
    arrivals = code.pointer(Tensor((tiles,), "uint32"), writing=True)
    return [
        f"const int tile = block % {tiles}, split = block / {tiles};",
        f"const int column = (tile * {lanes} + threadIdx.x % {lanes}) * {vector};",
        f"const int rows = column < {group.columns} ? {group.rows} : 0;",
        f"float sums[{len(sums)}][{vector}] = {{}};",
        "#pragma unroll 4",
        f"for (int row = split * {depth} + threadIdx.x / {lanes}; row < rows; row += {splits * depth}) {{",
        *indented(body),
        "}",
        f"if (!pool_columns<{lanes}, {splits}>(sums, {subtotals}, {arrivals}, tile, split) || !rows) return;",
        f"const int count = min({group.columns} - column, {vector});",
        *(vector_code.store(operation.written, f"sums[{at}]") for at, operation in enumerate(sums)),
    ], tiles * splits


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
