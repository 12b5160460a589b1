"""Running the command line on a small project, and reading what it leaves."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from nettrain import load
from nettrain.cli import main

# The gradient of a bias before a batch norm is all rounding errors, which the usual epsilon would magnify.
CONFIG = """\
data:
  train: train.csv
  valid: valid.csv
  test: test.csv
  label: kind
  id: id
  ignore: size
network:
  - dense: {size: 12, name: first}
  - batch_norm
  - relu
  - dropout: 0.2
  - softmax
train:
  epochs: 4
  batch_size: 16
  optimizer: {adamw: {epsilon: 0.001}}
  learning_rate: 0.02
"""
REGRESSION = ("data.label=size", "data.ignore=kind", "network.4=mse")
INDEX_LEARNER = ("network.4=index_learner",)
KINDS = ("ant", "bee", "cat")


def table_rows(count, seed):
    """Three overlapping classes, with a category column, and a number to regress on."""
    random, rows = np.random.default_rng(seed), []
    for row in range(count):
        kind = row % 3
        x, y = np.round(random.normal([2 * kind, 100 - 30 * (kind == 1)], [1, 15]), 3).tolist()
        colour = ("red", "green", "blue")[random.integers(3)]
        size = round(1000 + 50 * x - y, 2)
        rows.append({"id": f"{row:03}", "x": x, "y": y, "colour": colour, "size": size, "kind": KINDS[kind]})
    return rows


def write_table(path, rows, columns=None):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns or list(rows[0]), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def parse_table(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def write_project():
    for seed, (name, count) in enumerate({"train": 150, "valid": 45, "test": 61}.items()):
        write_table(f"{name}.csv", table_rows(count, seed))
    Path("net.yaml").write_text(CONFIG)


def on_cpu(arguments):
    """Unless a test names a device, it means the CPU, also on a machine with a GPU."""
    arguments = list(map(str, arguments))
    computes = arguments[0] in ("train", "sweep", "eval", "predict", "embed")
    return [*arguments, "--device", "cpu"] if computes and "--device" not in arguments else arguments


def nettrain(*arguments, status=0):
    """Runs a command in this process. An exception that would be a traceback fails the test."""
    result = CliRunner().invoke(main, on_cpu(arguments), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def refusal(*arguments, status=2):
    """The error message of a command that must fail."""
    result = nettrain(*arguments, status=status)
    assert result.stdout == ""
    return result.stderr.partition("Error: ")[2]


def train(*arguments, out="run"):
    return json.loads(
        nettrain("train", "net.yaml", *arguments, *(["--out", out] if out else []), "--json").stdout
    )


def score(*arguments):
    return json.loads(nettrain("eval", *arguments, "--json").stdout)


def probabilities(model, data, device="cpu"):
    table = load(model, device=device).predict(data, probabilities=True)
    return np.stack([table[name] for name in table.column_names if name.startswith("p_")], axis=1)


def without_pandas():
    """A PYTHONPATH for a command's own process."""
    folder = Path(__file__).parents[1] / "without_pandas"
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def start(*arguments, **options):
    """Starts a command as a process of its own."""
    command = [sys.executable, "-m", "nettrain", *on_cpu(arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def metrics(run="run"):
    """The lines of metrics.jsonl, without the times."""
    lines = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    return [{key: value for key, value in line.items() if key != "seconds"} for line in lines]


def outcome(run="run"):
    """What must be the same however often a run was stopped."""
    return Path(run, "weights.bin").read_bytes(), metrics(run)


def contents(folder="run"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.name != ".nettrain.lock"}


def tensors(run="run"):
    """The raw weights by name, read as the manifest says."""
    numbers = np.fromfile(Path(run, "weights.bin"), "<f4")
    return {
        tensor["name"]: numbers[tensor["offset"] // 4 :][: np.prod(tensor["shape"])].reshape(tensor["shape"])
        for tensor in json.loads(Path(run, "weights.json").read_text())["tensors"]
    }


def own_scores(score):
    """The head's own, as an epoch logs them."""
    added = ("baseline", "positive", "average_precision", "brier")
    return {name: value for name, value in score.items() if name not in added}
