"""Run on several ranks: trains cases there and on rank 0 alone, and prints how far the results differ.

comparing.py cpu|cuda|emulated PRECISION CASE...
"""

import json
import sys
from dataclasses import replace
from functools import partial

import numpy as np

from nettrain.backends import open_backend
from nettrain.backends.cuda.layout import byte_count, numpy_type
from nettrain.engine import Engine, Trainer, buckets
from nettrain.engine.checking import random_weights
from nettrain.engine.training import parallel
from nettrain.layers.augment import Augment
from nettrain.layers.heads.scores import figures
from nettrain.ranks import world
from nettrain.spec import INPUT
from tests.cases import CASES, Case
from tests.cuda import emulation

# Three ranks get uneven shares, and a last batch of two rows leaves one of them with none.
SHARED = {name: replace(case, rows=2 * case.batch_size + 2) for name, case in CASES.items()} | {
    "one row left": replace(CASES["batch norm"], rows=31, batch_size=15),
    "one index left": replace(CASES["index learner"], rows=31, batch_size=15),
    "many rows": Case("dense: 128, tanh, dense: 128, tanh, softmax", (16,), 26, rows=2100, batch_size=256),
    "sparse tokens": replace(CASES["flattened"], rows=34, hparams=CASES["sparse embeddings"].hparams),
    "augmented": replace(CASES["conv"], hparams={"augments": {INPUT: Augment(1.5, 10, 0.1, 0.2, flip=True)}}),
}
# Parts of six rows, and a last batch whose parts have one row, which leaves ranks idle
SHARED |= {
    f"{name} in parts": replace(SHARED[name], weighted=True, hparams=SHARED[name].hparams | {"accumulate": 3})
    for name in ("sparse embeddings", "sparse tokens")
}


def emulated_all_reduce(gpu, operation, addresses):
    dtype = numpy_type(operation.source)
    shape = (byte_count(operation.source) // dtype.itemsize,)

    def launch(addresses):
        source, out = (emulation.array_at(address, shape, dtype) for address in addresses)
        operation.ranks.sum(source.astype(np.float32), total := np.empty(shape, np.float32))
        out[...] = total

    return launch


def outcome(case, start, backend):
    engine = Engine(case.network(), backend)
    engine.load(random_weights(engine.network, seed=0))
    trainer, scores = start(engine, case.examples(), case.full_hparams()), []
    for epoch in range(2):
        trainer.run(epoch, 0, [case.rate] * trainer.steps_per_epoch)
        assert trainer.finite()
        state, score = trainer.state(), trainer.finish_epoch()
        scores += [figure.value for figure in figures(score)]
    return state | {f"score {place}": np.array(score) for place, score in enumerate(scores)}


def main(device, precision, *names):
    opener = open_backend
    if device == "emulated":
        emulation.EmulatedGpu.all_reduce = emulated_all_reduce
        opener = parallel.open_backend = lambda *_: emulation.emulated_backend(precision)
    buckets.LEAST_NUMBERS_SAVED, buckets.MOST_BUCKETS = 0, 2  # Even these few ragged rows are then cut up.
    parallel.join_ranks("compare")
    errors = {}
    for name in names:
        alone = outcome(SHARED[name], Trainer, opener(device, precision))
        shared = outcome(SHARED[name], partial(Trainer, ranks=world()), opener(device, precision))
        assert alone.keys() == shared.keys()
        for key, right in alone.items():
            # Some gradients are zero but for rounding, such as that of a shift before a batch norm.
            errors[f"{name}: {key}"] = float(
                np.linalg.norm(shared[key] - right) / (np.linalg.norm(right) + 1e-3)
            )
    print(json.dumps(errors))


if __name__ == "__main__":
    main(*sys.argv[1:])
