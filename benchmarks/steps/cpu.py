"""Times the step on the CPU, in float32.

The libraries take turns, so that a busy moment falls on all alike. A peer is timed in several settings, and
its fastest counts. `inference` is ResNet-18's forward pass.
"""

import os
import statistics
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.steps.workloads import WORKLOADS

# A CPU gets fewer steps to a timed stretch, and for the U-Net smaller and fewer pictures.
SIZES = {
    "tiny": {"steps": 256, "least_rows": 0},
    "small": {"steps": 32, "least_rows": 0},
    "residual": {"steps": 2, "least_rows": 0},
    "conv": {"steps": 2, "least_rows": 0},
    "lstm_small": {"steps": 8},
    "unet": {"steps": 2, "side": 128, "batch": 4},
    "minilm": {"steps": 2},
}
# JAX's unrollings. A scan that is unrolled all the way is no loop, and XLA convolves faster outside loops.
UNROLLS = {
    "tiny": (1, 8),
    "small": (1, 8),
    "residual": (1, 2),
    "conv": (2,),
    "lstm_small": (1, 4),
    "unet": (2,),
    "minilm": (2,),
}


def take_cores(count):
    """Must come before any library starts its threads. It takes no core twice while others are left."""
    allowed = sorted(os.sched_getaffinity(0))
    siblings = [Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") for cpu in allowed]
    cores = [path.read_text() if path.exists() else path for path in siblings]
    spread = sorted(range(len(allowed)), key=lambda place: cores[:place].count(cores[place]))
    os.sched_setaffinity(0, [allowed[place] for place in spread[:count]])
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], str(count))
    os.environ.update(threads, JAX_PLATFORMS="cpu")


def stretches_of(name):
    """Returns each library's functions that run some steps, one for each of its settings."""
    from benchmarks.steps import inference, with_jax, with_nettrain, with_torch

    if name == "inference":
        return {
            "nettrain": [inference.in_nettrain()],
            "JAX": [inference.in_jax(batch) for batch in (1, inference.IMAGES)],
            "PyTorch": [inference.in_torch(batch) for batch in (1, inference.IMAGES)],
        }
    w = replace(WORKLOADS[name], dtype="float32", **SIZES[name])
    return {
        "nettrain": [with_nettrain.prepare(w, "cpu")],
        "JAX": [with_jax.prepare(w, unroll=unroll) for unroll in UNROLLS[name]],
        "PyTorch": [with_torch.prepare_eager(w)],
    }


def step_seconds(name, rounds, clock, pause):
    """Each library's median in its best setting, after a stretch that is not counted."""
    libraries = stretches_of(name)
    times = {(library, stretch): [] for library, stretches in libraries.items() for stretch in stretches}
    for _ in range(1 + rounds):
        for (_, stretch), seconds in times.items():
            time.sleep(pause)  # The last one's idle threads still spin on the cores.
            began = clock()
            steps = stretch()
            seconds.append((clock() - began) / steps)
    best = {}
    for (library, _), seconds in times.items():
        best[library] = min(best.get(library, float("inf")), statistics.median(seconds[1:]))
    return best


def add_options(parser):
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --cores 1")
    parser.add_argument("workloads", nargs="*", default=[*SIZES, "inference"])


def main(arguments, parser):
    if unknown := [name for name in arguments.workloads if name not in (*SIZES, "inference")]:
        parser.error(f"{unknown[0]!r} is none of {', '.join(SIZES)}, inference")
    take_cores(arguments.cores)
    clock, pause = (time.process_time, 0) if arguments.cpu_time else (time.perf_counter, 0.05)
    print(f"{'ms a step':12}{'nettrain':>10}{'JAX':>10}{'PyTorch':>10}{'ratio':>7}")
    for name in arguments.workloads:
        ours, *peers = step_seconds(name, arguments.rounds, clock, pause).values()
        cells = "".join(f"{seconds * 1e3:10.3f}" for seconds in (ours, *peers))
        print(f"{name:12}{cells}{min(peers) / ours:7.2f}", flush=True)
