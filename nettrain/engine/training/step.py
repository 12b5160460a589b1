"""The plan of one training step: from gathering the batch to updating the weights."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from nettrain.backends import Program
from nettrain.engine.batcher import BatchShape
from nettrain.engine.batches import Batch, BatchSource
from nettrain.engine.scores import Accumulator
from nettrain.engine.training.accumulation import Parts, PartsProgram
from nettrain.engine.training.hyperparameters import Hyperparameters
from nettrain.engine.training.updater import Updater
from nettrain.errors import ConfigError
from nettrain.network import Network, Parameter, Pass
from nettrain.plan import Array, Plan, Tensor, Workspace
from nettrain.plan.operations import Watch
from nettrain.spec import INPUT


class Learner:
    """What a network's steps have in common, whatever the shape of their batches."""

    def __init__(self, network: Network, hparams: Hyperparameters, is_bucketed: bool) -> None:
        self.network, self.hparams = network, hparams
        self.updater = Updater(network, hparams.rules, hparams.sparse_embeddings)
        self.gradient_sums: dict[Parameter, Tensor] = {}  # over the parts of a batch
        self.workspace = Workspace()
        self.noise_key = Tensor((1,), "uint32", "feed")
        self.odd_epoch = Tensor((1,), life="feed")  # 0 or 1
        # Multiplies a batch's mean loss, so that a row counts the same in a small batch as in a full one.
        self.batch_weight = Tensor((1,), life="feed") if is_bucketed else None
        self.diverged = Tensor((1,), "int32", "state")  # 1 once a loss or a weight has not been finite


class StepPlan:
    """The training step for batches of one shape.

    Where gradients accumulate, `batch` is one part, and `plans` are two.
    """

    def __init__(self, plan: Plan, learner: Learner, source: BatchSource, shape: BatchShape) -> None:
        network, hparams, updater, key = learner.network, learner.hparams, learner.updater, learner.noise_key
        rows, size = shape.size, hparams.part_size(shape.size)
        plan.may_flush, plan.workspace = True, learner.workspace
        self.plan, self.shape, self.rows, self.noise_key = plan, shape, rows, key
        self.batch = _augmented_batch(plan, learner, source, size, shape)
        self.parts = parts = Parts(plan, rows, size, learner.gradient_sums) if size < rows else None
        self.plans = [plan, parts.update] if parts else [plan]
        self.counted = Tensor((size, 1), life="feed") if shape.counts else None  # 0 for a row that only fills
        fields, mask = self.batch.fields, parts.mask if parts else None
        if self.counted:
            mask = plan.own_rows(self.counted) * mask if mask else plan.own_rows(self.counted)
        if mask:
            fields["weights"] = mask * fields["weights"] if "weights" in fields else mask
        forward = Pass(network, plan, fields, key, updater.operand, hparams.sparse_embeddings)
        self.targets = self.batch.targets(network.target, hparams.top_k)
        result = forward.compute_loss(self.targets)
        row_metrics = {name: each * mask if mask else each for name, each in result.row_metrics.items()}
        self.accumulator = Accumulator(plan, row_metrics, size)
        plan.append(Watch(learner.diverged, result.loss))
        if learner.batch_weight:
            result = replace(result, objective=result.objective * learner.batch_weight)
        if parts:
            weight = _weight_of_rows(plan)
            gradients, looked_up = parts.accumulate(forward.gradients(result), forward.lookups, weight)
        else:
            gradients = forward.gradients(result)
            looked_up = {parameter: lookup.rows for parameter, lookup in forward.lookups.items()}
        updater.update(self.plans[-1], gradients, looked_up, key)
        weights = {parameter.tensor for parameter in network.parameters}
        for each in self.plans:
            for operation in each.operations():
                if operation.written.tensor in weights:  # It may write only some rows.
                    each.append(Watch(learner.diverged, operation.out))

    def split(self, batches: NDArray[Any]) -> NDArray[Any]:
        """Rearranges a number for each row of steps × … × batch into those that `batch` is fed."""
        return self.parts.split(batches) if self.parts else batches

    def joined(self, programs: Sequence[Program], stacked: Callable[[Tensor], Tensor]) -> Program:
        """The program of a whole step, from those of its `plans`."""
        if not self.parts:
            return programs[0]
        return PartsProgram(self.parts, programs[0], programs[1], self.noise_key, stacked)


def _augmented_batch(
    plan: Plan, learner: Learner, source: BatchSource, rows: int, shape: BatchShape
) -> Batch:
    """Images are moved before they are scaled. Noise and masks come afterwards."""
    augments, key, specs = learner.hparams.augments, learner.noise_key, learner.network.signature.inputs

    turns: dict[str, Array] = {}

    def warp(name: str, images: Array, places: Array) -> Array:
        if name not in augments or not specs[name].is_image:
            return images
        turns[name] = places + learner.odd_epoch
        return augments[name].moved(plan, specs[name].shape, key, images, turns[name])

    batch = Batch(source, plan, rows, warp, shape.bucket)
    if INPUT in turns and (size := learner.network.target.mask_size):
        masks = batch.fields["masks"]
        batch.fields["masks"] = augments[INPUT].warped(
            plan, (*size, 1), key, masks, turns[INPUT], nearest=True
        )
    for name, augment in augments.items():
        scaling = source.examples.scalings.get(name)
        batch.fields |= augment.corrupted(plan, key, batch.fields, name, specs[name], scaling)
    return batch


def _weight_of_rows(plan: Plan) -> Tensor:
    """What the head divided its losses by. A forward pass with any other sum over rows cannot be split."""
    if [total.size for total in plan.row_totals] != [1]:
        raise ConfigError(
            "train.accumulate needs layers that take each row alone, and one call of loss_weights a batch. "
            "This network has others. Remove the key, and lower train.batch_size instead."
        )
    return plan.row_totals[0]
