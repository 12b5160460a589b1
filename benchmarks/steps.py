"""Times a training step in nettrain and its peers, on one GPU in one run.

    python -m benchmarks.steps [--trainers nettrain,jax,torch-compile] [WORKLOAD ...]

Each trainer has a process of its own, and the card to itself. The ratio is the fastest peer's time over ours.
"""

import argparse
import gc
import importlib
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.images.workloads import IMAGES
from benchmarks.sequences.workloads import SEQUENCES
from benchmarks.workloads import COMPARED, WORKLOADS
from nettrain.engine.timing import step_seconds

TRAINERS = ["nettrain", "jax", "torch-graph", "torch-compile", "torch-eager"]


def prepare(trainer, name):
    library, *mode = trainer.split("-")
    package = "benchmarks" + ".sequences" * (name in SEQUENCES) + ".images" * (name in IMAGES)
    workload = (WORKLOADS | IMAGES | SEQUENCES)[name]
    return importlib.import_module(f"{package}.with_{library}").prepare(workload, *mode)


def microseconds(trainer, name):
    gc.collect()  # Frees the previous workload.
    return step_seconds(prepare(trainer, name)) * 1e6


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--trainers", default=",".join(TRAINERS[:4]))
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS, *IMAGES, *SEQUENCES])
    arguments = parser.parse_args()
    trainers, times = arguments.trainers.split(","), {name: {} for name in arguments.workloads}
    for trainer in trainers:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            for name in (name for name in times if name in (*COMPARED, *SEQUENCES) or trainer == "nettrain"):
                times[name][trainer] = process.submit(microseconds, trainer, name).result()
                print(f"{trainer} on {name}: {times[name][trainer]:.1f} µs", file=sys.stderr)

    print(f"{'µs a step':14}", *(f"{trainer:>14}" for trainer in trainers), f"{'ratio':>7}")
    for name, row in times.items():
        cells = (f"{row[trainer]:14.1f}" if trainer in row else " " * 14 for trainer in trainers)
        peers = [time for trainer, time in row.items() if trainer != "nettrain"]
        ratio = f"{min(peers) / row['nettrain']:7.2f}" if peers and "nettrain" in row else ""
        print(f"{name:14}", *cells, ratio)


if __name__ == "__main__":
    main()
