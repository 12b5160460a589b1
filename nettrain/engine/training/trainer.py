"""Training: the whole step, from gathering the batch to updating the weights, as one compiled plan."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Readable, Shuffled, feeds_of
from nettrain.engine.batches import Guess, batch_sizes, shared_source
from nettrain.engine.engine import Arrays, Engine
from nettrain.engine.scores import score_of, take_totals
from nettrain.engine.training.accumulation import check_parts
from nettrain.engine.training.recipe import Recipe
from nettrain.engine.training.shuffles import Shuffles
from nettrain.engine.training.step import Learner, StepPlan
from nettrain.examples import Examples
from nettrain.layers import Supervised
from nettrain.layers.heads.scores import Score
from nettrain.network import Network, Parameter
from nettrain.network.cached_features import numbers_in_training
from nettrain.plan import Plan, Tensor, random
from nettrain.plan.share import Share
from nettrain.ranks import Ranks, world

SHUFFLE, NOISE = 1, 2  # Each use of the seed has a key of its own.
LEAST_ROWS_SHUFFLED = 2048  # on a GPU. Fewer cost the host little.
SHUFFLING_BYTES = 4 * 32  # a row: its place in the shuffle, for each of the plans that may run side by side


class Trainer(Learner):
    """Runs blocks of steps. How an epoch is cut into blocks changes nothing in the result."""

    def __init__(
        self, engine: Engine, examples: Examples, recipe: Recipe, ranks: Ranks | None = None
    ) -> None:
        super().__init__(engine.network, recipe)
        self.engine, self.examples, self.ranks = engine, examples, ranks
        reserved = training_bytes(engine.network, recipe)
        self.source = shared_source(engine.backend, examples, engine.backend.precision, reserved)
        if recipe.average:
            self._start_from(engine.weights())
        # The full batch's plan comes last, since tuning it waits for whatever is still compiling.
        sizes = batch_sizes(len(examples), recipe.batch_size)
        self.steps = [Step(self, rows) for rows in reversed(sizes)][::-1]
        self.steps_per_epoch = math.ceil(len(examples) / recipe.batch_size)
        self.block_steps = self.steps[0].batch.block_steps(self.steps[0].program)
        self.step_seconds = self.steps[0].program.step_seconds
        key = random.key_of(recipe.seed, SHUFFLE) if recipe.shuffle else None
        shuffles = Shuffles(key, len(examples))
        order: Callable[[int], Any] = shuffles.order_for_gpu if self._shuffles_on_gpu() else shuffles.order
        self._order = functools.lru_cache(maxsize=2)(order)
        self._noise_seed = random.key_of(recipe.seed, NOISE)

    def _shuffles_on_gpu(self) -> bool:
        backend, rows = self.engine.backend, len(self.examples)
        on_gpu = backend.traits.accelerator and all(field.held for field in self.source.fields.values())
        if self.steps[0].parts:  # The host cuts each batch into its parts.
            return False
        return on_gpu and rows >= LEAST_ROWS_SHUFFLED and backend.can_hold(SHUFFLING_BYTES * rows)

    def run(self, epoch: int, first_step: int, rates: Sequence[float] | NDArray[np.float64]) -> None:
        """A step for each learning rate. Epochs, and the steps within one, count from 0."""
        size, rates = self.recipe.batch_size, np.asarray(rates, np.float64)
        assert first_step + len(rates) <= self.steps_per_epoch, "a block cannot run past the end of its epoch"
        rows = self._order(epoch)[first_step * size : (first_step + len(rates)) * size]
        done, full = epoch * self.steps_per_epoch + first_step, len(rows) // size
        numbers = np.arange(done + 1, done + 1 + len(rates))
        keys = random.derive(self._noise_seed, numbers) if self.steps[0].draws_noise else numbers
        values = {self.noise_key: keys, **self.updater.feeds(numbers, rates)}
        values[self.odd_epoch] = np.full(len(rates), epoch % 2)
        if full:
            next_rows = functools.partial(self._block_from, epoch, first_step + full)
            self.steps[0].run(rows[: full * size], {t: each[:full] for t, each in values.items()}, next_rows)
        if full < len(rates):
            self.steps[-1].run(rows[full * size :], {t: each[full:] for t, each in values.items()})
        self._order(epoch + 1)  # Shuffles while a GPU is still busy with this block.

    def _block_from(self, epoch: int, step: int) -> Any:
        """The rows of its full batches. If the epoch has none left, it is the next one's first block."""
        size = self.recipe.batch_size
        end = len(self.examples) // size * size
        rows = self._order(epoch)[step * size : end] if step * size < end else self._order(epoch + 1)[:end]
        return rows[: self.block_steps * size]

    def finite(self) -> bool:
        """Whether every loss and weight has been, in all the steps so far."""
        return not self.engine.backend.read(self.diverged)[0]

    def finish_epoch(self) -> Score:
        """The score of the epoch's batches, each before its update."""
        return self.take_score(self.engine.backend)

    def take_score(self, reader: Readable) -> Score:
        totals = take_totals(reader, [step.tally for step in self.steps])
        return score_of(self.engine.network.head, totals, self.steps[0].truth)

    def state(self) -> Arrays:
        """All that an exact resume needs: each weight by its own name, the rest by names with a `/`."""
        rest = {name: self.engine.backend.read(tensor) for name, tensor in self._other_state().items()}
        return self.engine.weights() | rest

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.engine.load(state)
        for name, tensor in self._other_state().items():
            self.engine.backend.write(tensor, state[name])
        if self.recipe.average:
            self._start_from(
                {p.name: self.engine.backend.read(self.updater.live(p)) for p in self._optimized}
            )

    def restart(self, weights: Arrays) -> None:
        """From these weights, as if no step had been taken."""
        self.restore(weights | {name: np.zeros(each.shape) for name, each in self._other_state().items()})
        self._start_from(weights)

    @property
    def _optimized(self) -> list[Parameter]:
        return [parameter for parameter in self.engine.network.parameters if parameter.optimized]

    def _start_from(self, weights: Arrays) -> None:
        """Under an average, training works on weights of its own."""
        backend, updater = self.engine.backend, self.updater
        for parameter in self._optimized:
            for tensor in {updater.live(parameter), updater.operand(parameter, backend.precision)}:
                backend.write(tensor, weights[parameter.name])

    def _other_state(self) -> dict[str, Tensor]:
        return {f"totals/{step.rows}": step.tally.tensor for step in self.steps} | self.updater.state


