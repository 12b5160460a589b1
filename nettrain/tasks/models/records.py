"""What a run folder says about its run, without any data file."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nettrain.errors import ModelError
from nettrain.layers.heads.confusion import Confusion
from nettrain.storage.formats import Json, damaged, parse_record, reading
from nettrain.storage.model import Model
from nettrain.storage.run_folder import RunFolder
from nettrain.tasks.models.saved import read_run


@dataclass(frozen=True)
class RunRecord:
    model: Model
    metrics: list[Json]  # an item for each epoch
    scores: Json  # "epochs", "train", "valid" and "test" as `train --json` gave them; empty if unfinished
    confusion: Confusion | None = None  # of a finished run with classes and held-out data
    confusion_split: str | None = None
    charts: Json | None = None  # the points of those for two classes or for numbers, and their `split`
    heads: dict[str, "RunRecord"] = field(default_factory=dict)  # Of several, each has its own of the above.


def read_record(path: Path) -> RunRecord:
    if not path.is_dir():
        raise ModelError(f"{path} is not a run folder.\nGive a folder that `nettrain train` wrote.")
    folder = RunFolder(path)
    model, metrics, scores = read_run(folder), read_metrics(folder.metrics), {}
    with reading(folder.scores), suppress(FileNotFoundError):
        scores = parse_record(folder.scores, folder.scores.read_bytes())
        del scores["format_version"]
    return _record(model, metrics, scores)


def _record(model: Model, metrics: list[Json], scores: Json) -> RunRecord:
    charts, stored, heads = scores.pop("charts", None), scores.pop("confusion", None), {}
    for label, extras in scores.pop("heads", {}).items():
        own = {split: scores[split]["heads"][label] for split in ("valid", "test") if split in scores}
        heads[label] = _record(model, metrics, own | extras)
    if not stored:
        return RunRecord(model, metrics, scores, charts=charts, heads=heads)
    classes = tuple(stored.get("classes", model.network.target.classes))
    confusion = Confusion(classes, np.array(stored["cells"], np.int64))
    return RunRecord(model, metrics, scores, confusion, stored["split"], charts)


def read_metrics(path: Path) -> list[Json]:
    with reading(path):
        *lines, _ = path.read_bytes().split(b"\n")  # What follows the last line end is still being written.
    try:
        return [json.loads(line) for line in lines if line.strip()]
    except ValueError:
        raise damaged(path, "a line is not JSON") from None
