"""What rows of many lengths cost, against the same number of steps in rows of one length.

    python -m benchmarks.features.ragged [--device cpu] [--trec trec.train.csv.gz]

Each side runs in a process of its own, with an empty cache of kernels. Times are the least of several passes.
The memory is the process's peak, and on a GPU what it takes of the card. Without TREC's file, the questions'
lengths are drawn to be like its own.
"""

import argparse
import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import yaml

from nettrain.backends import open_backend
from nettrain.config import NETWORK, from_json
from nettrain.engine import Engine, Hyperparameters, Predictor, Scorer, Trainer
from nettrain.engine.training.timing import stretch_of
from nettrain.examples import Examples
from nettrain.network import Network
from nettrain.rows import RaggedRows
from nettrain.spec import INPUT, InputSpec, Signature, TargetSpec

CLASSES, BATCH_SIZE, PASSES = 6, 32, 7
NORMED = "conv: {{filters: {}, kernel: {}, bias: false}}, batch_norm, relu"
# Each network is like the one that `init` writes for such data, and comes with its number of tokens.
NETWORKS = {
    "questions": (
        "embedding: 64, dropout: 0.2, conv: {filters: 128, kernel: 5}, relu, global_pool: max, dropout: 0.5",
        3300,
    ),
    "one long row": (", ".join(map(NORMED.format, (32, 32, 64, 64), (9, 7, 5, 3))) + ", global_pool", 0),
}


def question_lengths(path):
    if path is None:
        return np.rint(np.random.default_rng(0).lognormal(2.3, 0.36, 5452)).astype(int)
    import pyarrow.csv

    from nettrain.data.features.ngrams import words_of

    return np.array([len(words_of(text)) for text in pyarrow.csv.read_csv(path)["question"].to_pylist()])


def seconds_of(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def peak_megabytes():
    """Of this process alone, on Linux. `getrusage` would start from its parent's."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


def measure(name, lengths, device):
    (layers, tokens), random = NETWORKS[name], np.random.default_rng(0)
    steps, labels = lengths.sum(), random.integers(CLASSES, size=len(lengths), dtype=np.int32)
    values = (
        random.integers(tokens, size=steps, dtype=np.int32)
        if tokens
        else np.float32(random.random((steps, 1)))
    )
    examples = Examples({"tokens" if tokens else "numbers": RaggedRows.of(values, lengths), "labels": labels})
    spec = InputSpec((int(lengths.max()), 1), ragged=True, tokens=tokens)
    signature = Signature({INPUT: spec}, TargetSpec(tuple(map(str, range(CLASSES)))))
    network = Network(from_json(NETWORK, yaml.safe_load(f"[{layers}, softmax]"), name), signature)
    backend, before = open_backend(device, "bf16"), peak_megabytes()
    free, engine, began = backend.free_memory(), Engine(network, backend), time.perf_counter()
    engine.load(network.initial_weights(seed=0))
    trainer = Trainer(engine, examples, Hyperparameters(batch_size=BATCH_SIZE))
    scorer, predictor = Scorer(engine, examples, (1,)), Predictor(engine)
    backend.finish_compiling()
    found = {"plans": len(trainer.programs), "compiling, s": time.perf_counter() - began}
    passes = {
        "epoch, ms": stretch_of(trainer, 1e-3, trainer.steps_per_epoch),
        "scoring, ms": scorer.score,
        "predicting, ms": lambda: predictor.outputs(examples),
    }
    for title, work in passes.items():
        found[title] = 1e3 * min(seconds_of(work) for _ in range(PASSES))
    if backend.traits.accelerator:
        return found | {"card, MB": (free - backend.free_memory()) / 1e6}
    return found | {"process, MB": peak_megabytes(), "of it added, MB": peak_megabytes() - before}


def apart(*arguments):
    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {"XDG_CACHE_HOME": cache, "CUPY_CACHE_DIR": cache}
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(measure, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--trec")
    options = parser.parse_args()
    workloads = {"questions": question_lengths(options.trec), "one long row": np.array([30] * 1200 + [3000])}
    for name, lengths in workloads.items():
        length = round(lengths.mean())
        even = np.full(round(lengths.sum() / length), length)
        ragged, plain = (apart(name, each, options.device) for each in (lengths, even))
        print(f"{name}: {lengths.sum():,} steps, in {len(lengths):,} rows and in {len(even):,} of {length}")
        for title, value in ragged.items():
            print(f"  {title:15} {value:8.1f} {plain[title]:8.1f} {value / plain[title]:6.2f}x", flush=True)


if __name__ == "__main__":
    main()
