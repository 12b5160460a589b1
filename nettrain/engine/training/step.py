"""The plan of one training step: from gathering the batch to updating the weights."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Program
from nettrain.engine.batches import Batch, BatchSource
from nettrain.engine.scores import Tally
from nettrain.engine.training.accumulation import Parts, PartsProgram
from nettrain.engine.training.recipe import Recipe
from nettrain.engine.training.updater import Updater
from nettrain.errors import ConfigError
from nettrain.network import Network, Parameter, Pass
from nettrain.plan import Array, Plan, Tensor
from nettrain.plan.operations import Watch
from nettrain.spec import field_of


class Learner:
    """What a network's steps have in common, whatever the size of their batches."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        self.network, self.recipe = network, recipe
        self.updater = Updater(network, recipe.rules, recipe.sparse_embeddings)
        self.gradient_sums: dict[Parameter, Tensor] = {}  # over the parts of a batch
        self.noise_key = Tensor((1,), "uint32", "feed")
        self.odd_epoch = Tensor((1,), life="feed")  # 0 or 1
        self.diverged = Tensor((1,), "int32", "state")  # 1 once a loss or a weight has not been finite


class StepPlan:
    """For batches of so many `rows`. Where gradients accumulate, `batch` is one part, and `plans` are two."""

    def __init__(self, plan: Plan, learner: Learner, source: BatchSource, rows: int) -> None:
        network, recipe, updater, key = learner.network, learner.recipe, learner.updater, learner.noise_key
        plan.may_flush, size = True, recipe.part_size(rows)
        self.plan, self.rows, self.noise_key = plan, rows, key
        self.batch = _augmented_batch(plan, learner, source, size)
        self.parts = parts = Parts(plan, rows, size, learner.gradient_sums) if size < rows else None
        self.plans = [plan, parts.update] if parts else [plan]
        fields = self.batch.fields
        if parts:
            fields["weights"] = parts.mask * fields["weights"] if "weights" in fields else parts.mask
        forward = Pass(network, plan, fields, key, updater.operand, recipe.sparse_embeddings)
        self.truth = self.batch.truth(network.target, recipe.top_k)
        verdict = forward.judge(self.truth)
        measures = {name: each * parts.mask if parts else each for name, each in verdict.measures.items()}
        self.tally = Tally(plan, measures, size)
        plan.append(Watch(learner.diverged, verdict.loss))
        if parts:
            weight = _weight_of_rows(plan)
            gradients, looked_up = parts.accumulate(forward.gradients(verdict), forward.lookups, weight)
        else:
            gradients = forward.gradients(verdict)
            looked_up = {parameter: lookup.rows for parameter, lookup in forward.lookups.items()}
        updater.update(self.plans[-1], gradients, looked_up, key)
        weights = {parameter.tensor for parameter in network.parameters}
        for each in self.plans:
            for operation in each.operations():
                if operation.written.tensor in weights:  # It may write only some rows.
                    each.append(Watch(learner.diverged, operation.out))

    def split(self, batches: NDArray[np.int32]) -> NDArray[np.int32]:
        """From the row numbers of steps × … × batch, those that `batch` is fed."""
        return self.parts.split(batches) if self.parts else batches

    def joined(
        self, programs: Sequence[Program], stacked: Callable[[Tensor], Tensor] = lambda tensor: tensor
    ) -> Program:
        """The program of a whole step, from those of its `plans`."""
        if not self.parts:
            return programs[0]
        return PartsProgram(self.parts, programs[0], programs[1], self.noise_key, stacked)


def _augmented_batch(plan: Plan, learner: Learner, source: BatchSource, rows: int) -> Batch:
    """Images are changed before they are scaled, and sequences are masked afterwards."""
    augments, key, sequences = learner.recipe.augments, learner.noise_key, source.examples.sequences

    def warp(name: str, images: Array, places: Array) -> Array:
        if name not in augments or name in sequences:
            return images
        return augments[name].apply(
            plan, learner.network.input_shapes[name], key, images, places + learner.odd_epoch
        )

    batch = Batch(source, plan, rows, warp)
    for name in (name for name in augments if name in sequences):
        steps, field = sequences[name].steps, field_of(name, "numbers")
        lengths = batch.fields.get(field_of(name, "lengths"), steps)
        batch.fields[field] = augments[name].masked(plan, steps, key, batch.fields[field], lengths)
    return batch


def _weight_of_rows(plan: Plan) -> Tensor:
    """What the head divided its losses by. A forward pass with any other sum over rows cannot be split."""
    if [total.size for total in plan.row_totals] != [1]:
        raise ConfigError(
            "train.accumulate needs layers that take each row alone, and a head that calls row_shares once. "
            "This network has others. Remove the key, and lower train.batch_size instead."
        )
    return plan.row_totals[0]
