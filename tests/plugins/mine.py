"""A user's plugin: a layer, and a head with a score of its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nettrain.plugins import Layer, Positive, Regression, ScoreKind, Weight, register


@register("damped", main="limit")
@dataclass(frozen=True)
class Damped(Layer):
    """y = limit × tanh(x / limit) × gain"""

    limit: Positive = 2.0

    def weights(self, shape):
        return {"gain": Weight(shape[-1:], start=1.0)}

    def forward(self, context, x):
        return context.plan.compute(self.limit * np.tanh(x / self.limit) * context.weights["gain"])


@register("near")
@dataclass(frozen=True)
class Near(Regression):
    scores = (*Regression.scores, ScoreKind("hits", "hits", best="highest"))

    def penalty(self, plan, error):
        return error * error

    def row_metrics(self, plan, outputs, targets):
        hits = np.where(np.abs(outputs - targets.batch["targets"]) < 0.3, 1, 0)
        return super().row_metrics(plan, outputs, targets) | {"hits": hits}

    def score(self, totals, targets):
        return super().score(totals, targets) | {"hits": float(totals["hits"].mean()) / len(targets.examples)}
