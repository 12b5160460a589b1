import math
from dataclasses import dataclass

import numpy as np

from nettrain.layers.base import Context, NonNegative, Positive, Weight, register
from nettrain.layers.heads.base import BatchResult, Head, Targets, Totals, loss_weights
from nettrain.layers.heads.classifying import MISTAKES, NLL, cross_entropy, cross_entropy_score
from nettrain.layers.heads.scores import RowCount, Score, ScoreKind
from nettrain.plan import Array, Plan, Shape, Tensor
from nettrain.spec import TargetSpec

SHORTEST_LENGTH = 1e-12
NEIGHBOR_MISTAKES = RowCount("neighbor_mistakes", "neighbor mistakes", best=None)


@register("index_learner")
@dataclass(frozen=True)
class IndexLearner(Head):
    """Learns features without labels, by telling each training row from the others in its batch.

    It owns a table of (training rows, features), zero at the start. A step scores the batch's features
    against the batch's vectors, and the right answer for row i is column i. Only those vectors then move.
    """

    normalize: bool = True
    temperature: Positive | None = None  # 0.2; only with `normalize`
    rate: NonNegative | None = None  # 0.5, or 0.01 without `normalize`

    training_options = ("rate",)
    goal = "optional"
    scores = (NLL, MISTAKES, NEIGHBOR_MISTAKES)
    accepts = frozenset(
        {"train.schedule newbob", "train.top_k", "--top-k", "--layer", "--neighbors", "--neighbors-from"}
    )
    scored_by_neighbors = True

    def __post_init__(self) -> None:
        if not self.normalize and self.temperature is not None:
            raise ValueError("temperature has no meaning with normalize: false. Leave it out.")
        if self.normalize and self.temperature is None:
            object.__setattr__(self, "temperature", 0.2)
        if self.rate is None:
            object.__setattr__(self, "rate", 0.5 if self.normalize else 0.01)

    def mixes_rows(self, frozen: bool) -> str | None:
        return "It tells each row from the others. Lower train.batch_size instead."

    def head_shape(self, features: Shape, target: TargetSpec) -> Shape:
        return (math.prod(features),)

    def head_weights(self, features: Shape, target: TargetSpec) -> dict[str, Weight]:
        return {"table": Weight((target.rows, math.prod(features)), learnt=False, transposed=True)}

    def compute_loss(self, context: Context, features: Tensor, targets: Targets) -> BatchResult:
        plan, sharpness = context.plan, 1 / (self.temperature or 1)
        x = plan.flatten(features)
        queries = plan.compute(x * (1 / _length(plan, x))) if self.normalize else x
        own_vectors = context.weights["table"].pick(targets.batch["row_numbers"])
        vectors = plan.compute(own_vectors)
        logits = plan.matmul(queries, vectors, transpose_b=True) * sharpness
        entropy = cross_entropy(plan, logits, plan.row_numbers(x.rows), targets.top_k)

        def move(gradient: Tensor) -> None:
            """The step is the rate times the temperature times the gradient of the batch's summed loss."""
            moved = own_vectors - plan.all_reduce(gradient) * ((self.rate or 0) * vectors.rows / sharpness)
            plan.assign(own_vectors, moved * (1 / _length(plan, moved)) if self.normalize else moved)

        if not context.frozen:
            context.own_updates[vectors] = move
        objective = entropy.against(plan, entropy.hit) * loss_weights(plan, targets, x.rows)
        return BatchResult(logits, entropy.row_metrics, objective)

    def score(self, totals: Totals, targets: Targets) -> Score:
        return cross_entropy_score(totals, targets.top_k, len(targets.examples))

    @property
    def metrics(self) -> dict[str, ScoreKind]:
        """Held-out rows have no vectors, and are scored by their nearest neighbours."""
        return {"mistakes": NEIGHBOR_MISTAKES}

    def metric(self, asked: str | None, target: TargetSpec) -> str:
        return "mistakes"

    def divergence_advice(self) -> str | None:
        return (
            None
            if self.normalize
            else "Without normalize, the index learner also needs its own rate to be small."
        )


def _length(plan: Plan, x: Array) -> Array:
    return np.maximum(np.sqrt(plan.row_sum(x * x)), SHORTEST_LENGTH)
