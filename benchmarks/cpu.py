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
from pathlib import Path

from benchmarks.images.workloads import IMAGES
from benchmarks.sequences.workloads import SEQUENCES
from benchmarks.workloads import LEARNING_RATE, WEIGHT_DECAY, WORKLOADS

STEPS = {"tiny": 256, "small": 32, "residual": 2, "conv": 2, "lstm_small": 8}  # in a timed stretch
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


def in_torch(network, x, y, w):
    import torch

    x, y = torch.from_numpy(x), torch.from_numpy(y).long()
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)

    def stretch():
        for rows in torch.randperm(w.rows).split(w.batch):
            torch.nn.functional.cross_entropy(network(x[rows]).flatten(0, -2), y[rows].flatten()).backward()
            optimizer.step()
            optimizer.zero_grad()
        return w.steps

    return stretch


def on_rows(name):
    import numpy as np

    from benchmarks import with_jax, with_nettrain, with_torch
    from nettrain.engine.training.timing import stretch_of

    w = replace(WORKLOADS[name], steps=STEPS.get(name, 2), least_rows=0, dtype="float32")
    examples = with_nettrain.labelled(
        w, np.random.default_rng(0).standard_normal((w.rows, w.inputs), np.float32)
    )
    # A scan that is unrolled all the way is no loop, and XLA runs convolutions faster outside loops.
    unrolls = [w.steps] if w.channels else [1, min(w.steps, 8)]
    return {
        "nettrain": [stretch_of(with_nettrain.trainer_of(w, examples, "cpu"), LEARNING_RATE, w.steps)],
        "JAX": [with_jax.prepare(w, unroll=unroll) for unroll in unrolls],
        "PyTorch": [in_torch(with_torch.network_of(w, "cpu"), examples["numbers"], examples["labels"], w)],
    }


def on_sequences(name):
    from benchmarks.sequences import with_jax, with_nettrain, with_torch

    w = replace(SEQUENCES[name], steps=STEPS.get(name, 1), dtype="float32")
    examples = with_nettrain.examples_of(w)
    x = examples["tokens"] if w.has_tokens else examples["numbers"].reshape(w.rows, w.length, -1)
    return {
        "nettrain": [with_nettrain.prepare(w, "cpu")],
        "JAX": [with_jax.prepare(w, unroll) for unroll in ((1, 4) if w.kind in ("lstm", "gru") else (1,))],
        "PyTorch": [in_torch(with_torch.network_of(w), x, examples["labels"], w)],
    }


def on_pixels():
    """The U-Net on smaller and fewer pictures than a GPU gets."""
    import numpy as np

    from benchmarks.images import with_jax, with_nettrain, with_torch

    w = replace(IMAGES["unet"], side=128, batch=4, steps=2, dtype="float32")
    x = (
        np.random.default_rng(0)
        .standard_normal((w.rows, w.side, w.side, 3), np.float32)
        .transpose(0, 3, 1, 2)
    )
    return {
        "nettrain": [with_nettrain.prepare(w, "cpu")],
        "JAX": [with_jax.prepare(w, unroll=w.steps)],
        "PyTorch": [
            in_torch(
                with_torch.network_of(w), x, np.random.default_rng(0).integers(w.classes, size=w.labels), w
            )
        ],
    }


def on_photos():
    from benchmarks import resnet

    return {
        "nettrain": [resnet.in_nettrain()],
        "JAX": [resnet.in_jax(batch) for batch in (1, resnet.IMAGES)],
        "PyTorch": [resnet.in_torch(batch) for batch in (1, resnet.IMAGES)],
    }


def step_seconds(name, rounds, clock, pause):
    """Each library's median in its best setting, after a stretch that is not counted."""
    of_images = {"resnet18": on_photos, "unet": on_pixels}.get(name)
    libraries = of_images() if of_images else (on_sequences if name in SEQUENCES else on_rows)(name)
    times = {(library, stretch): [] for library, stretches in libraries.items() for stretch in stretches}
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
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(line, env=os.environ | variables, **streams) as process:
        output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    assert status == 0, f"{line} failed"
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
    names = arguments.names or ["commands", *STEPS, "unet", "resnet18"]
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
