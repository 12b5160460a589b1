"""Times the step on one GPU.

A trainer is a variant of variants.py, or `usual`, `further`, or a pattern such as 'jax*'. Each pair of
variant and workload compiles in a process of its own, beside others, and is timed while all those are
paused. The table has each library's fastest variant, and the ratio is the faster peer's time over ours.

Libraries also choose kernels by timing them. A card serves one process at a time, for milliseconds, so
nettrain and inductor, which take the least of several tries, and XLA, which queues a whole try before it
starts, do so beside the others. cuDNN under PyTorch does neither, and takes a turn alone. With `--jobs 1`
and empty caches, nothing is ever shared.
"""

import argparse
import fnmatch
import importlib
import math
import os
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

from benchmarks.steps.turns import Failure, side_by_side
from benchmarks.steps.variants import EVERY, FURTHER, USUAL, VARIANTS, library_of
from benchmarks.steps.workloads import WORKLOADS

LEAST_SECONDS = 0.05  # of a timed stretch
LONGEST_TRIP, LONGEST_WAIT = 0.001, 15  # seconds: to an idle card and back, and until it is idle
CORES = len(os.sched_getaffinity(0))


def lengthened(stretch):
    def run():
        steps, end = 0, time.perf_counter() + LEAST_SECONDS
        while time.perf_counter() < end:
            steps += stretch()
        return steps

    return run


def card_trip():
    """Gives a function that times a trip to the card and back."""
    import cupy

    number = cupy.zeros(1)
    return partial(timeit.timeit, lambda: (number + 1).get(), number=1)


def await_idle_card(trip):
    """What a paused process has queued still runs, and would take every other turn on the card."""
    deadline = time.perf_counter() + LONGEST_WAIT
    while time.perf_counter() < deadline:
        trips = [trip() for _ in range(300)]
        if max(trips) < LONGEST_TRIP:
            return
    raise RuntimeError("another process keeps the card busy")


def microseconds(variant, workload, alone):
    os.environ.update(VARIANTS[variant].environment)
    library = library_of(variant)
    options = VARIANTS[variant].options | ({"alone": alone} if library == "torch" else {})
    stretch = importlib.import_module(f"benchmarks.steps.with_{library}").prepare(workload, **options)
    return step_microseconds(stretch, alone)


def step_microseconds(stretch, alone):
    # Imported here, so that cpu.py can set the threads first.
    from nettrain.engine.training.timing import step_seconds

    stretch()  # JAX compiles in the first, and records its graphs in the second.
    stretch()
    (trip := card_trip())()
    with alone():
        await_idle_card(trip)
        return step_seconds(lengthened(stretch)) * 1e6


def variants_named(text):
    chosen = []
    for word in text.split(","):
        matches = {"usual": USUAL, "further": FURTHER}.get(word) or fnmatch.filter(VARIANTS, word)
        if not matches:
            raise argparse.ArgumentTypeError(f"{word!r} is none of usual, further, {', '.join(VARIANTS)}")
        chosen += matches
    return chosen


def pairs_of(variants, workloads):
    """In the order in which they start."""
    pairs = [(variant, name) for name in EVERY for variant in USUAL if name in USUAL[variant].workloads]
    pairs += [(variant, name) for variant in FURTHER for name in FURTHER[variant].workloads]
    # Autotuning takes minutes, while the others come and go.
    pairs.sort(key=lambda pair: pair[0] != "torch-autotune")
    return [(variant, name) for variant, name in pairs if variant in variants and name in workloads]


def row_of(name, times):
    """`times` has the microseconds of each variant that gave any."""
    cells, best = [], {}
    for library in "nettrain", "jax", "torch":
        if own := [variant for variant in times if library_of(variant) == library]:
            fastest = min(own, key=times.get)
            best[library] = times[fastest]
        cells.append(f"{times[fastest]:9.1f} {fastest:16}" if own else " " * 26)
    ours = best.pop("nettrain", None)
    ratio = f"{min(best.values()) / ours:5.2f}" if ours and best else ""
    return f"{name:14} {' '.join(cells)} {ratio}".rstrip()


def share_machine(at_once, logs):
    os.environ.update(JAX_PLATFORMS="cuda", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(max(4, CORES // at_once)))
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(logs / "jax"))  # Variants share XLA's tuning.


def add_options(parser):
    parser.add_argument("--trainers", type=variants_named, default="*")
    parser.add_argument("--deadline", type=float, default=math.inf, help="seconds until the rest is given up")
    parser.add_argument("--jobs", type=int, default=min(CORES, 16), help="each takes about 4 GB of the card")
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))


def main(arguments, parser):
    if unknown := [name for name in arguments.workloads if name not in EVERY]:
        parser.error(f"{unknown[0]!r} is none of {', '.join(EVERY)}")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not (pairs := pairs_of(arguments.trainers, arguments.workloads)):
        parser.error("none of these trainers is tried on these workloads. See benchmarks/steps/variants.py.")

    logs, began = Path(tempfile.mkdtemp(prefix="steps-")), time.monotonic()
    share_machine(min(arguments.jobs, len(pairs)), logs)
    jobs = {(variant, name): partial(microseconds, variant, WORKLOADS[name]) for variant, name in pairs}
    times = {name: {} for name in arguments.workloads}
    for (variant, name), result in side_by_side(jobs, arguments.jobs, arguments.deadline, logs):
        if not isinstance(result, Failure):
            times[name][variant], result = result, f"{result:.1f} µs"
        print(f"{time.monotonic() - began:3.0f} s  {variant} on {name}: {result}", flush=True)
    print(f"\n{'µs a step':14} {'nettrain':>9}{'JAX':>27}{'PyTorch':>27}{'ratio':>23}")
    for name, row in times.items():
        print(row_of(name, row))
    return int(sum(map(len, times.values())) < len(pairs))
