"""The checkpoint: all that resuming or using a run needs, in one file."""

import json
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.data.splits.record import SeenRows
from nettrain.storage.formats import Json, Tensors
from nettrain.storage.model import Model, check_finite, read_blueprint
from nettrain.storage.tensor_file import opened, read_tensors, write_tensors
from nettrain.storage.upgrade.copies import without_copies

STATE, KEPT, METRICS = "state/", "kept/", "metrics"
SEEN, SEEN_EARLIER = "rows/seen", "rows/seen earlier"


@dataclass
class Position:
    """How far a run has got beyond the epochs in its metrics."""

    step: int = 0  # steps done of the epoch under way
    seconds: float = 0.0  # spent on them
    learning_rate: float = 0.0  # of the first of them
    extended_at: int = 0  # epochs done when a run that had stopped early was last told to go on


@dataclass(frozen=True)
class Checkpoint:
    model: Model  # with the kept weights
    state: Tensors  # the trainer's: current weights, optimiser state and the totals of the epoch under way
    metrics: str  # metrics.jsonl as it was, from which the best epoch, patience and schedule all follow
    position: Position
    device: str
    tuning: Json


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    state, kept = checkpoint.state, checkpoint.model.weights
    tensors = {STATE + name: tensor for name, tensor in state.items()}
    # Frozen weights, and all those of a run whose last epoch is its best, are in the state already.
    tensors |= {KEPT + name: tensor for name, tensor in kept.items() if not _same(tensor, state.get(name))}
    tensors[METRICS] = np.frombuffer(checkpoint.metrics.encode(), np.uint8)  # It can outgrow the header.
    seen = {SEEN: checkpoint.model.seen, SEEN_EARLIER: checkpoint.model.encoding.split.earlier}
    tensors |= {name: rows.words for name, rows in seen.items() if rows}
    record = checkpoint.model.to_json() | {
        "sharing": checkpoint.model.sharing,  # even if it is empty, which tells it from the releases'
        "position": asdict(checkpoint.position),
        "device": checkpoint.device,
        "tuning": checkpoint.tuning,
    }
    write_tensors(path, "checkpoint", json.dumps(record), tensors, checkpoint.model.format_version)


def _same(tensor: NDArray[np.float32], other: NDArray[Any] | None) -> bool:
    """Bit for bit, so that the sign of a zero is kept."""
    if other is None or other.dtype != tensor.dtype:
        return False
    return tensor is other or np.array_equal(tensor.view(np.uint32), other.view(np.uint32))


def read_checkpoint(path: Path) -> Checkpoint:
    text, tensors = read_tensors(path, "checkpoint")
    record = json.loads(text)
    blueprint = read_blueprint(path, record)
    seen, earlier = (SeenRows(tensors[name]) if name in tensors else None for name in (SEEN, SEEN_EARLIER))
    encoding = replace(blueprint.encoding, split=replace(blueprint.encoding.split, earlier=earlier))
    blueprint = replace(blueprint, encoding=encoding, seen=seen)
    state = {name.removeprefix(STATE): tensor for name, tensor in tensors.items() if name.startswith(STATE)}
    kept = {
        p.name: tensors[KEPT + p.name if KEPT + p.name in tensors else STATE + p.name]
        for p in blueprint.network.parameters
    }
    model = blueprint.trained(check_finite(path, kept))
    if "sharing" not in record:
        model, state = without_copies(model, state)
    return Checkpoint(
        model=model,
        state=state,
        metrics=tensors[METRICS].tobytes().decode(),
        position=Position(**record["position"]),
        device=record["device"],
        tuning=record["tuning"],
    )


def counters_in(path: Path) -> Tensors:
    """Reads the state's few single numbers and pairs, from a checkpoint that is known to be whole."""
    with opened(path) as file:
        names = (name for name in file.keys() if name.startswith(STATE))  # noqa: SIM118 (not a dict)
        small = (name for name in names if math.prod(file.get_slice(name).get_shape()) <= 2)
        return {name.removeprefix(STATE): file.get_tensor(name) for name in small}
