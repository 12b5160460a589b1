"""Measures what ten times the rows, columns, classes or category values cost.

    python -m benchmarks.features.growth [rows] [columns] [classes] [values]

Each command runs on the CPU in a fresh process, after a tiny run of the same command. So starting Python,
imports and compiling, which would flatter every ratio, count in neither the time nor the memory. Time is CPU
time, and memory is how far the peak rises. It fails if a ratio is over the limit.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner

LIMIT = 15
REPEATS = 2  # The least counts, since other work on the machine can only add.
LEAST_MB = 10  # A smaller rise is mostly the allocator's rounding.
CONFIG = """\
data: {train: t.csv, label: y, valid: 0.1}
network: [dense: 16, relu, softmax]
train: {epochs: 2, embedding_updates: sparse}
"""
INIT = "init t.csv --label y -o init.yaml"
TRAIN = "train net.yaml --out run --device cpu"
PREDICT = "predict run t.csv -o out.csv --device cpu"
CONFUSION = "eval run t.csv --confusion --device cpu"
EXPORT = "export run -o model.onnx"

# What grows, its smaller size, the table for a size, and the commands.
CASES = {
    "rows": (50_000, lambda size: table(rows=size), [INIT, TRAIN, PREDICT]),
    "columns": (5_000, lambda size: table(rows=50, columns=size), [INIT, TRAIN, PREDICT, EXPORT]),
    "classes": (1_000, lambda size: table(rows=20_000, classes=size), [INIT, TRAIN, CONFUSION]),
    "values": (30_000, lambda size: table(rows=3 * size, values=size), [INIT, TRAIN, PREDICT, EXPORT]),
}


def table(rows, columns=10, classes=2, values=3):
    """One column in ten is categories."""
    random, texts = np.random.default_rng(0), max(columns // 10, 1)
    numbers = pd.DataFrame(random.normal(size=(rows, columns - texts)).round(3)).add_prefix("x")
    codes = random.permuted(np.tile(np.arange(rows) % values, (texts, 1)), axis=1).T
    words = pd.DataFrame(np.char.add("v", codes.astype(str)), dtype=object).add_prefix("c")
    labels = pd.Series(np.char.add("k", (np.arange(rows) % classes).astype(str)), name="y")
    return pd.concat([numbers, words, labels], axis=1)


def write(folder, case, size):
    folder.mkdir()
    (CASES[case][1](size) if size else table(300, values=100)).to_csv(folder / "t.csv", index=False)
    (folder / "net.yaml").write_text(CONFIG)


def run(folder, command):
    from nettrain.cli import main

    with chdir(folder):
        Path("init.yaml").unlink(missing_ok=True)
        result = CliRunner().invoke(main, command.split() + ["--overwrite"] * (command == TRAIN))
    assert result.exit_code == 0, result.output


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def cost(tiny, folder, command):
    run(tiny, command)
    began, before = time.process_time(), peak_mb()
    run(folder, command)
    return time.process_time() - began, max(peak_mb() - before, LEAST_MB)


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def measure(case, root):
    """Prints a line for each command, and yields its ratios."""
    small, _, commands = CASES[case]
    tiny, *folders = (root / f"{case}-{size}" for size in (0, small, 10 * small))
    for folder, size in zip((tiny, *folders), (0, small, 10 * small), strict=True):
        in_fresh_process(write, folder, case, size)  # A child inherits its parent's peak.
    for command in commands:
        runs = [[in_fresh_process(cost, tiny, each, command) for each in folders] for _ in range(REPEATS)]
        (seconds, mb), (more_seconds, more_mb) = np.min(runs, axis=0)
        print(
            f"{case:8}{small:7,} {command.split()[0]:8}{seconds:7.2f}{more_seconds:7.2f}"
            f"{more_seconds / seconds:7.1f}{mb:7.0f}{more_mb:7.0f}{more_mb / mb:7.1f}",
            flush=True,
        )
        yield from (more_seconds / seconds, more_mb / mb)


if __name__ == "__main__":
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # Idle threads spin, and count.
    print(
        f"{'':8}{'from':>7} {'':8}"
        + "".join(f"{name:>7}" for name in ("s", "10× s", "ratio", "MB", "10× MB", "ratio"))
    )
    with tempfile.TemporaryDirectory() as root:
        worst = max(ratio for case in sys.argv[1:] or CASES for ratio in measure(case, Path(root)))
    sys.exit(f"A ratio of {worst:.1f} is over the limit of {LIMIT}." if worst > LIMIT else 0)
