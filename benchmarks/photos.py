"""`init`, `train` and `eval` on folders of images, with empty caches.

    python -m benchmarks.photos TRAIN TEST [init's options and KEY=VALUE ...]

It prints each command's seconds, and the accuracy on TEST, which chooses nothing. Downloads count too, unless
huggingface_hub has them already.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.running import CACHES


def timed(*arguments, folder):
    caches = dict.fromkeys(CACHES, folder)
    caches["HF_HOME"] = os.environ.get("HF_HOME", Path.home() / ".cache/huggingface")
    started, before = time.perf_counter(), os.times()
    command = [sys.executable, "-m", "nettrain", *arguments]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | caches).stdout
    after = os.times()
    used = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"{arguments[0]:6}{time.perf_counter() - started:7.1f} s{used:7.1f} CPU-seconds", flush=True)
    return output


def main():
    train, test, *options = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        config, run = Path(folder, "photos.yaml"), Path(folder, "run")
        timed("init", train, *options, "-o", config, folder=folder)
        timed("train", config, "--out", run, folder=folder)
        score = json.loads(timed("eval", run, test, "--json", folder=folder))
    right = score["rows"] - score["mistakes"]["1"]
    print(f"{right / score['rows']:.1%} right: {right:,} of {score['rows']:,}")


if __name__ == "__main__":
    main()
