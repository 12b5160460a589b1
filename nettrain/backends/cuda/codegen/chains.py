"""A chain as device code: each block takes a few rows of the batch through all its links."""

import math
from collections.abc import Callable

from nettrain.backends.cuda.codegen.groups import (
    epilogue_lines,
    flat_lines,
    power_of_two,
    row_lines,
    widest_vector,
)
from nettrain.backends.cuda.codegen.printer import STORED_AS, indented
from nettrain.backends.cuda.codegen.statements import Frame, RowCode, place_of
from nettrain.backends.cuda.fusion.chains import Chain, Link, group_of
from nettrain.backends.cuda.fusion.groups import Group
from nettrain.backends.cuda.fusion.own_products import OwnProduct
from nettrain.backends.cuda.layout import numpy_type, shared_pitch
from nettrain.backends.cuda.tasks import THREADS, Routine
from nettrain.plan import Tensor, View
from nettrain.plan.operations import Assign, RowReduce


def chain_routine(chain: Chain, needed: Callable[[Tensor], bool], most_blocks: int) -> Routine:
    block_rows = 8 if chain.rows <= 8 * most_blocks else 16
    frame, first = Frame(stored=needed), chain.links[0]
    copies = {view: _copy_of(view) for view in chain.late_inputs()}
    shared = dict.fromkeys(copies.values(), block_rows) | chain.shared(block_rows)
    written = {*copies.values(), *(part.written.tensor for part in chain.parts)}
    fetched = [tensor for tensor in shared if tensor not in written]

    declarations, shared_bytes = _declarations(shared, frame)
    lines = [f"const int first_row = block * {block_rows};", *declarations]
    multiplied = dict.fromkeys(product.matmul.a for product in chain.products)
    lines += [f"{frame.shared[tensor]}.clear_padding();" for tensor in multiplied if tensor in written]
    frame.clearing = written.intersection(multiplied)

    # Gathering the data's rows is one wait after another, so half of the threads see to it while the
    # others start the copies.
    from_data = not any(view.tensor in fetched for part in first.parts for view in part.reads)
    early = [first] if from_data and isinstance(first, Group) and not first.count(RowReduce) else []
    aliases = group_of(first).aliases
    gathers = early + [
        Group(view.rows, view.columns, aliases, [Assign(to, view)]) for view, to in copies.items()
    ]
    team = THREADS // 2 if gathers else THREADS
    lines.append(f"if (threadIdx.x >= {THREADS - team}) {{")
    lines += indented([_fetch(chain, tensor, frame, team) for tensor in fetched])
    lines.append("} else {")
    for turn, group in enumerate(gathers):  # Each starts in another warp.
        lines += indented(_flat_loop(group, frame, block_rows, f"(threadIdx.x + {32 * turn}) % {team}", team))
    lines += ["}", "finish_copies();"]

    frame.stand_ins, frame.clearing = {place_of(view): copy for view, copy in copies.items()}, set()
    for link in chain.links[len(early) :]:
        lines += ["__syncthreads();", *_link_lines(link, frame, block_rows)]
    headers = ("fragments.cuh", "row_product.cuh")
    return frame.routine(lines, math.ceil(chain.rows / block_rows), headers, shared_bytes)


def _copy_of(view: View) -> Tensor:
    return Tensor(view.shape, "int32" if view.tensor.dtype == "int32" else "float32")


def _declarations(shared: dict[Tensor, int], frame: Frame) -> tuple[list[str], int]:
    """Lays the tensors out one after another, and gives the bytes they take."""
    lines, offset = [], 0
    for tensor, rows in shared.items():
        name, kind = frame.shared.setdefault(tensor, frame.name("s")), STORED_AS[tensor.dtype]
        start = f"reinterpret_cast<{kind}*>(shared_memory() + {offset})"
        lines.append(f"const Shared<{kind}, {rows}, {tensor.columns}> {name}{{{start}}};")
        offset += rows * shared_pitch(tensor.columns) * numpy_type(tensor).itemsize
    return lines, offset


def _fetch(chain: Chain, tensor: Tensor, frame: Frame, team: int) -> str:
    whole = tensor.rows == 1 or any(tensor is product.matmul.b for product in chain.products)
    arguments = f"{frame.pointer(tensor)}, {'0' if whole else 'first_row'}, 0"
    return f"{frame.shared[tensor]}.fetch<{tensor.rows}, {tensor.columns}, {team}>({arguments});"


def _link_lines(link: Link, frame: Frame, block_rows: int) -> list[str]:
    if isinstance(link, OwnProduct):
        matmul = link.matmul
        shape = f"{matmul.out.rows}, {str(matmul.transpose_b).lower()}, {matmul.out.columns}"
        call = f"row_product<{shape}>(first_row, {frame.shared[matmul.a]}, {frame.shared[matmul.b]},"
        return [call, *indented(epilogue_lines(link.epilogue, frame, 2)), ");"]
    if link.count(RowReduce):
        lanes = THREADS // block_rows
        return ["{", *indented(row_lines(link, _code(link, frame, lanes), lanes, "first_row")), "}"]
    return _flat_loop(link, frame, block_rows, "threadIdx.x", THREADS)


def _flat_loop(group: Group, frame: Frame, block_rows: int, thread: str, threads: int) -> list[str]:
    code = _code(group, frame, threads // block_rows)
    total = block_rows * math.ceil(group.columns / code.vector)
    loop = f"for (unsigned index = {thread}; index < {total}; index += {threads}) {{"
    return ["#pragma unroll 4", loop, *indented(flat_lines(group, code, "first_row")), "}"]


def _code(group: Group, frame: Frame, lanes: int) -> RowCode:
    """Returns a row's code, with vectors no wider than keeps all of its lanes at work."""
    each = power_of_two(math.ceil(group.columns / lanes))
    return RowCode(frame, group.columns, min(widest_vector(group, plenty=True), each))
