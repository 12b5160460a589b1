"""Reverse-mode automatic differentiation: a backward pass, written from the operations of the forward one."""

from nettrain.plan.gradients import sequences  # noqa: F401  (registers its gradients)
from nettrain.plan.gradients.backward import backpropagate
from nettrain.plan.gradients.primitives import Chosen, Summed, either

__all__ = ["Chosen", "Summed", "backpropagate", "either"]
