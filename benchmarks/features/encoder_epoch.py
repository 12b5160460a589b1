"""Times an epoch of fine-tuning MiniLM's shape on the GPU, on texts of many lengths.

    python -m benchmarks.features.encoder_epoch FILE TEXT [--trainers torch-compile,jax]

Only the texts' lengths in MiniLM's tokens are used. The peers get length buckets: each has a compiled graph
of its own, and their epoch is the sum of its batches' steps. They pay for no masks and no short batches.
"""

import argparse
import math
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.steps import gpu
from benchmarks.steps.turns import Failure, side_by_side
from benchmarks.steps.with_nettrain import published_examples, trainer_of
from benchmarks.steps.workloads import LEARNING_RATE, WORKLOADS
from nettrain.engine.training.timing import stretch_of
from nettrain.recipes.encoders import ENGLISH
from nettrain.storage import hub

MINILM = WORKLOADS["minilm"]
EDGES = [12, 16, 24, 32, 48]  # of the peers' buckets. A last one takes the longer texts.


def token_counts(texts):
    architecture = hub.read_architecture(ENGLISH)
    tokenizer = hub.read_tokenizer(ENGLISH, architecture).opened(architecture.window)
    return np.array(list(map(len, tokenizer.encode_batch_fast(texts))))


def own_epoch(lengths, alone):
    workload = replace(MINILM, length=int(lengths.max()))
    trainer = trainer_of(workload, published_examples(workload, lengths))
    steps = trainer.steps_per_epoch
    return gpu.step_microseconds(stretch_of(trainer, LEARNING_RATE, at_least=steps), alone) * steps


def bucket_epoch(variant, length, rows, alone):
    return gpu.microseconds(variant, replace(MINILM, length=length), alone) * rows / MINILM.batch


def jobs_of(lengths, variants):
    """Each job gives microseconds, and those of one trainer add up to its epoch."""
    edges = [edge for edge in EDGES if edge < lengths.max()] + [8 * math.ceil(lengths.max() / 8)]
    rows = np.bincount(np.searchsorted(edges, lengths), minlength=len(edges))
    return {("nettrain", "all"): partial(own_epoch, lengths)} | {
        (variant, f"{edge} tokens"): partial(bucket_epoch, variant, edge, count)
        for variant in variants
        for edge, count in zip(edges, rows.tolist(), strict=True)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("text", help="the column")
    parser.add_argument("--trainers", type=gpu.variants_named, default="torch-compile")
    asked, logs = parser.parse_args(), Path(tempfile.mkdtemp(prefix="epoch-"))
    jobs = jobs_of(token_counts(pd.read_csv(asked.file)[asked.text].tolist()), asked.trainers)
    gpu.share_machine(len(jobs), logs)
    epochs = dict.fromkeys(["nettrain", *asked.trainers], 0.0)
    for (trainer, part), result in side_by_side(jobs, len(jobs), math.inf, logs):
        if isinstance(result, Failure):
            raise SystemExit(f"{trainer} on {part}: {result}")
        epochs[trainer] += result / 1e6
    for trainer, seconds in epochs.items():
        print(f"{trainer:16}{seconds:7.3f} s{seconds / epochs['nettrain']:7.2f}")


if __name__ == "__main__":
    main()
