"""The plan of one training step: from gathering the batch to updating the weights."""

from nettrain.engine.batches import Batch, BatchSource
from nettrain.engine.scores import Tally
from nettrain.engine.training.recipe import Recipe
from nettrain.engine.training.updater import Updater
from nettrain.network import Network, Pass
from nettrain.plan import Array, Plan, Tensor
from nettrain.plan.operations import Watch


class Learner:
    """What a network's steps have in common, whatever the size of their batches."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        self.network, self.recipe = network, recipe
        self.updater = Updater(network, recipe.rules, recipe.sparse_embeddings)
        self.noise_key = Tensor((1,), "uint32", "feed")
        self.odd_epoch = Tensor((1,), life="feed")  # 0 or 1
        self.diverged = Tensor((1,), "int32", "state")  # 1 once a loss or a weight has not been finite


class StepPlan:
    def __init__(self, plan: Plan, learner: Learner, source: BatchSource, rows: int) -> None:
        network, recipe, updater, key = learner.network, learner.recipe, learner.updater, learner.noise_key

        def augment(images: Array, places: Array) -> Array:
            assert recipe.augment
            return recipe.augment.apply(plan, network.input_shape, key, images, places + learner.odd_epoch)

        steps = source.examples.steps
        plan.may_flush = True
        self.plan, self.batch = (
            plan,
            Batch(source, plan, rows, augment if recipe.augment and not steps else None),
        )
        if recipe.augment and steps:
            fields = self.batch.fields
            lengths = fields.get("lengths", steps)
            fields["numbers"] = recipe.augment.masked(plan, steps, key, fields["numbers"], lengths)
        forward = Pass(network, plan, self.batch.fields, key, updater.operand, recipe.sparse_embeddings)
        self.truth = self.batch.truth(network.signature, recipe.top_k)
        verdict = forward.judge(self.truth)
        self.tally = Tally(plan, verdict.measures, rows)
        plan.append(Watch(learner.diverged, verdict.loss))
        updater.update(plan, forward.gradients(verdict), forward.lookups, key)
        weights = {parameter.tensor for parameter in network.parameters}
        for operation in plan.operations():
            if operation.written.tensor in weights:  # It may write only some rows.
                plan.append(Watch(learner.diverged, operation.out))
