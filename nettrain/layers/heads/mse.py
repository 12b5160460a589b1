from dataclasses import dataclass

import numpy as np

from nettrain.examples import Signature
from nettrain.layers.base import Context, Weight, register
from nettrain.layers.dense import Dense
from nettrain.layers.heads.base import Head, Judgement, Truth, Verdict
from nettrain.plan import Expr, Plan, Shape, Tensor


@register("mse")
@dataclass(frozen=True)
class MeanSquaredError(Head):
    """A dense layer to the targets, trained on the squared error's mean over rows and targets."""

    def outputs(self, signature: Signature) -> int:
        return signature.targets

    def head_weights(self, features: Shape, signature: Signature) -> dict[str, Weight]:
        return Dense(signature.targets).weights(features)

    def predict(self, context: Context, features: Tensor, signature: Signature) -> Expr:
        return Dense(signature.targets).forward(context, features)

    def judge(self, context: Context, features: Tensor, signature: Signature, truth: Truth) -> Verdict:
        predictions = Dense(signature.targets).forward(context, features)
        error = predictions - truth.targets
        count = context.plan.whole(error.size)
        return Verdict(predictions, _measures(error), objective=error * error * (1 / count))

    def judge_mean(self, plan: Plan, outputs: list[Expr], truth: Truth) -> Judgement:
        mean = sum(outputs[1:], outputs[0]) * (1 / len(outputs))
        return Judgement(mean, _measures(mean - truth.targets))


def _measures(error: Expr) -> dict[str, Expr]:
    return {"squared error": error * error, "absolute error": np.abs(error)}
