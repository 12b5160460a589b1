"""Routines as a CUDA source file: a kernel for each task, or one kernel that loops over whole steps."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from nettrain.backends.cuda.codegen.printer import STORED_AS, indented
from nettrain.backends.cuda.layout import Members, numpy_type
from nettrain.backends.cuda.tasks import THREADS, Kernel, Routine, source_file
from nettrain.plan import Tensor

HEADERS = ("numbers.cuh", "hardware.cuh", "functions.cuh", "reductions.cuh", "turns.cuh")


class CudaSource:
    """Layers that are alike share their code."""

    def __init__(self, exact: bool) -> None:
        self._exact = exact
        self._headers = dict.fromkeys(HEADERS)
        self._routines: dict[str, str] = {}
        self._entries: dict[str, str] = {}

    @property
    def text(self) -> str:
        parts = [f"constexpr int THREADS = {THREADS};\nconstexpr bool EXACT_FUNCTIONS = {int(self._exact)};"]
        parts += map(source_file, self._headers)
        parts += [f"INLINE void {name}{text}" for text, name in self._routines.items()]
        parts += [text.replace("NAME", name, 1) for text, name in self._entries.items()]
        return "\n\n".join(parts)

    def add_kernel(self, kernel: Kernel, members: Members) -> str:
        """Gives its name. It takes the addresses of the kernel's tensors, and has blocks for each member."""
        names = iter(f"p{at}" for at in range(len(kernel.tensors)))
        body = [
            "await_earlier_kernels();",
            *(
                f"expect_changes(p{at});"
                for at, t in enumerate(kernel.tensors)
                if t.life not in ("data", "feed")
            ),
            *(_own_copies(kernel, members) if members.count > 1 else ["const int block = blockIdx.x;"]),
            *self._calls(kernel, lambda _: next(names)),
        ]
        return self._entry(
            1 if kernel.cluster else 2, _parameters(kernel.tensors, "p", ""), body, kernel.cluster
        )

    def add_loop(self, phases: list[Kernel], tensors: list[Tensor], feed_stride: int) -> str:
        """Gives its name. It takes the addresses in the first step, and the number of steps."""
        names = {tensor: f"p{at}" for at, tensor in enumerate(tensors)}
        step = ["const bool first = step == 0, last = step == steps - 1;", "float* resident;"]
        offset = max(phase.shared_bytes for phase in phases)
        for phase in phases:
            step.append(f"resident = reinterpret_cast<float*>(shared_memory() + {offset});")
            step += [*self._calls(phase, names.__getitem__), "cluster_barrier();"]
            offset += phase.resident_bytes
        step += [f"{names[t]} += {feed_stride} / sizeof(*{names[t]});" for t in tensors if t.life == "feed"]
        loop = ["#pragma unroll 1", "for (int step = 0; step < steps; step++) {", *indented(step), "}"]
        parameters = [*_parameters(tensors, "p", ""), "long long steps"]
        return self._entry(1, parameters, ["const int block = blockIdx.x;", *loop])

    def _calls(self, kernel: Kernel, argument: Callable[[Tensor], str]) -> list[str]:
        lines, first = list[str](), 0
        for routine in kernel.routines:
            arguments = ", ".join([f"block - {first}", *map(argument, routine.tensors)])
            arguments += ", first, last, resident" if routine.resident_bytes else ""
            first += routine.blocks
            lines.append(
                f"{'else ' if lines else ''}if (block < {first}) {self._routine(routine)}({arguments});"
            )
        return lines

    def _routine(self, routine: Routine) -> str:
        self._headers.update(dict.fromkeys(routine.headers))
        pointers = zip(routine.tensors, _parameters(routine.tensors, "t", "__restrict__ "), strict=True)
        parameters = [text if tensor in routine.written else f"const {text}" for tensor, text in pointers]
        parameters += ["bool first", "bool last", "float* resident"] if routine.resident_bytes else []
        text = f"({', '.join(['int block', *parameters])}) {{\n{routine.body}\n}}"
        return self._routines.setdefault(text, f"routine{len(self._routines)}")

    def _entry(self, resident_blocks: int, parameters: list[str], body: list[str], cluster: int = 1) -> str:
        clustered = f"__cluster_dims__({cluster}, 1, 1) " if cluster > 1 else ""
        start = f'extern "C" __global__ void {clustered}__launch_bounds__(THREADS, {resident_blocks}) NAME'
        text = "\n".join([f"{start}({', '.join(parameters)}) {{", *indented(body), "}"])
        return self._entries.setdefault(text, f"kernel{len(self._entries)}")


def dealt(kernels: list[Kernel], most: int) -> list[list[Kernel]]:
    """Deals kernels into lots with at most so many different ones, which can be compiled at the same time."""
    alike = defaultdict[tuple[str, ...], list[Kernel]](list)
    for kernel in kernels:
        alike[tuple(routine.body for routine in kernel.routines)].append(kernel)
    kinds, lots = list(alike.values()), math.ceil(len(alike) / most)
    return [[kernel for kind in kinds[lot::lots] for kernel in kind] for lot in range(lots)]


def _own_copies(kernel: Kernel, members: Members) -> list[str]:
    lines = [f"const int block = blockIdx.x % {kernel.blocks}, member = blockIdx.x / {kernel.blocks};"]
    for at, tensor in enumerate(kernel.tensors):
        if stride := members.stride(tensor) // numpy_type(tensor).itemsize:
            lines.append(f"p{at} += member % {members.copies(tensor)} * {stride}LL;")
    return lines


def _parameters(tensors: Iterable[Tensor], prefix: str, qualifier: str) -> list[str]:
    return [f"{STORED_AS[tensor.dtype]}* {qualifier}{prefix}{at}" for at, tensor in enumerate(tensors)]
