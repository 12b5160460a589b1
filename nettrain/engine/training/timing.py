"""How long a training step takes."""

import itertools
import statistics
import time
from collections.abc import Callable

import numpy as np

from nettrain.engine.training.trainer import Trainer
from nettrain.errors import RunError

Stretch = Callable[[], int]  # Runs some steps to their end, and says how many.


def stretch_of(trainer: Trainer, rate: float, at_least: int) -> Stretch:
    """Goes on block by block as training does, with its shuffles, checks and scores."""
    length, size = trainer.steps_per_epoch, trainer.block_steps
    blocks = ((epoch, first) for epoch in itertools.count() for first in range(0, length, size))

    def stretch() -> int:
        done = 0
        while done < at_least:
            epoch, first = next(blocks)
            done += (steps := min(size, length - first))
            trainer.run(epoch, first, np.full(steps, rate))
            if not trainer.finite():
                raise RunError("training diverged while it was being timed. Lower train.learning_rate.")
            if first + steps == length:
                trainer.finish_epoch()
        return done

    return stretch


def step_seconds(stretch: Stretch, repeats: int = 5) -> float:
    """The median, after one stretch that pays for whatever is done only once."""
    times = []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        steps = stretch()
        times.append((time.perf_counter() - began) / steps)
    return statistics.median(times[1:])
