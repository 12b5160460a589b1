"""Training on rows that are not held where the steps run.

    python -m benchmarks.features.streaming host [WORKLOAD ...]     fed from the host, or held on the GPU
    python -m benchmarks.features.streaming disk [--cap GB] [FORMAT ...]   on three times a cap on memory

The cap is `ulimit -d`. It counts all that a process allocates, but not the file pages that the system keeps
as long as it has memory to spare. So the run shows that the data need not fit, not how fast the disk is.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.steps.workloads import LEARNING_RATE, WORKLOADS
from nettrain.engine.training.timing import step_seconds, stretch_of

FEATURES, CLASSES, SHARD_ROWS = 512, 10, 16384
FORMATS = {
    "npy": {"train": {"inputs": "x.npy", "labels": "y.npy"}},
    "parquet": {"train": "part-*.parquet", "label": "label"},
    "csv": {"train": "all.csv", "label": "label"},
}


def compare_with_host(names):
    from benchmarks.steps.with_nettrain import examples_of, trainer_of

    print(f"{'µs a step':10} {'device':>8} {'host':>8} {'rate':>6} {'GB/s fed':>9}")
    for name in names:
        w, times = WORKLOADS[name], {}
        examples = examples_of(w)
        for residency in ("device", "host"):
            trainer = trainer_of(w, replace(examples, residency=residency))
            times[residency] = step_seconds(stretch_of(trainer, LEARNING_RATE, w.steps), repeats=9)
        held, fed = times.values()
        flow = 2 * w.batch * w.inputs / fed / 1e9
        print(f"{name:10} {held * 1e6:8.1f} {fed * 1e6:8.1f} {held / fed:6.0%} {flow:9.1f}", flush=True)


def shards(count):
    """Rows whose class is the largest of their first features."""
    for seed in range(count):
        numbers = np.random.default_rng(seed).standard_normal((SHARD_ROWS, FEATURES), np.float32)
        yield numbers, numbers[:, :CLASSES].argmax(axis=1)


def write_data(format, folder, count):
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    if format == "npy":
        rows = count * SHARD_ROWS
        x = np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, (rows, FEATURES))
        y = np.lib.format.open_memmap(folder / "y.npy", "w+", np.int64, (rows,))
        for at, shard in zip(range(0, rows, SHARD_ROWS), shards(count), strict=True):
            x[at : at + SHARD_ROWS], y[at : at + SHARD_ROWS] = shard
        return
    for number, (numbers, labels) in enumerate(shards(count)):
        table = pa.table({f"x{at}": column for at, column in enumerate(numbers.T)} | {"label": labels})
        if format == "parquet":
            pyarrow.parquet.write_table(table, folder / f"part-{number:04}.parquet", use_dictionary=False)
        else:
            with (folder / "all.csv").open("ab") as file:
                pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not number))


def train_under(cap, folder, *overrides):
    """Seconds from start to exit, and the scores."""
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "nettrain", "train", "net.yaml", *overrides, "--device", "cpu", "--json"],
        cwd=folder,
        env=os.environ | {"XDG_CACHE_HOME": str(folder / "cache")},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
        stdout=subprocess.PIPE,
        check=True,
    )
    return time.perf_counter() - began, json.loads(done.stdout)


def train_from_disk(formats, cap):
    count, lines = -(-3 * cap // (4 * FEATURES * SHARD_ROWS)), []
    for format in formats:
        with tempfile.TemporaryDirectory() as name:
            write_data(format, folder := Path(name), count)
            size = sum(path.stat().st_size for path in folder.iterdir())
            config = {
                "data": FORMATS[format] | {"test": 0.02},
                "network": [{"dense": 64}, "relu", "softmax"],
                "train": {"epochs": 1, "batch_size": 256, "learning_rate": 0.01},
            }
            (folder / "net.yaml").write_text(json.dumps(config))
            (first, _), (again, scores) = train_under(cap, folder), train_under(cap, folder)
            right = 1 - scores["test"]["mistakes"]["1"] / scores["test"]["rows"]
            lines.append(f"{format:8} {size / 1e9:8.2f} {first:9.1f} {again:9.1f} {right:9.1%}")
    print(f"{count * SHARD_ROWS:,} rows of {FEATURES} numbers, one epoch, under a cap of {cap / 1e9:.2f} GB")
    print(f"{'':8} {'file, GB':>8} {'first, s':>9} {'again, s':>9} {'accuracy':>9}", *lines, sep="\n")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("residency", choices=["host", "disk"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--cap", type=float, default=0.6, help="in GB")
    arguments = parser.parse_intermixed_args()
    if arguments.residency == "host":
        compare_with_host(arguments.names or ["speech", "glu"])
    else:
        train_from_disk(arguments.names or FORMATS, int(arguments.cap * 1e9))


if __name__ == "__main__":
    main()
