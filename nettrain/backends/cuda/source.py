"""All the kernels of a plan as one CUDA source file."""

from nettrain.backends.cuda.printer import STORED_AS
from nettrain.backends.cuda.tasks import THREADS, Kernel, Routine, source_file


def source_of(kernels: list[Kernel]) -> tuple[str, dict[Kernel, str]]:
    """The text, and each kernel's name in it. Layers that are alike share their code."""
    routines: dict[str, str] = {}
    entries: dict[str, str] = {}
    names = {}
    for kernel in kernels:
        called = [routines.setdefault(_routine(each), f"routine{len(routines)}") for each in kernel.routines]
        names[kernel] = entries.setdefault(_entry(kernel, called), f"kernel{len(entries)}")
    needed = (header for kernel in kernels for routine in kernel.routines for header in routine.headers)
    parts = [f"constexpr int THREADS = {THREADS};"]
    parts += map(source_file, dict.fromkeys(["numbers.cuh", "reductions.cuh", *needed]))
    parts += [f"INLINE void {name}{text}" for text, name in routines.items()]
    parts += [
        f'extern "C" __global__ void __launch_bounds__(THREADS) {name}{text}'
        for text, name in entries.items()
    ]
    return "\n\n".join(parts), names


def _parameters(routine: Routine, prefix: str) -> list[str]:
    return [
        f"{'' if tensor in routine.written else 'const '}{STORED_AS[tensor.dtype]}* {'' if prefix else '__restrict__ '}{prefix}t{at}"
        for at, tensor in enumerate(routine.tensors)
    ]


def _routine(routine: Routine) -> str:
    return f"({', '.join(['int block', *_parameters(routine, '')])}) {{\n{routine.body}\n}}"


def _entry(kernel: Kernel, called: list[str]) -> str:
    parameters, branches, first = [], [], 0
    for number, (routine, name) in enumerate(zip(kernel.routines, called, strict=True)):
        parameters += _parameters(routine, f"r{number}")
        arguments = ", ".join(f"r{number}t{at}" for at in range(len(routine.tensors)))
        branches.append(
            f"if (blockIdx.x < {first + routine.blocks}) {name}(blockIdx.x - {first}, {arguments});"
        )
        first += routine.blocks
    return f"({', '.join(parameters)}) {{\n    " + "\n    else ".join(branches) + "\n}"
