"""Trains shipped configs as they stand, and prints their test scores.

    python -m benchmarks.accuracy [--jobs N] [CONFIG ...]

A config whose data is not there is left out. The seconds are the epochs' sum, and mean most with one job.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def summary(config):
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, "-m", "nettrain", "train", config, "--out", run, "--json"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            return f"{config.stem:20} left out: {done.stderr.partition('Error: ')[2].splitlines()[:1]}"
        seconds = sum(
            json.loads(line)["seconds"] for line in Path(run, "metrics.jsonl").read_text().splitlines()
        )
    result = json.loads(done.stdout)
    score = result.get("test") or result["valid"]
    if "rmse" in score:
        figure = f"RMSE {score['rmse']:.2f}"
    else:
        mistakes = score["mistakes"]["1"] if "mistakes" in score else score["neighbor_mistakes"]
        figure = f"{1 - mistakes / score['rows']:.2%}"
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
