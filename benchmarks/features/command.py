"""Times the whole of `nettrain train configs/fashion-mnist.yaml` beside an equal script in JAX.

    python -m benchmarks.features.command [--data FOLDER] [--warm-runs N] [--profile]
                                          [--device cpu] [--epochs N]

Each runs first with empty caches of compiled kernels and tuning, and then with what that run left in them.
"""

import argparse
import json
import os
import pstats
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.jobs import job

ROOT = Path(__file__).parents[2]
CACHES = (*job.CACHES, "JAX_COMPILATION_CACHE_DIR")
SETTINGS = {
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",  # By default it keeps only what was slow to compile.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "PYTHONDONTWRITEBYTECODE": "",
}


def nettrain_line(arguments, out):
    files = [
        f"data.{split}.{key}={arguments.data / f'{prefix}-{name}-ubyte.gz'}"
        for split, prefix in (("train", "train"), ("test", "t10k"))
        for key, name in (("inputs", "images-idx3"), ("labels", "labels-idx1"))
    ]
    options = [f"train.epochs={arguments.epochs}", "--device", arguments.device, "--out", out, "--json"]
    return ["-m", "nettrain", "train", "configs/fashion-mnist.yaml", *files, *options]


def jax_line(arguments, out):
    return ["-m", "benchmarks.features.fashion_in_jax", arguments.data, out, str(arguments.epochs)]


def python(line, caches, device):
    """Its output, and its seconds from start to exit."""
    folders = {name: str(caches / name) for name in CACHES}
    environment = os.environ | SETTINGS | folders | {"JAX_PLATFORMS": device}
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *line], cwd=ROOT, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout, time.perf_counter() - began


def measure(name, line_of, modules, arguments, scratch):
    """Gives the cold and the warm seconds."""
    # Python's own bytecode is no such cache, since installing makes it.
    python(["-c", f"import {modules}"], scratch / "unused", arguments.device)
    times = []
    for _ in range(1 + arguments.warm_runs):
        line = line_of(arguments, tempfile.mkdtemp(dir=scratch))
        output, seconds = python(line, scratch / name, arguments.device)
        times.append(seconds)
    test, cold, warm = json.loads(output)["test"], times[0], statistics.median(times[1:])
    print(f"{name:10}{cold:8.2f}{warm:8.2f}{1 - test['mistakes']['1'] / test['rows']:15.2%}", flush=True)
    return cold, warm


def profile(arguments, scratch):
    line = ["-m", "cProfile", "-o", scratch / "profile", *nettrain_line(arguments, scratch / "profiled")]
    python(line, scratch / "nettrain", arguments.device)
    stats = pstats.Stats(str(scratch / "profile"))
    stats.sort_stats("cumulative").print_stats(r"nettrain/|cupy/__init__", 30)
    stats.strip_dirs().sort_stats("time").print_stats(30)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=os.path.abspath, default=ROOT / "data" / "fashion-mnist")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--warm-runs", type=int, default=1)
    parser.add_argument("--profile", action="store_true", help="show where a warm run of nettrain goes")
    arguments = parser.parse_args()
    arguments.data = Path(arguments.data)
    modules = "nettrain.cli.train, nettrain.tasks.training.train, nettrain.backends.cuda.backend"
    modules += ", nettrain.backends.cuda.runtime.cublas" * (arguments.device == "cuda")
    print(f"{'seconds':10}{'cold':>8}{'warm':>8}{'test accuracy':>15}")
    with tempfile.TemporaryDirectory() as scratch:
        ours = measure("nettrain", nettrain_line, modules, arguments, Path(scratch))
        theirs = measure("jax", jax_line, "benchmarks.features.fashion_in_jax", arguments, Path(scratch))
        print(f"{'ratio':10}{theirs[0] / ours[0]:8.2f}{theirs[1] / ours[1]:8.2f}", flush=True)
        if arguments.profile:
            profile(arguments, Path(scratch))


if __name__ == "__main__":
    main()
