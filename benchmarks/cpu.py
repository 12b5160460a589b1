"""Times a training step on the CPU in nettrain, JAX and PyTorch, and then whole commands.

    python -m benchmarks.cpu [--cores N] [--rounds N] [--cpu-time] [NAME ...]

All train in float32 with AdamW on shuffled rows. They take turns, so that a busy moment falls on all alike.
A peer is timed in several settings, and its fastest counts. The ratio is the faster peer's time over ours.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.workloads import LEARNING_RATE, WEIGHT_DECAY, WORKLOADS

STEPS = {"tiny": 256, "small": 32, "residual": 2, "conv": 2}  # in a timed stretch
LETTER = Path(__file__).parents[1] / "configs" / "letter.yaml"


def take_cores(count):
    """Must come before any library starts its threads. It takes no core twice while others are left."""
    allowed = sorted(os.sched_getaffinity(0))
    siblings = [Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") for cpu in allowed]
    cores = [path.read_text() if path.exists() else path for path in siblings]
    spread = sorted(range(len(allowed)), key=lambda place: cores[:place].count(cores[place]))
    os.sched_setaffinity(0, [allowed[place] for place in spread[:count]])
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], str(count))
    os.environ.update(threads, JAX_PLATFORMS="cpu")


def rows_of(w):
    import numpy as np

    return np.random.default_rng(0).standard_normal((w.rows, w.inputs), np.float32)


def in_nettrain(w):
    from benchmarks.with_nettrain import labelled, trainer_of
    from nettrain.engine.timing import stretch_of

    return stretch_of(trainer_of(w, labelled(w, rows_of(w)), "cpu"), LEARNING_RATE, at_least=w.steps)


def in_jax(w, unroll):
    from benchmarks.with_jax import prepare

    return prepare(w, unroll=unroll)


def in_torch(w):
    import torch

    from benchmarks.with_torch import network_of

    network, x, y = network_of(w, "cpu"), torch.from_numpy(rows_of(w)), torch.randint(w.classes, (w.rows,))
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)

    def stretch():
        for rows in torch.randperm(w.rows).split(w.batch):
            torch.nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
        return w.steps

    return stretch


def contenders(name):
    """For each library, what prepares a stretch of work in each of its settings."""
    if name == "resnet18":
        from benchmarks import resnet

        return {
            "nettrain": [resnet.in_nettrain],
            "JAX": [partial(resnet.in_jax, batch) for batch in (1, resnet.IMAGES)],
            "PyTorch": [partial(resnet.in_torch, batch) for batch in (1, resnet.IMAGES)],
        }
    w = replace(WORKLOADS[name], steps=STEPS.get(name, 8), least_rows=0, dtype="float32")
    # A scan that is unrolled all the way is no loop, and XLA runs convolutions faster outside loops.
    unrolls = (1, 8) if w.steps > 8 else (w.steps,) if w.channels else (1, w.steps)
    return {
        "nettrain": [partial(in_nettrain, w)],
        "JAX": [partial(in_jax, w, unroll) for unroll in unrolls],
        "PyTorch": [partial(in_torch, w)],
    }


def step_seconds(name, rounds, clock, pause):
    """Each library's median in its best setting, after a stretch that is not counted."""
    stretches = [(library, prepare()) for library, each in contenders(name).items() for prepare in each]
    times = {each: [] for each in stretches}
    for _ in range(1 + rounds):
        for (_, stretch), seconds in times.items():
            time.sleep(pause)  # The last one's idle threads still spin on the cores.
            began = clock()
            steps = stretch()
            seconds.append((clock() - began) / steps)
    best = {}
    for (library, _), seconds in times.items():
        best[library] = min(best.get(library, float("inf")), statistics.median(seconds[1:]))
    return best


def command(*arguments, **variables):
    """Its output, wall seconds and use of resources."""
    began, line = time.perf_counter(), [sys.executable, "-m", "nettrain", *arguments]
    with subprocess.Popen(line, stdout=subprocess.PIPE, env=os.environ | variables) as process:
        output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    assert status == 0
    return output, time.perf_counter() - began, usage


def time_commands():
    print(f"nettrain --help: {min(command('--help')[1] for _ in range(3)):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for run in "first", "second":
            arguments = ("train", LETTER, "--device=cpu", "--json", "--out", Path(folder, run))
            output, seconds, usage = command(*arguments, XDG_CACHE_HOME=folder)
            test = json.loads(output)["test"]
            print(
                f"nettrain train {LETTER.name}, {run} run: {seconds:.2f} s, "
                f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB at the peak, "
                f"{1 - test['mistakes']['1'] / test['rows']:.2%} right on the test rows",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --cores 1")
    parser.add_argument("names", nargs="*", help="of workloads, resnet18 or commands. The default is most.")
    arguments = parser.parse_args()
    take_cores(arguments.cores)
    names = arguments.names or ["commands", *STEPS, "resnet18"]
    if "commands" in names:
        time_commands()  # Before the peers are imported: a child's peak memory starts from its parent's.
    clock, pause = (time.process_time, 0) if arguments.cpu_time else (time.perf_counter, 0.05)
    print(f"{'ms a step':12}{'nettrain':>10}{'JAX':>10}{'PyTorch':>10}{'ratio':>7}")
    for name in (name for name in names if name != "commands"):
        ours, *peers = step_seconds(name, arguments.rounds, clock, pause).values()
        cells = "".join(f"{seconds * 1e3:10.3f}" for seconds in (ours, *peers))
        print(f"{name:12}{cells}{min(peers) / ours:7.2f}", flush=True)


if __name__ == "__main__":
    main()
