"""`nettrain init` and `train` on sets of the UCR and UEA archives, scored on their test files.

    python -m benchmarks.series FOLDER [--device cpu]

The folder holds NAME_TRAIN.ts and NAME_TEST.ts, packed or not.
"""

import argparse
import resource
import statistics
import tempfile
import time
from pathlib import Path

import nettrain
from nettrain.tasks.init import init


def cpu_seconds():
    """Of this process, and of the C compiler that it runs."""
    uses = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(use.ru_utime + use.ru_stime for use in uses)


def measure(training, folder, device):
    """The percentage right, and the seconds of wall-clock and of CPU time."""
    began, used = time.perf_counter(), cpu_seconds()
    model = nettrain.train(init(training, output=folder / "config.yaml"), out=folder / "run", device=device)
    times = time.perf_counter() - began, cpu_seconds() - used
    score = model.evaluate(training.with_name(training.name.replace("_TRAIN", "_TEST")))
    return 100 - 100 * score["mistakes"]["1"] / score["rows"], *times


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="auto")
    arguments, percentages = parser.parse_args(), []
    for training in sorted(arguments.folder.glob("*_TRAIN.ts*")):
        with tempfile.TemporaryDirectory() as folder:
            right, wall, cpu = measure(training, Path(folder), arguments.device)
        percentages.append(right)
        name = training.name.partition("_TRAIN")[0]
        print(f"{name:24} {right:5.1f}% right {wall:6.1f} s, {cpu:6.1f} CPU-s", flush=True)
    print(f"{'mean':24} {statistics.fmean(percentages):5.1f}%")


if __name__ == "__main__":
    main()
