"""The mix that a student learns from, where `train.distill.teachers` add to the blend.

A checkpoint's own model never has them, since they may hold training rows. Its state says how to mix them in.
"""

from dataclasses import replace

import numpy as np

from nettrain.engine.training.plans import KEPT
from nettrain.storage.checkpoint import Checkpoint
from nettrain.storage.formats import Tensors
from nettrain.storage.members import members_of
from nettrain.storage.model import Model

SHARES, TEACHER_OUTPUTS = "teacher shares", "teacher outputs"  # in the state


def teacher_state(shares: dict[int, float], outputs: np.ndarray) -> Tensors:
    """`shares` go by the settings' numbers, and the `outputs` are the mix's on the validated rows."""
    return {SHARES: np.array(list(shares.items()), np.float64), TEACHER_OUTPUTS: outputs}


def teacher_in(checkpoint: Checkpoint, first_pass: Checkpoint | None = None) -> Model:
    """A second pass's members are mixed in the shares that the `first_pass` chose."""
    model, state, chosen = checkpoint.model, checkpoint.state, (first_pass or checkpoint).state
    if SHARES not in chosen or not model.config.train.teachers:
        return model
    shares = {int(number): float(share) for number, share in chosen[SHARES]}
    model = model.with_members(members_of(model.config, shares))
    copies = len(model.members) // len(shares)
    places = ((number, copy) for number in shares for copy in range(copies))
    weights = {
        p.name: state[p.name]
        if p.shared
        else state[f"{number}/{KEPT}{p.name.removeprefix(own.prefix)}"][copy]
        for own, (number, copy) in zip(model.network.members, places, strict=True)
        for p in own.parameters
    }
    return replace(model, weights=weights)
