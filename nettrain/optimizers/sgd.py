from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from nettrain.layers.base import Fraction, Weight
from nettrain.optimizers.base import Floats, Optimizer, Steps, Update, without_subnormals
from nettrain.plan import DType, Expr, Plan


@dataclass(frozen=True)
class SGD(Optimizer):
    kind: ClassVar[str] = "sgd"

    momentum: Fraction = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov needs a momentum. Add one, such as momentum: 0.9.")

    def remembers(self, weight: Weight) -> dict[str, DType]:
        return {"velocity": "float32"} if self.momentum else {}

    def scalars(self, steps: Steps, rates: Floats) -> list[Floats]:
        return [rates]

    def move(self, plan: Plan, update: Update, scalars: Sequence[Expr]) -> None:
        weight = update.weight
        direction = update.gradient + update.decay * weight if update.decay else update.gradient
        if self.momentum:
            velocity = update.state["velocity"]
            plan.assign(velocity, without_subnormals(self.momentum * velocity + direction))
            direction = direction + self.momentum * velocity if self.nesterov else velocity
        plan.assign(weight, weight - update.scaled(scalars[0]) * direction)
