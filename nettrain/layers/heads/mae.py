from dataclasses import dataclass

import numpy as np

from nettrain.layers.base import register
from nettrain.layers.heads.regression import Regression
from nettrain.plan import Array, Plan
from nettrain.spec import TargetSpec


@register("mae")
@dataclass(frozen=True)
class MeanAbsoluteError(Regression):
    """A dense layer to the targets, trained on the absolute error's mean over rows and targets."""

    def penalty(self, plan: Plan, error: Array) -> Array:
        return np.abs(error)

    def loss_name(self, target: TargetSpec) -> str:
        return "mae"
