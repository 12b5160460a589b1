"""Times a training step in nettrain and its peers, on one GPU in one run.

    python -m benchmarks.steps [--trainers nettrain,jax,torch-graph] [WORKLOAD ...]

Each trainer has a process of its own. They set up one after another, since each tunes itself by timing.
"""

import argparse
import multiprocessing
import os

from benchmarks.workloads import COMPARED, WORKLOADS
from nettrain.engine.timing import step_seconds

TRAINERS = ["nettrain", "jax", "torch-graph", "torch-compile", "torch-eager"]


def prepare(trainer, workload):
    if trainer == "nettrain":
        from benchmarks import with_nettrain

        return with_nettrain.prepare(workload)
    if trainer == "jax":
        from benchmarks import with_jax

        return with_jax.prepare(workload)
    from benchmarks import with_torch

    return with_torch.prepare(workload, trainer.removeprefix("torch-"))


def serve(trainer, names, pipe):
    stretches = {}
    for name in names:
        stretches[name] = prepare(trainer, WORKLOADS[name])
        stretches[name]()
    pipe.send("ready")
    while name := pipe.recv():
        pipe.send(step_seconds(stretches[name]) * 1e6)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--trainers", default=",".join(TRAINERS[:4]))
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    arguments = parser.parse_args()
    trainers = arguments.trainers.split(",")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    context, pipes, names = multiprocessing.get_context("spawn"), {}, {}
    for trainer in trainers:
        pipes[trainer], theirs = context.Pipe()
        names[trainer] = [name for name in arguments.workloads if name in COMPARED or trainer == "nettrain"]
        context.Process(target=serve, args=(trainer, names[trainer], theirs), daemon=True).start()
        theirs.close()
        pipes[trainer].recv()

    print(f"{'µs a step':14}", *(f"{trainer:>14}" for trainer in trainers), f"{'ratio':>7}")
    for name in arguments.workloads:
        times = {}
        for trainer in trainers:
            if name in names[trainer]:
                pipes[trainer].send(name)
                times[trainer] = pipes[trainer].recv()
        cells = (f"{times[trainer]:14.1f}" if trainer in times else " " * 14 for trainer in trainers)
        peers = [time for trainer, time in times.items() if trainer != "nettrain"]
        ratio = f"{min(peers) / times['nettrain']:7.2f}" if peers and "nettrain" in times else ""
        print(f"{name:14}", *cells, ratio, flush=True)


if __name__ == "__main__":
    main()
