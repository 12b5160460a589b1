"""Runs `nettrain init` and `nettrain train` on five tables, beside scikit-learn's models at their defaults.

    python -m benchmarks.tables [--seeds 3] [--jobs 1] [--adult FOLDER] [TABLE | FILE:LABEL ...]

Each figure is the test error's mean ± half its range over the seeds: percent wrong, or RMSE. Penguins,
concrete and a CSV file of your own have no test file, so every fourth row is held out. Adult's folder holds
UCI's adult.data.gz and adult.test.gz. The seconds are the longest `init` plus `train`, and mean something
only with one job. It needs pandas and scikit-learn.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import compose, ensemble, impute, neural_network, pipeline, preprocessing

ROOT = Path(__file__).parents[1]
LABELS = {
    "letter": "letter",
    "adult": "income",
    "digits": "label",
    "penguins": "species",
    "concrete": "compressive_strength",
}
MOST_CLASSES = 50


def read_adult(path, skipped):
    names = [*(f"column_{number}" for number in range(1, 15)), "income"]
    rows = pd.read_csv(path, names=names, skiprows=skipped, skipinitialspace=True, na_values="?")
    return rows.assign(income=rows["income"].str.rstrip("."))


def splits(table, adult):
    folder = ROOT / "data" / table
    if table == "adult":
        return read_adult(adult / "adult.data.gz", 0), read_adult(adult / "adult.test.gz", 1)
    if (folder / "test.csv").exists():
        return pd.read_csv(folder / "train.csv"), pd.read_csv(folder / "test.csv")
    rows = pd.read_csv(folder / f"{table}.csv" if table in LABELS else table)
    return rows[rows.index % 4 != 3], rows[rows.index % 4 == 3]


def with_nettrain(label, train, test, seed):
    """The test error, and the seconds that `init` and `train` took."""
    with tempfile.TemporaryDirectory() as folder:

        def nettrain(*arguments):
            command = [sys.executable, "-m", "nettrain", *arguments]
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
            return result.stdout

        train.to_csv(Path(folder, "rows.csv"), index=False)
        test.to_csv(Path(folder, "test.csv"), index=False)
        began = time.perf_counter()
        nettrain("init", "rows.csv", "--label", label)
        nettrain("train", "rows.yaml", f"train.seed={seed}", "--out", "run")
        seconds = time.perf_counter() - began
        score = json.loads(nettrain("eval", "run", "test.csv", "--json", "--device", "cpu"))
    return score["rmse"] if "rmse" in score else 100 * score["mistakes"]["1"] / score["rows"], seconds


def boosting(regresses, seed):
    kind = ensemble.HistGradientBoostingRegressor if regresses else ensemble.HistGradientBoostingClassifier
    return kind(random_state=seed)  # It takes categories and missing cells as they are.


def mlp(regresses, seed):
    """Inputs and targets are standardised and categories are one-hot, as its guide advises."""
    numbers = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    columns = compose.make_column_transformer(
        (numbers, compose.make_column_selector(dtype_include="number")),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore"),
        sparse_threshold=0,
    )
    if not regresses:
        return pipeline.make_pipeline(columns, neural_network.MLPClassifier(random_state=seed))
    model = pipeline.make_pipeline(columns, neural_network.MLPRegressor(random_state=seed))
    return compose.TransformedTargetRegressor(model, transformer=preprocessing.StandardScaler())


def with_peer(peer, label, train, test, seed):
    warnings.filterwarnings("ignore", "Stochastic Optimizer")  # At its defaults it stops at 200 epochs.
    regresses = train[label].dtype.kind in "if" and train[label].nunique() > MOST_CLASSES
    rows = pd.concat([train, test]).drop(columns=label)
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    model = peer(regresses, seed).fit(rows[: len(train)], train[label])
    predicted, truth = model.predict(rows[len(train) :]), test[label].to_numpy()
    return np.sqrt(np.mean((predicted - truth) ** 2)) if regresses else 100 * np.mean(predicted != truth)


def cell(errors):
    return f"{np.mean(errors):.2f} ± {np.ptp(errors) / 2:.2f}"


def verdict(ours, theirs):
    """Level where the ranges over the seeds overlap."""
    return "ahead" if max(ours) < min(theirs) else "behind" if min(ours) > max(theirs) + 1e-9 else "level"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--adult", type=Path, default=ROOT / "data" / "adult")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("tables", nargs="*", default=list(LABELS))
    arguments = parser.parse_args()
    peers, seeds = () if arguments.no_peers else (boosting, mlp), range(arguments.seeds)
    print(f"{'':10}{'nettrain':>14}{'seconds':>9}", *(f"{peer.__name__:>22}" for peer in peers))
    with ProcessPoolExecutor(arguments.jobs) as pool:
        work = {}
        for table in arguments.tables:
            name, _, label = table.partition(":")
            given = (label or LABELS[name], *splits(name, arguments.adult))
            work[table] = [[pool.submit(with_nettrain, *given, seed) for seed in seeds]]
            work[table] += [[pool.submit(with_peer, peer, *given, seed) for seed in seeds] for peer in peers]
        for table, futures in work.items():
            own, *others = ([future.result() for future in each] for each in futures)
            errors, seconds = zip(*own, strict=True)
            cells = (f"{cell(theirs):>14} {verdict(errors, theirs):>7}" for theirs in others)
            print(f"{table:10}{cell(errors):>14}{max(seconds):9.1f}", *cells, flush=True)


if __name__ == "__main__":
    main()
