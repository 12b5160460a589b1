"""Runs `nettrain train` as a user does, and reads what it reports."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CACHES = ("XDG_CACHE_HOME", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")  # where a run keeps what it has compiled


def train(config, *settings, **variables):
    """The command's JSON result, and the sum of the epochs' seconds. `variables` join the environment."""
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, "-m", "nettrain", "train", config, *settings, "--out", run, "--json"]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True)
        epochs = Path(run, "metrics.jsonl").read_text().splitlines()
    return json.loads(done.stdout), sum(json.loads(line)["seconds"] for line in epochs)


def share_right(score):
    mistakes = score["mistakes"]["1"] if "mistakes" in score else score["neighbor_mistakes"]
    return 1 - mistakes / score["rows"]
