"""The recipe for a tag on each word: a fine-tuned encoder, or else a recurrent network from scratch."""

import math

import numpy as np

from nettrain.recipes import encoders
from nettrain.recipes.recipe import EPOCH_FACTORS, Explained, Problem, Recipe, adamw, one_digit

EPOCHS = 8  # Entities are rare among words, so they take more than classes do.


def recipe(problem: Problem) -> Recipe:
    if not (encoder := encoders.encoder_for(problem, ["token"])):
        return _from_scratch(problem)
    if not (tuning := encoders.tuning_for(problem, encoder, EPOCHS)):
        encoders.announce(encoder, "It stays frozen")
        layers = [encoders.published(encoder, pool="none", frozen=True), {"dense": 256}, "gelu"]
        return Recipe(layers, adamw(EPOCHS, 32))
    encoders.announce(encoder, "It is fine-tuned")
    frozen = {"frozen": tuning.frozen_blocks} if tuning.frozen_blocks else {}
    factor = one_digit(encoders.TUNED_RATE / encoders.HEAD_RATE)
    train = adamw(tuning.epochs, 32, encoders.HEAD_RATE, 0.01) | {"warmup": tuning.epochs / 10}
    if tuning.refit:
        train["keep"] = "last"
        train["refit"] = Explained("It is then trained anew, on the validation rows too.", True)
    return Recipe([encoders.published(encoder, pool="none", rate_factor=factor, **frozen)], train)


def _from_scratch(problem: Problem) -> Recipe:
    context = Explained("Reads the sentence both ways.", {"lstm": {"size": 96, "bidirectional": True}})
    epochs = np.clip(2000 * 32 / problem.rows, 5, 50) * EPOCH_FACTORS[problem.effort]
    layers = [{"embedding": 64}, {"dropout": 0.3}, context, {"dropout": 0.3}]
    return Recipe(layers, adamw(math.ceil(epochs), 32, 0.01))
