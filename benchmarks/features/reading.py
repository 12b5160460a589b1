"""Time and peak memory from a CSV file to rows that are ready to train on, and of `predict`.

    python -m benchmarks.features.reading [--rows 60000] [--repeats 5]

Each measurement is a fresh process; the contenders take turns. Times leave out imports, and include the
fingerprint that training stores. Linux only, for its peak memory.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

COLUMNS = 784


def write_table(path, rows, kind):
    """Pixels are mostly 0, as MNIST's are. Decimals have four places."""
    random = np.random.default_rng(0)
    with pa.OSFile(str(path), "w") as file:
        for start in range(0, rows, 5000):
            size = (COLUMNS, min(5000, rows - start))
            if kind == "pixels":
                values = random.integers(1, 256, size) * (random.random(size) < 0.2)
            else:
                values = random.normal(size=size).round(4)
            columns = {"label": random.integers(0, 10, size[1])} | {
                f"x{at}": each for at, each in enumerate(values)
            }
            pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=not start))
    return path


def peak_megabytes():
    """Not getrusage, whose figure starts from the parent's."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def run_job(job, path):
    from nettrain.cli import main
    from nettrain.data import load
    from nettrain.data.readers.text import reader  # noqa: F401
    from nettrain.data.settings import DataSettings
    from nettrain.data.source import Source

    pa.array([0])  # pyarrow imports pandas, where that is installed, on its first conversion.
    output = path.with_name("predictions.csv")
    jobs = {
        "pyarrow": lambda: pyarrow.csv.read_csv(path),
        "nettrain": lambda: load(DataSettings(Source(path), label="label"), "classes").train.fingerprint,
        "predict": lambda: main(
            ["predict", str(path.with_name("run")), str(path), "-o", str(output), "--device", "cpu"],
            standalone_mode=False,
        ),
    }
    start, cpu = time.perf_counter(), time.process_time()
    jobs[job]()
    print(json.dumps([time.perf_counter() - start, time.process_time() - cpu, peak_megabytes()]))


def measure(jobs, repeats):
    """The median seconds and highest peak of each (job, path)."""
    results = {job: [] for job in jobs}
    for _ in range(repeats):
        for job, path in jobs:
            done = subprocess.run(
                [sys.executable, __file__, "--job", job, path], capture_output=True, text=True, check=True
            )
            results[job, path].append(json.loads(done.stdout.splitlines()[-1]))
    summary = []
    for (job, path), runs in results.items():
        seconds, cpu, peaks = zip(*runs, strict=True)
        summary.append((statistics.median(seconds), max(peaks)))
        print(
            f"  {job:9}{path.name:20}{summary[-1][0]:6.2f} s ({min(seconds):.2f} to {max(seconds):.2f}), "
            f"{statistics.median(cpu):5.2f} s of CPU, {max(peaks):5.0f} MB"
        )
    return summary


def compare_reading(folder, rows, kind, repeats):
    small, large = (write_table(folder / f"{kind}-{count}.csv", count, kind) for count in (rows // 10, rows))
    print(f"{rows:,} × {COLUMNS + 1} {kind}, {large.stat().st_size / 1e6:.0f} MB of text")
    theirs, ours, tenth = measure([("pyarrow", large), ("nettrain", large), ("nettrain", small)], repeats)
    print(f"  time against pyarrow: {ours[0] / theirs[0]:.2f} (aim: under 1.5)")
    print(f"  peak memory: {ours[1]:.0f} MB (aim: under {3 * rows * COLUMNS * 4 / 1e6 + 300:.0f})")
    print(f"  time for ten times the rows: {ours[0] / tenth[0]:.1f} (aim: at most 12)")


def compare_predicting(folder, rows):
    import nettrain

    paths = [
        write_table(folder / f"pixels-{count}.csv", count, "pixels") for count in (rows // 10, rows, 3 * rows)
    ]
    config = {
        "data": {"train": str(paths[0]), "label": "label"},
        "network": ["softmax"],
        "train": {"epochs": 1},
    }
    nettrain.train(config, out=folder / "run", device="cpu")
    print("predict (aim: memory does not grow with the file)")
    measure([("predict", path) for path in paths], 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=60_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--job", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        return run_job(options.job[0], Path(options.job[1]))
    print(f"{pa.cpu_count()} threads, load average {os.getloadavg()[0]:.1f}, pyarrow {pa.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("pixels", "decimals"):
            compare_reading(Path(folder), options.rows, kind, options.repeats)
        compare_predicting(Path(folder), options.rows)


if __name__ == "__main__":
    main()
