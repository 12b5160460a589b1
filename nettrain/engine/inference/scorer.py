"""The scores of one set of examples, as often as they are wanted."""

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Feeds, Program, Readable
from nettrain.engine.batches import Batch, batch_sizes, shared_source
from nettrain.engine.engine import Engine
from nettrain.engine.inference.batch_size import rows_at_once
from nettrain.engine.scores import Tally, batch_sums, score_of, take_totals
from nettrain.errors import DivergedError
from nettrain.examples import Examples
from nettrain.layers.heads.base import Totals
from nettrain.layers.heads.scores import Score
from nettrain.network import inference_pass
from nettrain.plan import Plan, Tensor

OVERFLOW = (
    "the network's outputs on this data are not finite. Look for values far outside those it was trained on, "
    "or train with a lower learning_rate."
)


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
        for rows in batch_sizes(len(examples), batch_size or rows_at_once(engine, examples)):
            plan = Plan()
            batch = Batch(source, plan, rows)
            self._truth = batch.truth(network.target, top_k)
            verdict = inference_pass(network, plan, batch.fields).judge(self._truth)
            answers = {"outputs": verdict.outputs} if keeping_outputs else {}
            if classifying:
                answers["classes"] = plan.row_argmax(verdict.outputs, plan.row_max(verdict.outputs))
            if network.target.stepwise:
                answers = {name: plan.flatten(plan.compute(value)) for name, value in answers.items()}
            for tensors, values in (self._answers, answers), (self.kept, verdict.kept):
                for name, value in values.items():
                    kept = tensors.setdefault(name, Tensor((len(examples), value.columns), life="state"))
                    plan.assign(kept.pick(batch.row_numbers), value)
            self.tallies.append(Tally(plan, batch_sums(plan, verdict, self._truth), rows=1))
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
        return self.examples.by_answer(self.engine.network.target)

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
