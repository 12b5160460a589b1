"""Compares the `valid` score of `nettrain train` with the model's score on truly new rows, over many seeds.

    python -m benchmarks.features.honest_scores [--seeds 20] [--jobs N] [--device cpu] [CASE ...]

Each seed makes up another table. A loss is the RMSE or the NLL. The difference is the loss on new rows less
`valid`, so it is positive where `valid` flatters. The exit status is 1 if a mean difference is above two of
its standard errors. It needs pandas.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

RETRAINED = """\
data: {train: earlier.csv, label: y}
network: [dense: 128, relu, softmax]
train: {folds: 5, keep: last, epochs: 30, learning_rate: 0.003}
"""


def drift(random, folder, nettrain):
    """Three shops follow one random walk, in a shuffled file. The new rows are a sixth as many days more."""
    days = pd.date_range("2020-01-01", periods=840)
    table = pd.DataFrame({"day": days.repeat(3), "shop": np.tile(list("ABC"), len(days))})
    table["x"] = random.normal(size=len(table))
    walk = random.normal(size=len(days)).cumsum().repeat(3)
    table["y"] = walk + np.tile(range(3), len(days)) + table.x + random.normal(size=len(table))
    later = table.day >= days[720]
    table[~later].sample(frac=1, random_state=random).to_csv(folder / "rows.csv", index=False)
    table[later].to_csv(folder / "new.csv", index=False)
    return from_init(nettrain)


def subjects(random, folder, nettrain):
    """Eight like rows for each of 100 patients, whose labels are partly chance. New rows are new patients."""
    points = random.normal(size=(600, 4))
    labels = np.where(points[:, 0] + random.logistic(size=len(points)) > 0, "ill", "well")
    patient = np.arange(len(points)).repeat(8)
    table = pd.DataFrame(points[patient] + random.normal(0, 0.1, (len(patient), 4)), columns=list("abcd"))
    table = table.assign(patient=[f"p{number}" for number in patient], y=labels[patient])
    table[patient < 100].sample(frac=1, random_state=random).to_csv(folder / "rows.csv", index=False)
    table[patient >= 100].to_csv(folder / "new.csv", index=False)
    return from_init(nettrain)


def retraining(random, folder, nettrain):
    """A model of 300 rows trains on with 30 more. Most columns are noise, which it can learn by heart."""
    table = pd.DataFrame(random.normal(size=(2330, 30))).add_prefix("x")
    table["y"] = np.where(table.x0 + random.logistic(size=len(table)) > 0, "u", "v")
    for name, rows in {"earlier": table[:300], "rows": table[:330], "new": table[330:]}.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    (folder / "rows.yaml").write_text(RETRAINED)
    nettrain("train", "rows.yaml", "--out", "earlier")
    return nettrain("train", "rows.yaml", "data.train=rows.csv", "train.init=earlier", "--out", "run")


def from_init(nettrain):
    nettrain("init", "rows.csv", "--label", "y", "--effort", "quick")
    return nettrain("train", "rows.yaml", "--out", "run")


CASES = {case.__name__: case for case in (drift, subjects, retraining)}


def losses(case, device, seed):
    """That of `valid`, and that on new rows."""
    with tempfile.TemporaryDirectory() as folder:

        def nettrain(command, *arguments):
            options = [] if command == "init" else ["--device", device, "--json"]
            done = subprocess.run(
                [sys.executable, "-m", "nettrain", command, *arguments, *options],
                cwd=folder,
                env=os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}),
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stderr
            return json.loads(done.stdout) if options else None

        valid = case(np.random.default_rng(seed), Path(folder), nettrain)["valid"]
        new = nettrain("eval", "run", "new.csv")
    loss = "rmse" if "rmse" in valid else "nll"
    return valid[loss], new[loss]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    if arguments.seeds < 2:
        parser.error("a standard error needs 2 or more seeds")
    if arguments.jobs > 1:
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    print(f"{'':12}{'valid':>9}{'new rows':>10}{'difference':>12}{'standard error':>16}")
    flatters = False
    with ThreadPoolExecutor(arguments.jobs) as pool:  # Each thread waits for a process of its own.
        for name in arguments.cases or CASES:
            measure = partial(losses, CASES[name], arguments.device)
            valid, new = np.transpose(list(pool.map(measure, range(arguments.seeds))))
            difference, error = np.mean(new - valid), np.std(new - valid, ddof=1) / np.sqrt(len(new))
            print(
                f"{name:12}{valid.mean():9.3f}{new.mean():10.3f}{difference:+12.3f}{error:16.3f}", flush=True
            )
            flatters |= difference > 2 * error
    sys.exit(int(flatters))


if __name__ == "__main__":
    main()
