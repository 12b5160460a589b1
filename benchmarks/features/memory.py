"""Measures peak GPU memory beside eager PyTorch, and the index learner's step as its table grows.

    python -m benchmarks.features.memory [peak] [table]

The peak is what the card itself reports in use while a fresh process trains, so it takes in the data, the
CUDA context, workspaces and whatever an allocator keeps. Nothing else may be using the card.
"""

import multiprocessing
import sys
from dataclasses import replace

import cupy
import numpy as np

from benchmarks.steps import with_nettrain
from benchmarks.steps.workloads import LEARNING_RATE, WORKLOADS
from nettrain.engine.training.timing import step_seconds, stretch_of

# With few inputs, ten million rows are quick to make. The table's rows are as wide as in the workload.
INDEX = replace(WORKLOADS["index"], inputs=16)
TABLE_ROWS = (100_000, 10_000_000)


def train_briefly(trainer, w):
    if trainer == "nettrain":
        stretch = stretch_of(with_nettrain.trainer_of(w), LEARNING_RATE, w.steps)
    else:
        from benchmarks.steps import with_torch

        stretch = with_torch.prepare(w, graph=False)
    stretch()
    stretch()


def peak_bytes(trainer, w):
    before = least = cupy.cuda.runtime.memGetInfo()[0]
    process = multiprocessing.get_context("spawn").Process(target=train_briefly, args=(trainer, w))
    process.start()
    while process.is_alive():
        least = min(least, cupy.cuda.runtime.memGetInfo()[0])
        process.join(0.005)
    assert process.exitcode == 0
    return before - least


def peak():
    print(f"{'wide':14}{'peak GB':>10}")
    for trainer in ("nettrain", "torch-eager"):
        print(f"{trainer:14}{peak_bytes(trainer, WORKLOADS['wide']) / 1e9:10.2f}", flush=True)


def moved_rows(trainer, last):
    """How many of the table's last rows are no longer zero, read where they lie."""
    table = trainer.engine.network.parameters[-1].tensor
    on_card = cupy.ndarray(table.shape, np.float32, trainer.engine.backend.lasting[table])
    return int(on_card[-last:].get().any(axis=1).sum())


def table():
    print(f"{'table rows':>14}{'numbers':>16}{'µs a step':>12}{'of the last 1,000 rows moved':>31}")
    for rows in TABLE_ROWS:
        w = replace(INDEX, classes=rows)
        trainer = with_nettrain.trainer_of(w)
        # A stretch is a whole epoch, in which every row moves.
        seconds = step_seconds(stretch_of(trainer, LEARNING_RATE, trainer.steps_per_epoch), repeats=3)
        print(
            f"{rows:14,}{rows * w.hidden[-1]:16,}{seconds * 1e6:12.1f}{moved_rows(trainer, 1000):31,}",
            flush=True,
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["peak", "table"]:
        {"peak": peak, "table": table}[part]()
