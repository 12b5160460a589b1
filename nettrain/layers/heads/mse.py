from dataclasses import dataclass

from nettrain.examples import Signature
from nettrain.layers.base import register
from nettrain.layers.heads.regression import Regression
from nettrain.plan import Array, Plan


@register("mse")
@dataclass(frozen=True)
class MeanSquaredError(Regression):
    """A dense layer to the targets, trained on the squared error's mean over rows and targets."""

    def penalty(self, plan: Plan, error: Array) -> Array:
        return error * error

    def loss(self, signature: Signature) -> str:
        return "rmsle" if signature.targets.log else "rmse"
