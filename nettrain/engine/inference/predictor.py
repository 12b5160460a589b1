"""Predictions and layers' outputs, for any rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.engine.engine import Engine
from nettrain.engine.inference.batch_size import rows_at_once
from nettrain.engine.inference.lengths import by_length
from nettrain.engine.inference.scorer import OVERFLOW
from nettrain.errors import DivergedError, InputError, suggestion
from nettrain.examples import Examples
from nettrain.network import Network, inference_pass
from nettrain.network.steps import flattens, lengths_at
from nettrain.plan import Plan, Tensor


class Predictor:
    """The head's predictions, or the outputs of a named layer, for one chunk of examples after another.

    Predictions are not yet in the user's units: the head's `restore` puts them there.
    """

    HEAD_INPUT = ""
    HEAD_OUTPUT = "\0"  # such as logits

    def __init__(self, engine: Engine, layer: str | None = None) -> None:
        self.engine, self._layer = engine, layer
        if layer not in (None, self.HEAD_INPUT, self.HEAD_OUTPUT):
            _check_name(engine.network, str(layer))
        self._steps: dict[tuple[int, int, bool, bool], _Prediction] = {}

    def outputs(self, examples: Examples) -> NDArray[np.float32]:
        """A row for each example or, where they are sequences, for each real step."""
        network = self.engine.network
        if not network.signature.is_sequence:
            return self._outputs(examples)
        named = network.names.get(self._layer or "")
        lengths = lengths_at(network.nodes, named or network.nodes[-1].inputs[0], examples.lengths)
        if not flattens(network.nodes):
            return by_length(examples, self._outputs, lengths)
        outputs = self._outputs(examples)
        return outputs.reshape(-1, outputs.shape[-1])

    def _outputs(self, examples: Examples) -> NDArray[np.float32]:
        count = len(examples)
        rows = min(rows_at_once(self.engine, steps=examples.steps), 1 << max(count - 1, 0).bit_length())
        if (kind := (rows, examples.steps, "lengths" in examples, "folds" in examples)) not in self._steps:
            self._steps[kind] = _Prediction(self.engine, self._layer, *kind)
        step = self._steps[kind]
        outputs = np.empty((count, *step.outputs.shape[1:]), np.float32)
        for start in range(0, count, rows):
            # The last row is repeated to fill the last batch, so that one plan serves them all.
            picked = np.minimum(np.arange(start, start + rows), count - 1)
            outputs[start : start + rows] = step.run(examples, picked)[: count - start]
        if not np.isfinite(outputs).all():
            raise DivergedError(OVERFLOW)
        return outputs


def _check_name(network: Network, layer: str) -> None:
    for member in network.members:
        names = [name for name, path in member.names.items() if path != member.nodes[-1].path]
        if layer not in names:
            raise InputError(f"no entry below the head is named {layer!r}. {suggestion(layer, names)}")


class _Prediction:
    def __init__(
        self, engine: Engine, layer: str | None, rows: int, steps: int, ragged: bool, out_of_fold: bool
    ) -> None:
        network, plan = engine.network, Plan()
        self.backend = engine.backend
        signature = network.signature.with_steps(steps, ragged) if steps else network.signature
        self.inputs = {
            name: Tensor((rows, *field.shape), field.dtype, "feed")
            for name, field in signature.inputs.items()
        }
        self.inputs |= {"folds": Tensor((rows, 1), "int32", "feed")} if out_of_fold else {}
        forward = inference_pass(network, plan, self.inputs)
        if layer is None:
            value = network.supervised.predict(plan, forward.outputs())
        else:
            value = forward.outputs() if layer == Predictor.HEAD_OUTPUT else forward.flat(layer or None)
        self.outputs = plan.assign(Tensor(value.shape, life="state"), value)
        self.program = self.backend.compile(plan)

    def run(self, examples: Examples, picked: NDArray[Any]) -> NDArray[np.float32]:
        batch = {name: examples[name][picked] for name in self.inputs}
        if examples.scaling:
            batch["numbers"] = examples.scaling.apply(batch["numbers"])
        self.program.run(1, {self.inputs[name]: values for name, values in batch.items()})
        return self.backend.read(self.outputs)
