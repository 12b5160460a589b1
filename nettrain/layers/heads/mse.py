from dataclasses import dataclass

from nettrain.layers.base import register
from nettrain.layers.heads.regression import Regression
from nettrain.plan import Array, Plan
from nettrain.spec import TargetSpec


@register("mse")
@dataclass(frozen=True)
class MeanSquaredError(Regression):
    """A dense layer to the targets, trained on the squared error's mean over rows and targets."""

    def penalty(self, plan: Plan, error: Array) -> Array:
        return error * error

    def loss_name(self, target: TargetSpec) -> str:
        return "rmsle" if target.numbers.log else "rmse"
