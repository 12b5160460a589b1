"""Scores and outputs of a network as it stands, always in float32."""

from collections.abc import Container
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Feeds, Program, Readable
from nettrain.engine.batches import Batch, batch_sizes, shared_source
from nettrain.engine.engine import Engine
from nettrain.engine.lengths import by_length
from nettrain.engine.scores import Tally, score_of, take_totals
from nettrain.errors import DivergedError, InputError, suggestion
from nettrain.examples import Examples
from nettrain.layers.heads.base import Totals
from nettrain.layers.heads.scores import Score
from nettrain.network import Network, inference_pass
from nettrain.network.frozen_start import computed_nodes
from nettrain.network.steps import flattens, lengths_at
from nettrain.plan import Plan, Tensor

MOST_ROWS = 8192
ENSEMBLE_BYTES = 256 << 20
FEW_ROWS, FEW_ROWS_BYTES = 8, 384 << 20  # With fewer, a deep network spends its time on fetching its weights.
OVERFLOW = (
    "the network's outputs on this data are not finite. Look for values far outside those it was trained on, "
    "or train with a lower learning_rate."
)


def rows_at_once(engine: Engine, fields: Container[str] = (), steps: int = 0) -> int:
    """From the network and any `steps` alone, so that no result depends on the training batch size."""
    network, room = engine.network, engine.backend.traits.batch_bytes
    # Many members get more room, or their batches would be too short for a product to be quick.
    room = max(room, min(room * len(network.members) // 4, ENSEMBLE_BYTES))
    numbers = sum(member.numbers_after(computed_nodes(member, fields)) for member in network.members)
    row_bytes = 4 * numbers * (len(network.views.each()) if network.views else 1)
    fitting = max(room // row_bytes, min(FEW_ROWS_BYTES // row_bytes, FEW_ROWS))
    fitting = fitting * network.signature.shape[0] // steps if steps else fitting
    return min(1 << (max(fitting, 1).bit_length() - 1), MOST_ROWS)


def finite_totals(reader: Readable, tallies: list[Tally]) -> Totals:
    totals = take_totals(reader, tallies)
    if not all(np.isfinite(sums).all() for sums in totals.values()):
        raise DivergedError(OVERFLOW)
    return totals


class Scorer:
    """Scores the same examples as often as asked. `batch_size` matters only to a head that compares rows.

    With `classifying`, it also keeps the class that it finds likeliest for each row, and with
    `keeping_outputs` the head's outputs.
    """

    def __init__(
        self,
        engine: Engine,
        examples: Examples,
        top_k: tuple[int, ...],
        batch_size: int | None = None,
        classifying: bool = False,
        keeping_outputs: bool = False,
    ) -> None:
        self.engine, self.examples = engine, examples
        network, source = engine.network, shared_source(engine.backend, examples, "float32")
        self.kept: dict[str, Tensor] = {}  # of every row, where the head asks for that
        self._answers: dict[str, Tensor] = {}  # of every row too, but read only when they are asked for
        self.tallies: list[Tally] = []
        self._blocks: list[tuple[Program, int, Feeds]] = []
        waiting = np.arange(len(examples), dtype=np.int32)
        for rows in batch_sizes(
            len(examples), batch_size or rows_at_once(engine, examples.fields, examples.steps)
        ):
            plan = Plan()
            batch = Batch(source, plan, rows)
            self._truth = batch.truth(network.signature, top_k)
            verdict = inference_pass(network, plan, batch.fields).judge(self._truth)
            answers = {"outputs": verdict.outputs} if keeping_outputs else {}
            if classifying:
                answers["classes"] = plan.row_argmax(verdict.outputs, plan.row_max(verdict.outputs))
            if network.signature.stepwise:
                answers = {name: plan.flatten(plan.compute(value)) for name, value in answers.items()}
            for tensors, values in (self._answers, answers), (self.kept, verdict.kept):
                for name, value in values.items():
                    kept = tensors.setdefault(name, Tensor((len(examples), value.columns), life="state"))
                    plan.assign(kept.pick(batch.row_numbers), value)
            sums = {name: plan.column_sum(value, "float64") for name, value in verdict.measures.items()}
            self.tallies.append(Tally(plan, sums, rows=1))
            program = engine.backend.compile(plan)
            while steps := min(len(waiting) // rows, batch.block_steps(program)):
                self._blocks.append((program, steps, batch.feeds(waiting[: steps * rows])))
                waiting = waiting[steps * rows :]

    def score(self) -> Score:
        self.start()
        return self.finish(self.engine.backend)

    def start(self) -> None:
        """May return before a GPU is done."""
        for program, steps, feeds in self._blocks:
            program.run(steps, feeds)

    def finish(self, reader: Readable) -> Score:
        totals = finite_totals(reader, self.tallies)
        kept = (
            dict(zip(self.kept, reader.read_all(list(self.kept.values())), strict=True)) if self.kept else {}
        )
        return score_of(self.engine.network.head, {**totals, **kept}, self._truth)

    @property
    def scored(self) -> Examples:
        """With a row for each answer, which for a head on a sequence is each real step."""
        return self.examples.by_answer(self.engine.network.signature)

    def classes(self) -> NDArray[np.int64] | None:
        found = self._answer("classes")
        return None if found is None else found[:, 0].astype(np.int64)

    def outputs(self) -> NDArray[np.float32] | None:
        return self._answer("outputs")

    def _answer(self, name: str) -> NDArray[np.float32] | None:
        """For each row of `scored`, as found by the last scoring. None if it was not kept."""
        if name not in self._answers:
            return None
        found = self.engine.backend.read(self._answers[name])
        return found if self.scored is self.examples else self.examples.of_real_steps(found)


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
