"""A chain as device code: each block takes a few rows of the batch through all its links."""

import math
from collections.abc import Callable

from nettrain.backends.cuda.chains import Chain, Link, group_of
from nettrain.backends.cuda.fusion import Group, access_of
from nettrain.backends.cuda.layout import numpy_type, shared_pitch
from nettrain.backends.cuda.own_products import OwnProduct
from nettrain.backends.cuda.printer import STORED_AS, indented
from nettrain.backends.cuda.routines import epilogue_lines, flat_lines, row_lines, widest_vector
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
    written = {part.written.tensor for part in chain.parts} | {*copies.values()}
    for tensor, rows in shared.items():
        name, kind = frame.shared.setdefault(tensor, frame.name("s")), STORED_AS[tensor.dtype]
        lines.append(f"const Shared<{kind}, {rows}, {tensor.columns}> {name}{{({kind}*)(shared_memory() + {offset})}};")
        offset += rows * shared_pitch(tensor.columns) * numpy_type(tensor).itemsize
        if tensor not in written:
            top = "0" if rows == 1 or any(tensor is product.matmul.b for product in chain.products) else "first_row"
            lines.append(f"{name}.fetch<{tensor.rows}, {tensor.columns}>({frame.pointer(tensor)}, {top}, 0);")
        elif any(tensor is product.matmul.a for product in chain.products):
            lines.append(f"{name}.clear_padding();")

    # The data's rows are gathered while those copies are under way.
    first_reads = access_of(chain.links[0].parts, homes).reads
    early = 1 if written.issuperset(first_reads & shared.keys()) else 0
    gathers = [Group(view.rows, view.columns, homes, [Assign(copy, view)]) for view, copy in copies.items()]
    for link in [*chain.links[:early], *gathers]:
        lines += _link_lines(link, frame, block_rows)
    frame.stand_ins = {place_of(view): copy for view, copy in copies.items()}
    lines.append("finish_copies();")
    for link in chain.links[early:]:
        lines += ["__syncthreads();", *_link_lines(link, frame, block_rows)]
    return frame.routine(lines, math.ceil(chain.rows / block_rows), ("fragments.cuh", "row_product.cuh"), offset)


def _link_lines(link: Link, frame: Frame, block_rows: int) -> list[str]:
    if isinstance(link, OwnProduct):
        matmul = link.matmul
        shape = f"{matmul.out.rows}, {str(matmul.transpose_b).lower()}, {matmul.out.columns}"
        call = f"row_product<{shape}>(first_row, {frame.shared[matmul.a]}, {frame.shared[matmul.b]},"
        return [call, *indented(epilogue_lines(link.epilogue, frame, 2)), ");"]
    lanes = THREADS // block_rows
    vector = min(widest_vector(link, link.columns >= 8 * lanes), max(1, 1 << (math.ceil(link.columns / lanes) - 1).bit_length()))
    code = RowCode(frame, link.columns, vector)
    if link.count(RowReduce):
        return ["{", *indented(row_lines(link, code, lanes, "first_row")), "}"]
    total = block_rows * math.ceil(link.columns / vector)
    loop = f"for (unsigned index = threadIdx.x; index < {total}; index += THREADS) {{"
    return ["#pragma unroll 4", loop, *indented(flat_lines(link, code, "first_row")), "}"]
