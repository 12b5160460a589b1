"""Runs many formulas in one plan, since each plan takes a GPU a while to compile."""

import numpy as np

from nettrain.layers import Expression
from nettrain.layers.base import Context
from nettrain.plan import Plan, Tensor
from nettrain.plan.gradients import backpropagate


def evaluate(backend, formulas, variables, dy=1.0):
    """For each formula, its value under "value" and its gradient under each name it reads."""
    plan, results = Plan(), {}
    *columns, incoming = (
        plan.compute(plan.constant(np.reshape(values, (1, -1))))
        for values in np.broadcast_arrays(*variables.values(), dy)
    )
    tensors = dict(zip(variables, columns, strict=True))
    for formula in formulas:
        layer = Expression(formula)
        names = [name or "x" for name in layer.reads()]
        y = layer.forward(Context(plan, {}), *(tensors[name] for name in names))
        gradients = dict(backpropagate(plan, y, [tensors[name] for name in names], incoming))
        values = {"value": y, **{name: gradients[tensors[name]] for name in names}}
        results[formula] = {
            name: plan.assign(Tensor(y.shape, life="state"), value) for name, value in values.items()
        }
    backend.compile(plan).run(1, {})
    return {
        formula: {name: backend.read(tensor)[0] for name, tensor in outputs.items()}
        for formula, outputs in results.items()
    }
