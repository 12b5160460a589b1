from dataclasses import dataclass

import numpy as np

from nettrain.examples import Signature
from nettrain.layers.base import Context, Weight, register
from nettrain.layers.dense import Dense
from nettrain.layers.heads.base import Head, Truth, Verdict
from nettrain.plan import Expr, Shape, Tensor


@register("mse")
@dataclass(frozen=True)
class MeanSquaredError(Head):
    """A dense layer to the targets, trained on the squared error's mean over rows and targets."""

    def outputs(self, signature: Signature) -> int:
        return signature.targets

    def head_weights(self, features: Shape, signature: Signature) -> dict[str, Weight]:
        return Dense(signature.targets).weights(features)

    def predict(self, context: Context, features: Tensor, signature: Signature) -> Expr:
        return Dense(signature.targets).forward(context, features)[0]

    def judge(self, context: Context, features: Tensor, signature: Signature, truth: Truth) -> Verdict:
        predictions, dense_backward = Dense(signature.targets).forward(context, features)
        error = predictions - truth.targets
        return Verdict(
            predictions,
            {"squared error": error * error, "absolute error": np.abs(error)},
            objective=error * error * (1 / error.size),
            backward=lambda: dense_backward(context.plan.compute(error * (2 / error.size)))[0],
        )
