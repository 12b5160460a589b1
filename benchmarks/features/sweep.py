"""Times a sweep of twelve tiny networks beside a sweep of one, and beside JAX with vmap over twelve.

    python -m benchmarks.features.sweep [--members 12] [--epochs 200] [--no-jax]

nettrain's time is the wall clock from the end of the first epoch to the end of the last, so it includes the
shuffles, validation, logging and copies of the best weights. JAX's is that of its steps alone.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import yaml

from benchmarks.steps.workloads import LEARNING_RATE, WEIGHT_DECAY, WORKLOADS
from nettrain.engine.training.timing import step_seconds
from nettrain.tasks.sweep.grid import sweep

TINY, VALID_ROWS = WORKLOADS["tiny"], 4096


def write_project(folder, epochs):
    """The labels can be learnt, so that validation scores improve as they would on real data."""
    random = np.random.default_rng(0)
    teacher, data = random.standard_normal((TINY.inputs, TINY.classes)), {}
    for split, rows in (("train", TINY.rows), ("valid", VALID_ROWS)):
        inputs = random.standard_normal((rows, TINY.inputs), np.float32)
        data[split] = {"inputs": f"{split}.npy", "labels": f"{split}-labels.npy"}
        np.save(folder / data[split]["inputs"], inputs)
        np.save(folder / data[split]["labels"], (inputs @ teacher).argmax(axis=1))
    layers = [entry for size in TINY.hidden for entry in ({"dense": size}, TINY.activation)]
    train = {"batch_size": TINY.batch, "learning_rate": LEARNING_RATE, "weight_decay": WEIGHT_DECAY}
    config = {"data": data, "network": [*layers, "softmax"], "train": train | {"epochs": epochs}}
    (folder / "tiny.yaml").write_text(yaml.safe_dump(config))
    return folder / "tiny.yaml"


def nettrain_step_seconds(config, members, epochs):
    epoch_ends, seeds = [], ",".join(map(str, range(members)))

    def watch(progress):
        if progress.position.step == 0:
            epoch_ends.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as out:
        sweep(config, [f"train.seed={seeds}"], out=Path(out), device="cuda", watch=watch)
    return (epoch_ends[-1] - epoch_ends[0]) / (epochs - 1) / TINY.steps


def jax_step_seconds(members):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    from benchmarks.steps import with_jax

    return step_seconds(with_jax.prepare(TINY, members=members))


def in_new_process(function, *arguments):
    """As a command would run: CUDA's number of queues is settled when it starts."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--members", type=int, default=12)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--no-jax", action="store_true")
    arguments = parser.parse_args()
    members, epochs = arguments.members, arguments.epochs
    with tempfile.TemporaryDirectory() as folder:
        config = write_project(Path(folder), epochs)
        one, many = (in_new_process(nettrain_step_seconds, config, count, epochs) for count in (1, members))
    print(f"nettrain, 1 member     {one * 1e6:6.1f} µs a step")
    print(f"nettrain, {members:2} members   {many * 1e6:6.1f} µs a step of all, {many / one:.2f} times one's")
    if not arguments.no_jax:
        peer = in_new_process(jax_step_seconds, members)
        print(f"JAX vmap, {members:2} members   {peer * 1e6:6.1f} µs, {peer / many:.2f} times nettrain's")


if __name__ == "__main__":
    main()
