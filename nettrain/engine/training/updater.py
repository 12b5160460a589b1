"""A chain of update rules at work on one network, with all that the rules remember."""

from collections.abc import Mapping, Sequence

import numpy as np

from nettrain.engine.training.sparse_updates import TouchedRows
from nettrain.network import Network, Parameter
from nettrain.optimizers import Rule, Update
from nettrain.optimizers.base import LIVE, Floats, Steps
from nettrain.plan import Array, Plan, Precision, Tensor


class Updater:
    def __init__(self, network: Network, rules: Sequence[Rule], sparse: bool = False) -> None:
        """If `sparse`, only the rows of a table that a batch touches move. It is then not averaged."""
        self._rules = rules
        self._sums = {
            parameter: Tensor(parameter.shape, life="state")
            for parameter in network.parameters
            if sparse and parameter.weight.looked_up
        }
        self._state = {
            parameter: {
                name: Tensor(parameter.shape, dtype, "state")
                for rule in rules
                for name, dtype in rule.remembers(parameter.weight).items()
                if not (name == LIVE and parameter in self._sums)
            }
            for parameter in network.parameters
            if parameter.optimized
        }
        self._scalars = [
            [Tensor((1,), life="feed") for _ in rule.scalars(np.ones(1, np.int64), np.ones(1))]
            for rule in rules
        ]

    @property
    def state(self) -> dict[str, Tensor]:
        """The optimizer's tensors, by their names in a checkpoint."""
        return {
            f"optimizer/{parameter.name}/{name}": tensor
            for parameter, own in self._state.items()
            for name, tensor in own.items()
        }

    def live(self, parameter: Parameter) -> Tensor:
        """What training moves: the parameter itself, unless that is an average."""
        return self._state.get(parameter, {}).get(LIVE, parameter.tensor)

    def operand(self, parameter: Parameter, precision: Precision) -> Tensor:
        """What training's passes read."""
        return parameter.rounded if parameter.rounded and precision == "bf16" else self.live(parameter)

    def feeds(self, steps: Steps, rates: Floats, speed: float = 1.0) -> dict[Tensor, Floats]:
        return {
            tensor: values
            for rule, tensors in zip(self._rules, self._scalars, strict=True)
            for tensor, values in zip(tensors, rule.hurried(speed).scalars(steps, rates), strict=True)
        }

    def update(
        self,
        plan: Plan,
        gradients: Mapping[Parameter, Array],
        looked_up: Mapping[Parameter, Tensor],
        key: Tensor,
    ) -> None:
        """`looked_up` has the rows that the gradient of each sparse table belongs to."""
        touched = {
            p: TouchedRows(plan, p, self._state[p], self._sums[p], looked_up[p], gradient, key)
            for p, gradient in gradients.items()
            if p in self._sums
        }
        updates = [
            touched[p].update if p in touched else Update(p.weight, p.tensor, self._state[p], gradient, key)
            for p, gradient in gradients.items()
        ]
        for rule, scalars in zip(self._rules, self._scalars, strict=True):
            updates = rule.apply(plan, updates, scalars)
        for rows in touched.values():
            rows.write_back()
        for parameter in gradients:
            if (operand := self.operand(parameter, plan.precision)) is not self.live(parameter):
                plan.assign(operand, self.live(parameter))
