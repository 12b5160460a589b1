"""The same sequences in each format that holds them."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from nettrain import data
from nettrain.config import load_config
from tests.commands.running import nettrain

DAYS = np.arange("2024-01-01", "2034-01-01", dtype="datetime64[D]")
POOLED = "conv: 4, relu, global_pool, softmax"
STEPWISE = "gru: 4, softmax"


def sequences(count=12, shortest=2, longest=7, seed=0):
    """Rows of steps × 2 channels, whose class is the sign of the first channel's mean."""
    random = np.random.default_rng(seed)
    lengths = [longest, *random.integers(shortest, longest + 1, count - 1)]
    rows = [
        random.normal([4 * (row % 2) - 2, 10], 1, (length, 2)).round(2) for row, length in enumerate(lengths)
    ]
    return rows, [("down", "up")[row % 2] for row in range(count)]


def nan_padded(rows, spare=0):
    steps = max(map(len, rows)) + spare
    return np.stack([np.pad(row, [(0, steps - len(row)), (0, 0)], constant_values=np.nan) for row in rows])


def as_arrays(rows, labels, name="x", spare=0):
    np.save(f"{name}.npy", nan_padded(rows, spare))
    np.save(f"{name}-labels.npy", labels)
    return {"train": {"inputs": f"{name}.npy", "labels": f"{name}-labels.npy"}, "sequence": True}


def as_lines(rows, labels, name="x", shuffled=True):
    """Step by step in time, so that the sequences are mixed, and each sequence backwards if `shuffled`."""
    lines = [
        (step, f"s{number:02},{DAYS[step]},{a},{b},{label if isinstance(label, str) else label[step]}")
        for number, (row, label) in enumerate(zip(rows, labels, strict=True))
        for step, (a, b) in enumerate(row)
    ]
    lines.sort(key=lambda line: (line[0] > 0, -line[0] if shuffled else line[0]))
    Path(f"{name}.csv").write_text("\n".join(["who,when,a,b,label", *(line for _, line in lines)]) + "\n")
    return {"train": f"{name}.csv", "label": "label", "sequence": {"by": "who", "order": "when"}}


def as_ts(rows, labels, name="x", header="@problemName x\n@classLabel true down up"):
    lines = [
        ":".join([*(",".join(map(str, channel)).replace("nan", "?") for channel in row.T), label])
        for row, label in zip(rows, labels, strict=True)
    ]
    Path(f"{name}.ts").write_text("\n".join(["# A comment", header, "@data", *lines]) + "\n")
    return {"train": f"{name}.ts"}


def as_lists(rows, labels, name="x"):
    columns = {"a": [row[:, 0] for row in rows], "b": [row[:, 1] for row in rows], "label": labels}
    pq.write_table(pa.table(columns), f"{name}.parquet")
    return {"train": f"{name}.parquet", "label": "label"}


def as_nested_lists(rows, labels, name="x"):
    pq.write_table(pa.table({"ab": [row.tolist() for row in rows], "label": labels}), f"{name}.parquet")
    return {"train": f"{name}.parquet", "label": "label"}


FORMATS = [as_arrays, as_lines, as_ts, as_lists, as_nested_lists]


def write_config(keys, network=POOLED, **train):
    config = {"data": keys, "network": yaml.safe_load(f"[{network}]"), "train": {"epochs": 2, **train}}
    Path("net.yaml").write_text(yaml.safe_dump(config))


def written_by_init(keys):
    label = ["--label", keys["label"]] if "label" in keys else []
    nettrain("init", keys["train"], *label, "-o", "net.yaml", "--effort", "quick")
    return yaml.safe_load(Path("net.yaml").read_text())


def loaded(keys, network=POOLED):
    write_config(keys, network)
    config = load_config("net.yaml")
    return data.load(config.data, config.head.goal, stepwise=config.stepwise)
