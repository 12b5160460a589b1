"""A network's loss while some inputs of each row come from another row. The back end does the swapping."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Program
from nettrain.engine.batches import Batch, batch_sizes, shared_source
from nettrain.engine.engine import Engine
from nettrain.engine.inference.batch_size import rows_at_once
from nettrain.engine.inference.scorer import finite_totals
from nettrain.engine.scores import Tally, batch_sums, score_of
from nettrain.examples import Examples
from nettrain.network import inference_pass
from nettrain.plan import Array, Plan, Tensor
from nettrain.spec import INPUT

Owners = Mapping[str, NDArray[np.int64]]  # for an input field, the group that each of its columns is in


class ShufflingScorer:
    """The rows reach the back end once, and one plan serves every group and every shuffle."""

    def __init__(self, engine: Engine, examples: Examples, owners: Owners) -> None:
        self._engine, network = engine, engine.network
        source = shared_source(engine.backend, examples, "float32")
        self._group = Tensor((1,), life="feed")
        chosen: Array = self._group
        self._tallies: list[Tally] = []
        self._plans: list[tuple[Program, Batch, Batch]] = []
        for rows in batch_sizes(len(examples), rows_at_once(engine, examples)):
            plan = Plan()
            own, other = Batch(source, plan, rows), Batch(source, plan, rows)
            inputs = dict(own.fields)
            for name, groups in owners.items():
                group_of: Array = plan.constant(groups)
                swapped = np.where(np.equal(group_of, chosen), other.fields[name], own.fields[name])
                inputs[name] = plan.compute(swapped, network.signature.inputs[INPUT].fields[name][1])
            self._truth = own.truth(network.target)
            verdict = inference_pass(network, plan, inputs).judge(self._truth)
            self._tallies.append(Tally(plan, batch_sums(plan, verdict, self._truth), rows=1))
            self._plans.append((engine.backend.compile(plan), own, other))

    def loss(self, group: int | None, order: NDArray[np.int64]) -> float:
        """Row i takes that group's inputs from row `order[i]`."""
        waiting = np.stack([np.arange(len(order)), order]).astype(np.int32)
        for program, own, other in self._plans:
            while steps := min(waiting.shape[1] // own.rows, own.block_steps(program)):
                (rows, sources), waiting = np.split(waiting, [steps * own.rows], axis=1)
                chosen = np.full(steps, -1 if group is None else group, np.float32)
                program.run(steps, {**own.feeds(rows), **other.feeds(sources), self._group: chosen})
        network, totals = self._engine.network, finite_totals(self._engine.backend, self._tallies)
        return float(score_of(network.head, totals, self._truth)[network.head.loss(network.target)])
