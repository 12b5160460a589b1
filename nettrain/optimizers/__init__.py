"""Update rules, as operations of the plan. They compose into a chain, in which the optimiser is one link."""

from nettrain.optimizers.adamw import AdamW
from nettrain.optimizers.base import Optimizer, Rule, Update
from nettrain.optimizers.muon import Muon
from nettrain.optimizers.rules import Average, Clip, Decay, Penalty, RateFactors
from nettrain.optimizers.sgd import SGD

__all__ = [
    "OPTIMIZERS",
    "SGD",
    "AdamW",
    "Average",
    "Clip",
    "Decay",
    "Muon",
    "Optimizer",
    "Penalty",
    "RateFactors",
    "Rule",
    "Update",
]

OPTIMIZERS: dict[str, type[Optimizer]] = {optimizer.kind: optimizer for optimizer in (SGD, AdamW, Muon)}
