import math
from dataclasses import dataclass

import numpy as np

from nettrain.examples import Signature
from nettrain.layers.base import Context, NonNegative, Positive, Weight, register
from nettrain.layers.heads.base import Head, Truth, Verdict
from nettrain.layers.heads.softmax import cross_entropy
from nettrain.plan import Array, Plan, Shape, Tensor

SHORTEST_LENGTH = 1e-12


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

    def __post_init__(self) -> None:
        if not self.normalize and self.temperature is not None:
            raise ValueError("temperature has no meaning with normalize: false. Leave it out.")
        if self.normalize and self.temperature is None:
            object.__setattr__(self, "temperature", 0.2)
        if self.rate is None:
            object.__setattr__(self, "rate", 0.5 if self.normalize else 0.01)

    def outputs(self, signature: Signature) -> None:
        return None

    def head_weights(self, features: Shape, signature: Signature) -> dict[str, Weight]:
        return {"table": Weight((signature.rows, math.prod(features)), learnt=False, transposed=True)}

    def judge(self, context: Context, features: Tensor, signature: Signature, truth: Truth) -> Verdict:
        plan, sharpness = context.plan, 1 / (self.temperature or 1)
        x = plan.flatten(features)
        queries = plan.compute(x * (1 / _length(plan, x))) if self.normalize else x
        own_vectors = context.weights["table"].pick(truth.row_numbers)
        vectors = plan.compute(own_vectors)
        logits = plan.matmul(queries, vectors, transpose_b=True) * sharpness
        entropy = cross_entropy(plan, logits, plan.row_numbers(x.rows), truth.top_k)

        def move(gradient: Tensor) -> None:
            """The step is the rate times the temperature times the gradient of the batch's summed loss."""
            moved = own_vectors - plan.all_reduce(gradient) * ((self.rate or 0) * vectors.rows / sharpness)
            plan.assign(own_vectors, moved * (1 / _length(plan, moved)) if self.normalize else moved)

        if not context.frozen:
            context.own_updates[vectors] = move
        return Verdict(logits, entropy.measures, entropy.against(plan, entropy.hit) * (1 / vectors.rows))


def _length(plan: Plan, x: Array) -> Array:
    return np.maximum(np.sqrt(plan.row_sum(x * x)), SHORTEST_LENGTH)
