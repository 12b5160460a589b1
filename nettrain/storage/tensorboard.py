"""The epochs' metrics as a TensorBoard event file."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from nettrain.extras import require
from nettrain.layers.heads.scores import figures
from nettrain.storage.atomic import writing
from nettrain.storage.formats import Json

EVENTS = "events.out.tfevents.nettrain"


def event_log(enabled: bool) -> Callable[[Path, Json], None]:
    """A function that logs one line of `metrics.jsonl` to an event file."""
    if not enabled:
        return lambda path, line: None
    require("tensorboard", "train.tensorboard")
    return log_epoch


def log_epoch(path: Path, line: Json) -> None:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    now, epoch = time.time(), line["epoch"]
    values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars(line)]
    events = [Event(wall_time=now, file_version="brain.Event:2")] if epoch == 1 else []
    events.append(Event(wall_time=now, step=epoch, summary=Summary(value=values)))
    with writing(path), path.open("wb" if epoch == 1 else "ab") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())


def scalars(line: Json) -> Iterable[tuple[str, float]]:
    """Tags such as `nll/train`, so that TensorBoard shows the splits of one score side by side."""
    yield "learning_rate", line["learning_rate"]
    yield "seconds", line["seconds"]
    for split in ("train", "valid"):
        for figure in figures(line.get(split) or {}):
            yield f"{figure.tag}/{split}", figure.value
