"""Small networks on windows, which go through the checks of tests/cases.py."""

from dataclasses import dataclass

import numpy as np

from nettrain.examples import Examples
from nettrain.network import Network
from nettrain.rows import WindowRows
from nettrain.spec import (
    HISTORY,
    INPUT,
    InputSpec,
    Signature,
    TargetNumbers,
    TargetSpec,
    WindowSpec,
    field_of,
)
from tests.cases import Case, entries_of

TINY_CHRONOS = "{width: 8, inner_width: 12, blocks: 2, heads: 2, patch: 4}"


@dataclass(frozen=True)
class WindowCase(Case):
    rows: int = 12
    batch_size: int = 8
    rate: float = 0.003
    seasons: tuple[int, ...] = (3, 6)
    known: int = 2
    others: int = 1

    @property
    def windows(self):
        own = (5, self.seasons, self.known, self.others)
        return {
            INPUT: WindowSpec(13, *own, cycles=1, extras=12),
            HISTORY: WindowSpec(18, *own, has_all_masks=True),
        }

    def network(self):
        inputs = {name: InputSpec((each.width,), window=each) for name, each in self.windows.items()}
        target = TargetSpec(numbers=TargetNumbers(("y",), (0,), (1,)), horizon=5)
        return Network(entries_of(self.entries), Signature(inputs, target))

    def examples(self):
        random, rows = np.random.default_rng(1), self.rows
        columns = random.standard_normal((1 + self.known + self.others, 200))
        columns[random.random(columns.shape) < 0.1] = np.nan
        origins, pasts = random.integers(30, 190, rows), random.integers(7, 30, rows)
        fields = {
            field_of(name, "numbers"): WindowRows(
                each,
                columns,
                origins,
                pasts,
                np.zeros(rows),
                np.ones(rows),
                random.random((rows, each.extras)),
            )
            for name, each in self.windows.items()
        }
        labels = {
            "future": random.standard_normal((rows, 5)),
            "given": random.random((rows, 5)) < 0.8,
            "floor": np.full(rows, -1e30),
            "unit": random.uniform(0.5, 2, rows),
            "scaled unit": random.uniform(0.5, 2, rows),
        }
        return Examples(fields | {name: each.astype(np.float32) for name, each in labels.items()})


CASES = {
    "lag mix": WindowCase("recent: 6, dense: 5, tanh, lag_mix: {width: 6, context: 2}, forecast"),
    "no season": WindowCase("lag_mix: {width: 4, context: 1}, forecast", seasons=(1,), known=0, others=0),
    "steps over the naive": WindowCase(
        "{seasonal_naive: {}, name: naive}, {recent: {steps: 7, sequence: true}, from: input}, conv: 3, tanh,"
        " flatten, {dense: 4, name: h}, {flatten: {}, from: naive, name: n}, concat: [h, n], forecast"
    ),
    "chronos": WindowCase(
        f"pretrained: {{model: tiny/chronos, architecture: {{chronos: {TINY_CHRONOS}}}}}, forecast",
        known=1,
        others=0,
    ),
}
