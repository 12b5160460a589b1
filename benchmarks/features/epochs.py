"""Times 1,000 short epochs as `nettrain train` runs them, beside their steps alone.

    python -m benchmarks.features.epochs [KEY=VALUE ...]

Between epochs come the shuffle, the scores, validation, logging and copies of the best weights.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from nettrain.backends import open_backend
from nettrain.config import load_config
from nettrain.engine import Engine, Trainer
from nettrain.tasks.prepare import hparams_of
from nettrain.tasks.training.job import new_job
from nettrain.tasks.training.train import train

CONFIG = Path(__file__).parents[2] / "configs" / "letter.yaml"
OVERRIDES = ["network=[dense: 128, relu, dense: 128, relu, softmax]", "data.valid=0.1", "train.epochs=1000"]


def whole_epoch_seconds(overrides):
    """By the wall clock, from the end of the first epoch to the end of the last."""
    epoch_ends = []

    def watch(progress):
        if progress.position.step == 0:
            epoch_ends.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as out:
        train(CONFIG, overrides, out=Path(out), watch=watch)
    return (epoch_ends[-1] - epoch_ends[0]) / (len(epoch_ends) - 1)


def steps_alone_seconds(overrides, epochs=200):
    """Nothing is read back until the end, so a GPU never waits for the host."""
    config = load_config(CONFIG, overrides)
    job, hparams = new_job(config), hparams_of(config)
    engine = Engine(job.blueprint.network, open_backend("auto", config.precision))
    engine.load(engine.network.initial_weights(hparams.seed))
    trainer = Trainer(engine, job.dataset.train.examples, hparams)
    rates = np.full(trainer.steps_per_epoch, config.train.learning_rate)
    for count in (1, min(epochs, config.train.epochs)):
        began = time.perf_counter()
        for epoch in range(count):
            trainer.run(epoch, 0, rates)
        assert trainer.finite()
    return (time.perf_counter() - began) / count


def main():
    overrides = [*OVERRIDES, *sys.argv[1:]]
    steps, whole = steps_alone_seconds(overrides), whole_epoch_seconds(overrides)
    print(f"an epoch's steps alone  {steps * 1e3:.3f} ms")
    print(f"the whole epoch         {whole * 1e3:.3f} ms, {whole / steps:.2f} times as long")


if __name__ == "__main__":
    main()
