"""Predictions and layers' outputs, for any rows."""

import math
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.engine.buckets import buckets_of, one_bucket, rounded_up
from nettrain.engine.costs import row_cost
from nettrain.engine.engine import Engine
from nettrain.engine.inference.batch_size import rows_at_once
from nettrain.engine.inference.scorer import OVERFLOW
from nettrain.errors import DivergedError, InputError, suggestion
from nettrain.examples import Examples
from nettrain.network import Network, inference_pass
from nettrain.plan import DType, Plan, Tensor, Workspace
from nettrain.plan.stacking import Outline, Stack
from nettrain.spec import field_of

MUCH_WORK = 1 << 23  # numbers, which take about as long as writing a plan
SOME_WORK = 1 << 17  # numbers, which take about a millisecond
LEAST_STEPS = 16
LEAST_THREAD_ROWS = 256  # A batch of fewer has large rows, and each thread would need memory for one.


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
        self._steps: dict[object, _Prediction] = {}
        self._workspace = Workspace()
        # Working these out takes longer than predicting a row.
        self._cost = cache(partial(row_cost, engine.network))
        self._most_rows: dict[object, int] = {}
        self._large_chunks = 0  # So many have come, and as many more may share their plans.

    def outputs(self, examples: Examples) -> NDArray[np.float32]:
        """A row for each example or, where they are sequences, for each real step."""
        network = self.engine.network
        if not examples.ragged:
            return self._outputs(examples)
        path = network.names.get(self._layer or "") or network.nodes[-1].inputs[0]
        lengths = network.steps.lengths(path, examples)
        counts = np.ones(len(examples), np.int32) if lengths is None else lengths
        starts, cost, found = np.cumsum(counts) - counts, self._cost(tuple(examples.fields)), None
        work, traits = (
            len(examples) * cost.of((whole := one_bucket(examples)).steps),
            self.engine.backend.traits,
        )
        is_much = work >= MUCH_WORK
        self._large_chunks += is_much
        buckets = buckets_of(examples, cost, traits, self._large_chunks) if is_much else [whole]
        # Rounding the steps lets later rows use the same plans. The less work, the more few plans matter.
        sizes = 1 if traits.compile_cost or work < SOME_WORK else 8 if is_much else 4  # for each doubling
        for bucket in buckets:
            steps = {
                key: int(rounded_up(count if sizes > 1 else max(count, LEAST_STEPS), sizes))
                for key, count in bucket.steps.items()
            }
            steps |= {key: bucket.steps[key] for key in examples.sequences if network.steps.flattened(key)}
            own = examples.take(bucket.rows) if len(buckets) > 1 else examples
            outputs = self._outputs(own.padded_to(steps), tight=is_much and sizes > 1)
            outputs = outputs.reshape(len(own), -1, outputs.shape[-1])
            found = np.empty((counts.sum(), outputs.shape[-1]), np.float32) if found is None else found
            real = (step := np.arange(outputs.shape[1])) < counts[bucket.rows, None]
            found[(starts[bucket.rows, None] + step)[real]] = outputs[real]
        assert found is not None
        return found

    def _outputs(self, examples: Examples, tight: bool = False) -> NDArray[np.float32]:
        """A batch's rows are a power of two or, if `tight`, such that the last one is nearly full."""
        count, fields = len(examples), _fed_fields(self.engine.network, examples)
        if (form := (*examples.fields, *fields.values())) not in self._most_rows:
            self._most_rows[form] = rows_at_once(self.engine, examples)
        rows = min(self._most_rows[form], 1 << max(count - 1, 0).bit_length())
        if tight:
            rows = int(rounded_up(math.ceil(count / math.ceil(count / rows))))
        copies = self._batches_at_once(count, rows)
        if (kind := (rows, copies, *fields.items())) not in self._steps:
            self._steps[kind] = _Prediction(self.engine, self._layer, rows, copies, fields, self._workspace)
        step = self._steps[kind]
        rows = step.rows
        outputs = np.empty((count, *step.row_shape), np.float32)
        for start in range(0, count, rows):
            picked: Any = slice(start, start + rows)
            if start + rows > count:  # The last row is repeated, so that one plan serves all the batches.
                picked = np.minimum(np.arange(start, start + rows), count - 1)
            outputs[start : start + rows] = step.run(examples, picked)[: count - start]
        if not np.isfinite(outputs).all():
            raise DivergedError(OVERFLOW)
        return outputs

    def _batches_at_once(self, count: int, rows: int) -> int:
        """An ensemble has many small layers. Threads that shared each would mostly wait for each other."""
        if len(self.engine.network.members) == 1 or rows < LEAST_THREAD_ROWS:
            return 1
        return 1 << max(min(self.engine.backend.traits.threads, count // rows), 1).bit_length() - 1


def _check_name(network: Network, layer: str) -> None:
    for member in network.members:
        names = [name for name, path in member.names.items() if path != member.nodes[-1].path]
        if layer not in names:
            raise InputError(f"no entry below the head is named {layer!r}. {suggestion(layer, names)}")


def _fed_fields(network: Network, examples: Examples) -> dict[str, tuple[int, DType]]:
    """The width and type of each."""
    fields: dict[str, tuple[int, DType]] = {"folds": (1, "int32")} if "folds" in examples else {}
    for name, spec in network.signature.inputs.items():
        own = examples.sequences.get(name)
        for field, (width, dtype) in spec.fields.items():
            fields[field_of(name, field)] = width * (own.steps if own else 1), dtype
        if own and not (network.steps.flattened(name) and (own.lengths == own.steps).all()):
            fields[field_of(name, "lengths")] = 1, "int32"
    ngrams = examples.ragged.keys() - examples.sequences.keys()
    return fields | {name: (examples.ragged[name].steps, "int32") for name in sorted(ngrams)}


class _Prediction:
    """The program for so many `copies` of a batch of `rows`, side by side."""

    def __init__(
        self,
        engine: Engine,
        layer: str | None,
        rows: int,
        copies: int,
        fields: dict[str, tuple[int, DType]],
        workspace: Workspace,
    ) -> None:
        network, plan = engine.network, Plan()
        plan.workspace = workspace
        self.backend, self.rows = engine.backend, rows * copies
        self.inputs = {name: Tensor((rows, width), dtype, "feed") for name, (width, dtype) in fields.items()}
        forward = inference_pass(network, plan, self.inputs)
        if layer is None:
            value = network.supervised.predict(plan, forward.outputs())
        else:
            value = forward.outputs() if layer == Predictor.HEAD_OUTPUT else forward.flat(layer or None)
        self.outputs, self.row_shape = plan.assign(Tensor(value.shape, life="state"), value), value.shape[1:]
        if copies > 1:
            stack = Stack(1, copies, common=[parameter.tensor for parameter in network.parameters])
            plan, self.outputs = stack.plan([Outline(plan)]), stack[self.outputs]
            self.inputs = {name: stack[tensor] for name, tensor in self.inputs.items()}
        self.program = self.backend.compile(plan)

    def run(self, examples: Examples, picked: NDArray[Any] | slice) -> NDArray[np.float32]:
        batch = {name: examples[name][picked] for name in self.inputs if name in examples}
        batch |= {
            field_of(name, "lengths"): each.lengths[picked] for name, each in examples.sequences.items()
        }
        for name, scaling in examples.scalings.items():
            batch[field_of(name, "numbers")] = scaling.apply(batch[field_of(name, "numbers")])
        self.program.run(1, {tensor: batch[name] for name, tensor in self.inputs.items()})
        return self.backend.read(self.outputs).reshape(self.rows, *self.row_shape)