class Step(StepPlan):
    """The compiled step for batches of one size."""

    def __init__(self, trainer: Trainer, rows: int) -> None:
        backend, recipe, ranks = trainer.engine.backend, trainer.recipe, trainer.ranks
        plan = Plan(backend.precision, Share(ranks, recipe.part_size(rows)) if ranks else None)
        super().__init__(plan, trainer, trainer.source, rows)
        is_full = rows == min(recipe.batch_size, len(trainer.examples))
        self.program = self.joined([backend.compile(each, tune=is_full) for each in self.plans])
        self.draws_noise = any(self.noise_key in feeds_of(each.operations()) for each in self.plans)

    def run(
        self,
        rows: NDArray[np.int32] | Shuffled,
        scalars: Mapping[Tensor, NDArray[Any]],
        next_rows: Guess | None = None,
    ) -> None:
        if self.parts and isinstance(rows, np.ndarray):
            rows, next_rows = self.split(rows.reshape(-1, self.rows)), None
        self.program.run(len(scalars[self.noise_key]), {**self.batch.feeds(rows, next_rows), **scalars})


def training_bytes(network: Network, recipe: Recipe) -> int:
    """About how much memory training takes in float32, without the data.

    Raises ConfigError if the recipe counts on parts of a batch, and the network needs it whole.
    """
    check_parts(network, recipe.accumulate)

    def bytes_each(parameter: Parameter) -> int:
        """Of a weight, its gradient and what the rules remember of it."""
        types = (dtype for rule in recipe.rules for dtype in rule.remembers(parameter.weight).values())
        copies = 3 if recipe.accumulate > 1 else 2  # The third sums the gradients of a batch's parts.
        return 4 * copies + sum(np.dtype(dtype).itemsize for dtype in types) if parameter.optimized else 4

    weights = sum(parameter.tensor.size * bytes_each(parameter) for parameter in network.parameters)
    rows = recipe.part_size(min(recipe.batch_size, network.target.rows or recipe.batch_size))
    scores = 0 if isinstance(network.head, Supervised) else rows  # Such a head compares rows with each other.
    own_rows = math.ceil(rows / ranks.count) if (ranks := world()) else rows
    numbers = numbers_in_training(network, recipe.augments)
    return weights + 4 * 2 * own_rows * (numbers + scores)
