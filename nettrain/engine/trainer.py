"""Training: the whole step, from gathering the batch to updating the weights, as one compiled plan."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Shuffled, feeds_of
from nettrain.engine.batches import Batch, Guess, batch_sizes, shared_source
from nettrain.engine.engine import Arrays, Engine
from nettrain.engine.scores import Score, Tally, take_score
from nettrain.engine.shuffles import Shuffles
from nettrain.examples import Examples
from nettrain.layers.augment import Augment
from nettrain.network import Network, Parameter, Pass
from nettrain.optimizers import AdamW, Optimizer, clip_factor
from nettrain.plan import Array, Expr, Plan, Tensor, random
from nettrain.plan.operations import Watch
from nettrain.plan.share import Share
from nettrain.ranks import Ranks, world

SHUFFLE, NOISE = 1, 2  # Each use of the seed has a key of its own.
LEAST_ROWS_SHUFFLED = 2048  # on a GPU. Fewer cost the host little.
SHUFFLING_BYTES = 4 * 32  # a row: its place in the shuffle, for each of the plans that may run side by side


@dataclass(frozen=True)
class Recipe:
    optimizer: Optimizer = field(default_factory=AdamW)
    batch_size: int = 128
    seed: int = 0
    shuffle: bool = True
    weight_decay: float = 0.0
    clip_norm: float | None = None
    top_k: tuple[int, ...] = (1,)
    augment: Augment | None = None


class Trainer:
    """Runs blocks of steps. How an epoch is cut into blocks changes nothing in the result."""

    def __init__(
        self, engine: Engine, examples: Examples, recipe: Recipe, ranks: Ranks | None = None
    ) -> None:
        self.engine, self.examples, self.recipe, self.ranks = engine, examples, recipe, ranks
        reserved = training_bytes(engine.network, recipe)
        self.source = shared_source(engine.backend, examples, engine.backend.precision, reserved)
        self.diverged = Tensor((1,), "int32", "state")
        self.moments = {
            parameter: {name: Tensor(parameter.shape, life="state") for name in recipe.optimizer.moments()}
            for parameter in engine.network.parameters
            if parameter.optimized
        }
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
        on_gpu = backend.name != "cpu" and all(field.held for field in self.source.fields.values())
        return on_gpu and rows >= LEAST_ROWS_SHUFFLED and backend.can_hold(SHUFFLING_BYTES * rows)

    def run(self, epoch: int, first_step: int, rates: Sequence[float] | NDArray[np.float64]) -> None:
        """A step for each learning rate. Epochs, and the steps within one, count from 0."""
        size, rates = self.recipe.batch_size, np.asarray(rates, np.float64)
        assert first_step + len(rates) <= self.steps_per_epoch, "a block cannot run past the end of its epoch"
        rows = self._order(epoch)[first_step * size : (first_step + len(rates)) * size]
        done, full = epoch * self.steps_per_epoch + first_step, len(rows) // size
        numbers = np.arange(done + 1, done + 1 + len(rates))
        keys = random.derive(self._noise_seed, numbers) if self.steps[0].draws_noise else numbers
        values = [keys, *self.recipe.optimizer.scalars(numbers, rates)]
        if full:
            next_rows = functools.partial(self._block_from, epoch, first_step + full)
            self.steps[0].run(rows[: full * size], [each[:full] for each in values], next_rows)
        if full < len(rates):
            self.steps[-1].run(rows[full * size :], [each[full:] for each in values])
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
        tallies = [step.tally for step in self.steps]
        return take_score(self.engine.backend, tallies, self.examples, len(self.examples))

    def state(self) -> Arrays:
        """All that an exact resume needs: each weight by its own name, the rest by names with a `/`."""
        rest = {name: self.engine.backend.read(tensor) for name, tensor in self._other_state().items()}
        return self.engine.weights() | rest

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.engine.load(state)
        for name, tensor in self._other_state().items():
            self.engine.backend.write(tensor, state[name])

    def _other_state(self) -> dict[str, Tensor]:
        tallies = {f"totals/{step.batch.rows}": step.tally.tensor for step in self.steps}
        return tallies | {
            f"optimizer/{parameter.name}/{name}": tensor
            for parameter, moments in self.moments.items()
            for name, tensor in moments.items()
        }


class Step:
    """The training step for batches of one size."""

    def __init__(self, trainer: Trainer, rows: int) -> None:
        network, backend, self.recipe = trainer.engine.network, trainer.engine.backend, trainer.recipe
        plan = Plan(backend.precision, Share(trainer.ranks, rows) if trainer.ranks else None)
        self.noise_key, augment = Tensor((1,), "uint32", "feed"), self.recipe.augment
        change = (
            functools.partial(augment.apply, plan, network.input_shape, self.noise_key) if augment else None
        )
        self.batch = Batch(trainer.source, plan, rows, change)
        self.scalars = [
            Tensor((1,), life="feed") for _ in self.recipe.optimizer.scalars(np.ones(1, int), np.ones(1))
        ]
        forward = Pass(network, plan, self.batch.inputs, self.noise_key)
        verdict = forward.judge(self.batch.truth(self.recipe.top_k, len(network.signature.classes)))
        self.tally = Tally(plan, verdict.measures, rows)
        plan.append(Watch(trainer.diverged, verdict.loss))
        self._update(plan, forward.gradients(verdict), trainer.moments)
        for changed in _changes(plan, network):
            plan.append(Watch(trainer.diverged, changed))
        self.program = backend.compile(plan, tune=rows == min(self.recipe.batch_size, len(trainer.examples)))
        self.draws_noise = self.noise_key in feeds_of(plan.operations())

    def run(
        self, rows: NDArray[np.int32] | Shuffled, values: list[NDArray[Any]], next_rows: Guess | None = None
    ) -> None:
        """`values` are the steps' noise keys, and then each of the optimiser's scalars."""
        scalars = dict(zip((self.noise_key, *self.scalars), values, strict=True))
        self.program.run(len(values[0]), {**self.batch.feeds(rows, next_rows), **scalars})

    def _update(
        self, plan: Plan, gradients: dict[Parameter, Array], moments: dict[Parameter, dict[str, Tensor]]
    ) -> None:
        if self.recipe.clip_norm is not None:
            factor = clip_factor(plan, list(gradients.values()), self.recipe.clip_norm)
            gradients = {parameter: gradient * factor for parameter, gradient in gradients.items()}
        for parameter, gradient in gradients.items():
            decay = self.recipe.weight_decay if parameter.weight.decays else 0.0
            self.recipe.optimizer.update(
                plan, parameter.tensor, gradient, moments[parameter], self.scalars, decay
            )
            if (operand := parameter.operand(plan.precision)) is not parameter.tensor:
                plan.assign(operand, parameter.tensor)


def _changes(plan: Plan, network: Network) -> list[Expr]:
    """The weights, or the rows of them, that a step writes."""
    weights = {parameter.tensor for parameter in network.parameters}
    return [operation.out for operation in plan.operations() if operation.written.tensor in weights]


def training_bytes(network: Network, recipe: Recipe) -> int:
    """About how much memory training takes in float32, without the data."""
    copies = 2 + len(recipe.optimizer.moments())  # with the weight itself and its gradient
    weights = sum(
        parameter.tensor.size * (copies if parameter.optimized else 1) for parameter in network.parameters
    )
    rows = min(recipe.batch_size, network.signature.rows or recipe.batch_size)
    scores = rows if network.head.outputs(network.signature) is None else 0
    own_rows = math.ceil(rows / ranks.count) if (ranks := world()) else rows
    return 4 * (weights + 2 * own_rows * (network.numbers_per_row + scores))
