"""Times an epoch on the CPU in nettrain, scikit-learn and eager PyTorch, and then two whole commands.

    python -m benchmarks.cpu [--threads N] [--rounds N] [--cpu-time] [WORKLOAD ...]

All train in float32 with Adam on the same rows, shuffled, in batches of the same size. They take turns,
an epoch each, so that a busy moment falls on all alike. torch-fused is eager too, with the fused optimiser
in place of the default one. The ratio is the fastest peer's time over ours.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import with_nettrain
from benchmarks.workloads import LEARNING_RATE, WEIGHT_DECAY, WORKLOADS
from nettrain.engine.timing import stretch_of
from nettrain.examples import Examples

ROWS = 16384
LETTER = Path(__file__).parents[1] / "configs" / "letter.yaml"


def nettrain_epoch(w, x, y):
    trainer = with_nettrain.trainer_of(w, Examples({"numbers": x, "labels": y}), "cpu")
    return stretch_of(trainer, LEARNING_RATE, at_least=trainer.steps_per_epoch)


def scikit_learn_epoch(w, x, y):
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier(w.hidden, w.activation, batch_size=w.batch, learning_rate_init=LEARNING_RATE)
    return lambda: model.partial_fit(x, y, classes=np.arange(w.classes))


def torch_epoch(w, x, y, fused=None):
    import torch

    from benchmarks.with_torch import network_of

    network, x, y = network_of(w, "cpu"), torch.from_numpy(x), torch.from_numpy(y).long()
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=fused)

    def epoch():
        for rows in torch.randperm(len(x)).split(w.batch):
            torch.nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()

    return epoch


TRAINERS = {
    "nettrain": nettrain_epoch,
    "scikit-learn": scikit_learn_epoch,
    "torch-eager": torch_epoch,
    "torch-fused": partial(torch_epoch, fused=True),
}


def epoch_seconds(w, threads, rounds, clock):
    """Each trainer's median, after an epoch that is not counted."""
    random = np.random.default_rng(0)
    x = random.standard_normal((ROWS, w.inputs), np.float32)
    y = random.integers(w.classes, size=ROWS, dtype=np.int32)
    epochs = {name: prepare(w, x, y) for name, prepare in TRAINERS.items()}
    times = {name: [] for name in epochs}
    sys.modules["torch"].set_num_threads(threads)
    with threadpool_limits(threads):
        for _ in range(1 + rounds):
            for name, epoch in epochs.items():
                time.sleep(0.15 * (threads > 1))  # The last one's idle threads still spin on the cores.
                began = clock()
                epoch()
                times[name].append(clock() - began)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def command(*arguments, threads):
    """Its output, wall seconds and use of resources."""
    environment = os.environ | dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], str(threads))
    began, line = time.perf_counter(), [sys.executable, "-m", "nettrain", *arguments]
    with subprocess.Popen(line, stdout=subprocess.PIPE, env=environment) as process:
        output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    assert status == 0
    return output, time.perf_counter() - began, usage


def time_commands(threads):
    fastest = min(command("--help", threads=threads)[1] for _ in range(5))
    print(f"nettrain --help: {fastest:.2f} s")
    with tempfile.TemporaryDirectory() as out:
        output, seconds, usage = command(
            "train", LETTER, "--device=cpu", "--json", "--out", out, threads=threads
        )
    test = json.loads(output)["test"]
    print(
        f"nettrain train {LETTER.name}: {seconds:.1f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB at the peak, "
        f"{1 - test['mistakes']['1'] / test['rows']:.2%} right on the test rows"
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    parser.add_argument("workloads", nargs="*", help="these alone, without the commands")
    arguments = parser.parse_args()
    if not arguments.workloads:
        # Before the peers are imported: a child's peak memory starts from its parent's.
        time_commands(arguments.threads)
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    print(f"{'ms an epoch':14}", *(f"{name:>14}" for name in TRAINERS), f"{'ratio':>7}")
    for name in arguments.workloads or ["tiny", "small"]:
        ours, *peers = epoch_seconds(WORKLOADS[name], arguments.threads, arguments.rounds, clock).values()
        cells = (f"{seconds * 1e3:14.1f}" for seconds in (ours, *peers))
        print(f"{name:14}", *cells, f"{min(peers) / ours:7.2f}", flush=True)


if __name__ == "__main__":
    main()
