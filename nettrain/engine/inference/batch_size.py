"""How many rows are scored or predicted at once."""

import math
from collections.abc import Mapping

from nettrain.engine.buckets import one_bucket
from nettrain.engine.costs import row_cost
from nettrain.engine.engine import Engine
from nettrain.examples import Examples
from nettrain.network.cached_features import numbers_computed

MOST_ROWS = 8192
ENSEMBLE_BYTES = 256 << 20
FEW_ROWS, FEW_ROWS_BYTES = 8, 384 << 20  # With fewer, a deep network spends its time on fetching its weights.


def rows_at_once(engine: Engine, examples: Examples, steps: Mapping[str, int] | None = None) -> int:
    """Returns the batch size for inference.

    It follows from the network and the `steps` of these rows alone, so that no result depends on the batch
    size.
    """
    network, room = engine.network, engine.backend.traits.batch_bytes
    # Many members get more room, or their batches would be too short for a product to be quick.
    room = max(room, min(room * len(network.members) // 4, ENSEMBLE_BYTES))
    numbers = numbers_computed(network, examples.fields)
    row_bytes = 4 * numbers * (len(network.views.each()) if network.views else 1)
    if examples.ragged:
        cost = row_cost(network, examples.fields)
        row_bytes = math.ceil(row_bytes * cost.factor(steps or one_bucket(examples).steps))
    fitting = max(room // row_bytes, min(FEW_ROWS_BYTES // row_bytes, FEW_ROWS))
    return min(1 << (max(fitting, 1).bit_length() - 1), MOST_ROWS)
