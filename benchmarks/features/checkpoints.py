"""The share of training time that checkpoints take at the default `checkpoint_every`.

    python -m benchmarks.features.checkpoints [--device cuda] [--seconds 65] [--width 256 4096]

Each width trains two hidden layers on Letter with validation, until a signal stops it. The time of a
checkpoint includes fetching the state from the device, the checksum and the sync.
"""

import argparse
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from nettrain.tasks.training.epochs import Training
from nettrain.tasks.training.signals import Stopped
from nettrain.tasks.training.train import train

CONFIG = Path(__file__).parents[2] / "configs" / "letter.yaml"


def measure(width, seconds, device, folder):
    """The seconds of training from its first block on, and those of each checkpoint."""
    save, writes, blocks = Training._save, [], []

    def timed_save(training):
        started = time.perf_counter()
        model = save(training)
        writes.append(time.perf_counter() - started)
        return model

    def stop_in_time(progress):
        blocks.append(time.perf_counter())
        if blocks[-1] > blocks[0] + seconds:
            signal.raise_signal(signal.SIGTERM)

    overrides = ["train.epochs=1000000", "train.learning_rate=1e-4", "data.valid=0.1"]
    overrides += [f"network.0.dense={width}", f"network.2.dense={width}"]
    with patch.object(Training, "_save", timed_save), suppress(Stopped):
        train(CONFIG, overrides, out=folder, device=device, watch=stop_in_time)
    return blocks[-1] - blocks[0], writes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--seconds", type=float, default=65, help="the first checkpoint comes after 30")
    parser.add_argument("--width", type=int, nargs="+", default=[256, 4096])
    parser.add_argument("--dir", default=".", help="a folder on the disk to measure")
    options = parser.parse_args()
    print("width  size (MB)  trained (s)  periodic  their share  the last (s)")
    for width in options.width:
        with tempfile.TemporaryDirectory(dir=options.dir) as folder:
            total, (*periodic, last) = measure(width, options.seconds, options.device, Path(folder))
            size = Path(folder, "checkpoint.safetensors").stat().st_size / 1e6
        print(
            f"{width:5}{size:11.1f}{total:13.1f}{len(periodic):10}{sum(periodic) / total:13.3%}{last:14.3f}"
        )


if __name__ == "__main__":
    main()
