"""A hand-written routine and its epilogue as device code."""

from collections.abc import Callable

from nettrain.backends.cuda.codegen.groups import epilogue_lines
from nettrain.backends.cuda.codegen.printer import indented
from nettrain.backends.cuda.codegen.statements import Frame
from nettrain.backends.cuda.fusion.epilogue_calls import FusedCall
from nettrain.backends.cuda.tasks import Routine
from nettrain.plan import Tensor


def call_routine(fused: FusedCall, needed: Callable[[Tensor], bool]) -> Routine:
    call, frame = fused.call, Frame(stored=needed)
    start = f"{call.function}(block, {', '.join(map(frame.pointer, call.operands))},"
    lines = [start, *indented(epilogue_lines(fused.epilogue, frame, call.vector)), ");"]
    return frame.routine(lines, call.blocks, call.headers, call.shared_bytes)
