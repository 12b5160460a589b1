"""Trains shipped configs as they stand, and prints their test scores.

    python -m benchmarks.accuracy [--jobs N] [CONFIG ...]

A config whose data is not there is left out. The seconds are the epochs' sum, and mean most with one job.
"""

import argparse
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.running import share_right, train


def summary(config):
    try:
        result, seconds = train(config)
    except subprocess.CalledProcessError as failure:
        return f"{config.stem:20} left out: {failure.stderr.partition('Error: ')[2].splitlines()[:1]}"
    score = result.get("test") or result["valid"]
    figure = f"RMSE {score['rmse']:.2f}" if "rmse" in score else f"{share_right(score):.2%}"
    split = "test" if "test" in result else "valid"
    return f"{config.stem:20} {figure:>10} on {split:5} {seconds:7.1f} s on {result['device']}"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("configs", nargs="*", type=Path, default=sorted(Path("configs").glob("*.yaml")))
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for line in pool.map(summary, arguments.configs):
            print(line, flush=True)


if __name__ == "__main__":
    main()
