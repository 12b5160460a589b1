"""A chain as device code: each block takes a few rows of the batch through all its links."""

import math
from collections.abc import Callable

from nettrain.backends.cuda.chains import Chain, Link, group_of
from nettrain.backends.cuda.fusion import Group, access_of
from nettrain.backends.cuda.layout import numpy_type, shared_pitch
from nettrain.backends.cuda.own_products import OwnProduct
from nettrain.backends.cuda.printer import STORED_AS, indented
from nettrain.backends.cuda.routines import epilogue_lines, flat_lines, power_of_two, row_lines, widest_vector
from nettrain.backends.cuda.statements import Frame, RowCode, place_of
from nettrain.backends.cuda.tasks import THREADS, Routine
from nettrain.plan import Tensor
from nettrain.plan.operations import Assign, RowReduce


def chain_routine(chain: Chain, needed: Callable[[Tensor], bool], most_blocks: int) -> Routine:
    block_rows = 8 if chain.rows <= 8 * most_blocks else 16
    frame, homes = Frame(stored=needed), group_of(chain.links[0]).homes
    copies = {view: Tensor(view.shape, "int32" if view.tensor.dtype == "int32" else "float32") for view in chain.late_picks()}
    shared = dict.fromkeys(copies.values(), block_rows) | chain.shared(block_rows)
    lines, offset = [f"const int first_row = block * {block_rows};"], 0
    fetches = []
    written = {part.written.tensor for part in chain.parts} | {*copies.values()}
    for tensor, rows in shared.items():
        name, kind = frame.shared.setdefault(tensor, frame.name("s")), STORED_AS[tensor.dtype]
        lines.append(f"const Shared<{kind}, {rows}, {tensor.columns}> {name}{{({kind}*)(shared_memory() + {offset})}};")
        offset += rows * shared_pitch(tensor.columns) * numpy_type(tensor).itemsize
        if tensor not in written:
            top = "0" if rows == 1 or any(tensor is product.matmul.b for product in chain.products) else "first_row"
            fetches.append((name, f"{tensor.rows}, {tensor.columns}", f"{frame.pointer(tensor)}, {top}, 0"))
        elif any(tensor is product.matmul.a for product in chain.products):
            lines.append(f"{name}.clear_padding();")

    # Gathering the data's rows is one wait after another, so half of the threads see to it meanwhile.
    first = chain.links[0]
    from_data = written.issuperset(access_of(first.parts, homes).reads & shared.keys())
    early = [first] if from_data and isinstance(first, Group) and not first.count(RowReduce) else []
    gathers = [Group(view.rows, view.columns, homes, [Assign(copy, view)]) for view, copy in copies.items()]
    team = THREADS // 2 if early or gathers else THREADS
    lines += [f"if (threadIdx.x >= {THREADS - team}) {{", *(f"    {s}.fetch<{size}, {team}>({at});" for s, size, at in fetches)]
    lines.append("} else {")
    for turn, group in enumerate([*early, *gathers]):  # Each starts in another warp.
        lines += indented(_flat_loop(group, frame, block_rows, f"(threadIdx.x + {32 * turn}) % {team}", team))
    lines.append("}")
    frame.stand_ins = {place_of(view): copy for view, copy in copies.items()}
    lines.append("finish_copies();")
    for link in chain.links[len(early) :]:
        lines += ["__syncthreads();", *_link_lines(link, frame, block_rows)]
    return frame.routine(lines, math.ceil(chain.rows / block_rows), ("fragments.cuh", "row_product.cuh"), offset)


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
    """With vectors no wider than keeps all of a row's lanes at work."""
    each = power_of_two(math.ceil(group.columns / lanes))
    return RowCode(frame, group.columns, min(widest_vector(group, plenty=True), each))
