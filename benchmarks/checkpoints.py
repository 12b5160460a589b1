"""The share of training time that checkpoints take at the default `checkpoint_every`.

    python benchmarks/checkpoints.py [--device cuda] [--seconds 65] [--width 256 4096]

Each width trains two hidden layers on Letter with validation, until a signal stops it. The time of a
checkpoint includes fetching the state from the device, the checksum and the sync. Also shown is all that the
host does between blocks of steps, validation aside.
"""

import argparse
import signal
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

from nettrain.engine import Scorer, Trainer
from nettrain.tasks.epochs import Training
from nettrain.tasks.signals import Stopped
from nettrain.tasks.train import train

CONFIG = Path(__file__).parents[1] / "configs" / "letter.yaml"
TIMED = {
    "loop": (Training, "run"),
    "checkpoint": (Training, "_save"),
    "launch": (Trainer, "run"),
    "wait": (Trainer, "finite"),
    "validation": (Scorer, "score"),
}


def timed(function, times):
    def wrapper(*arguments):
        started = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - started)
        return result

    return wrapper


def measure(width, seconds, device, folder):
    times, started = defaultdict(list), []

    def stop_in_time(progress):
        if not started:
            started.append(time.perf_counter())
        if time.perf_counter() > started[0] + seconds:
            signal.raise_signal(signal.SIGTERM)

    overrides = ["train.epochs=1000000", "train.learning_rate=1e-4", "data.valid=0.1"]
    overrides += [f"network.0.dense={width}", f"network.2.dense={width}"]
    with ExitStack() as patches, suppress(Stopped):
        for name, (owner, method) in TIMED.items():
            patches.enter_context(patch.object(owner, method, timed(getattr(owner, method), times[name])))
        train(CONFIG, overrides, out=folder, device=device, watch=stop_in_time)
    return times


def report(width, times, size):
    *periodic, last = times["checkpoint"]
    total, epochs = sum(times["loop"]) - last, len(times["validation"])
    steps, validation = sum(times["launch"]) + sum(times["wait"]), sum(times["validation"])
    rest = total - sum(periodic) - steps - validation
    print(f"width {width}: {epochs:,} epochs in {total:.1f} s")
    saving = sum(periodic)
    print(f"  {len(periodic)} periodic checkpoints: {saving:.3f} s, {saving / total:.3%} of the time")
    print(f"  the last checkpoint: {last:.3f} s for {size / 1e6:.1f} MB")
    if epochs:
        parts = {"steps": steps, "validation": validation, "the rest": rest}
        print(
            "  an epoch:", ", ".join(f"{name} {1e3 * part / epochs:.3f} ms" for name, part in parts.items())
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--seconds", type=float, default=65, help="the first checkpoint comes after 30")
    parser.add_argument("--width", type=int, nargs="+", default=[256, 4096])
    parser.add_argument("--dir", default=".", help="a folder on the disk to measure")
    options = parser.parse_args()
    for width in options.width:
        with tempfile.TemporaryDirectory(dir=options.dir) as folder:
            times = measure(width, options.seconds, options.device, Path(folder))
            report(width, times, Path(folder, "checkpoint.safetensors").stat().st_size)


if __name__ == "__main__":
    main()
