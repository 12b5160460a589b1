"""Updates only the rows of a table that a batch has looked up, so that a step's cost ignores its size."""

from collections.abc import Mapping

import numpy as np

from nettrain.network import Network, Parameter
from nettrain.notes import note
from nettrain.optimizers import Update
from nettrain.plan import Array, Plan, Tensor
from nettrain.plan.operations import ScatterAdd

LEAST_SLOW_NUMBERS = 250_000  # in all the tables


class TouchedRows:
    """Copies of those rows and of their optimiser state, which the rules move as if they were a weight.

    A row that the batch holds twice is copied twice. Both copies get the sum of its gradients, so both end
    up the same, and it does not matter which is written back last.
    """

    def __init__(
        self,
        plan: Plan,
        parameter: Parameter,
        state: Mapping[str, Tensor],
        sums: Tensor,
        rows: Tensor,
        gradient: Array,
        noise_key: Tensor,
    ) -> None:
        """`sums` is scratch space as large as the table. Only its touched rows are ever used."""
        self._plan = plan
        self._rows = plan.compute(of_all_ranks(plan, rows), "int32")
        gradient = of_all_ranks(
            plan, gradient if isinstance(gradient, Tensor) else plan.compute(gradient, "float32")
        )
        # No back end fuses across a ScatterAdd. So with the copies made before it, no row is written back
        # while its twin is still being read.
        tables = (parameter.tensor, *state.values())
        self._copies = {table: plan.compute(table.pick(self._rows), table.dtype) for table in tables}
        plan.assign(sums.pick(self._rows), 0)
        plan.append(ScatterAdd(sums, gradient, self._rows))
        self.update = Update(
            parameter.weight,
            self._copies[parameter.tensor],
            {name: self._copies[table] for name, table in state.items()},
            plan.compute(sums.pick(self._rows), "float32"),
            noise_key,
            own_gradient=gradient,
            table_rows=self._rows,
        )

    def write_back(self) -> None:
        for table, copy in self._copies.items():
            self._plan.assign(table.pick(self._rows), copy)


def of_all_ranks(plan: Plan, own: Tensor) -> Array:
    """Every rank's rows, since each must move all that the batch touches."""
    if plan.share is None:
        return own
    spread = plan.compute(0, "float32", (plan.whole(own.rows), own.columns))
    first = plan.first_row * own.rows // plan.share.rows  # A sequence has a row here for each step.
    places = plan.constant(first + np.arange(own.rows)[:, None], "int32")
    plan.append(ScatterAdd(spread, plan.compute(own, "float32"), plan.compute(places, "int32")))
    return plan.all_reduce(spread)


def note_slow_tables(network: Network, batch_size: int) -> None:
    """Suggests sparse updates where moving the embeddings' tables is most of a step."""
    member = network.members[0]
    tables = [table for table in member.tables if table.shape[0] > 10 * batch_size]
    numbers = sum(table.tensor.size for table in tables)
    if numbers >= LEAST_SLOW_NUMBERS and 2 * numbers > sum(each.tensor.size for each in member.parameters):
        note(
            f"Every step updates all {numbers:,} numbers of the embeddings, though a batch uses few of them. "
            "train.embedding_updates=sparse moves only those, and is much faster."
        )
