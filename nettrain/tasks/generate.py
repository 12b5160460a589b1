"""Continuing a text with a model that has learnt each next token."""

from collections.abc import Iterator

import numpy as np

from nettrain.backends import Backend, Device
from nettrain.data.features.tokens import cut, spaced
from nettrain.data.inputs.running_text import RunningText
from nettrain.engine import Predictor
from nettrain.errors import InputError
from nettrain.storage.model import Model
from nettrain.tasks.prepare import inference_engine


def generate(
    model: Model,
    prompt: str,
    length: int,
    temperature: float,
    seed: int,
    device: Device | Backend | Predictor = "auto",
) -> Iterator[str]:
    """The text of each new token, drawn from the last window. A temperature of 0 takes the likeliest."""
    if not isinstance(text := model.encoding.input, RunningText):
        raise InputError(
            "generate needs a model of running text, which has `data.format: text`. "
            "For this one, use `nettrain predict`."
        )
    if length < 0 or seed < 0 or not 0 <= temperature < np.inf:
        raise InputError("The length, the temperature and the seed must be finite numbers from 0 up.")
    if not isinstance(device, Predictor):  # A server keeps its own, with the plans that it has compiled.
        device = Predictor(inference_engine(model, device), Predictor.HEAD_OUTPUT)
    tokens, predictor = text.tokens, device
    start = tokens.vocabulary.index("\n") if "\n" in tokens.vocabulary else 1  # for want of a prompt
    codes = tokens.encode(cut(prompt, tokens.unit, running=True), "The prompt").tolist() or [start]

    def continuation() -> Iterator[str]:
        generator, previous = np.random.default_rng(seed), prompt[-1:]
        for _ in range(length):
            window = text.windows(np.array(codes[-text.steps :], np.int32))
            logits = predictor.outputs(window)[-1, 1:]  # The unknown token is never written.
            # The largest after Gumbel noise is a draw from the softmax, and nothing is divided by 0.
            codes.append(1 + int(np.argmax(logits + temperature * generator.gumbel(size=len(logits)))))
            yield (previous := spaced(tokens.vocabulary[codes[-1]], previous, tokens.unit))

    return continuation()
