"""Measures the warnings of drift, the intervals of `compare`, and the speed and accuracy of `--explain`.

python -m benchmarks.features.inspecting drift TABLES      a folder of NAME.train.csv.gz and NAME.test.csv.gz
python -m benchmarks.features.inspecting intervals
python -m benchmarks.features.inspecting explain MODEL DATA
"""

import logging
import logging.handlers
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import nettrain
from nettrain import data
from nettrain.config import load_config
from nettrain.notes import logger
from nettrain.tasks.analysis import explain as explaining
from nettrain.tasks.analysis.intervals import Jackknife

TRIALS = 4000
CHANGES = {
    "× 100": lambda column, spread: column * 100,
    "+ 3 spreads": lambda column, spread: column + 3 * spread,
    "− 3 spreads": lambda column, spread: column - 3 * spread,
    "90% blank": lambda column, spread: column.where(np.arange(len(column)) % 10 == 0),
}


def drift(folder):
    """Changes each column of numbers in turn, among the first 1,000 test rows."""
    logger.addHandler(warnings := logging.handlers.BufferingHandler(1000))
    found = {change: [] for change in CHANGES}
    for path in sorted(Path(folder).glob("*.train.csv.gz")):
        config = load_config({"data": {"train": str(path)}, "network": ["reconstruct"]}, ())
        encoding = data.load(config.data, "optional").encoding
        train, test = pd.read_csv(path), pd.read_csv(str(path).replace(".train.", ".test."))

        def named(rows, encoding=encoding):
            warnings.flush()
            list(data.stream(pa.table(rows), encoding))
            said = " ".join(each.getMessage() for each in warnings.buffer if "drifted" in each.getMessage())
            return [column for column in rows if repr(column) in said]

        samples = [
            test.sample(min(size, len(test)), random_state=n) for n, size in enumerate([5, 20, 100] * 10)
        ]
        alarms, missed = sum(bool(named(each)) for each in samples), []
        for column in test.select_dtypes("number").columns[train.select_dtypes("number").std() > 0]:
            for change, changed in CHANGES.items():
                rows = test[:1000].assign(**{column: changed(test[column][:1000], train[column].std())})
                found[change].append(column in named(rows))
                missed += (
                    [] if found[change][-1] else [f"{column} {change} ({(rows[column] != 0).sum()} not 0)"]
                )
        print(f"{path.name}: named {named(test)}; alarms in 30 small samples: {alarms}; missed {missed}")
    for change, hits in found.items():
        print(f"{change}: {sum(hits)} of {len(hits)} columns are named")


def simulated_losses(loss, random, groups, size):
    """Of two models, of which the second makes a further error for each row, and one for each group."""
    count = groups * size
    signal, noise, own = random.normal(size=(3, count))
    error = 0.3 * own + 0.3 * random.normal(size=groups).repeat(size)
    if loss == "RMSE":
        return noise**2, (noise + error) ** 2
    signs = np.where(2 * signal + random.logistic(size=count) > 0, 1, -1)
    return np.logaddexp(0, -signs * 2 * signal), np.logaddexp(0, -signs * (2 * signal + error))


def intervals():
    random = np.random.default_rng(0)
    for loss, from_mean in (("NLL", lambda mean: mean), ("RMSE", np.sqrt)):
        best, other = (from_mean(each.mean()) for each in simulated_losses(loss, random, 4_000_000, 1))
        for groups, size in ((50, 1), (200, 1), (2000, 1), (8, 25), (40, 25)):
            held = 0
            for _ in range(TRIALS):
                losses, owners = simulated_losses(loss, random, groups, size), np.arange(groups).repeat(size)
                first, second = (Jackknife(each[None], owners, from_mean) for each in losses)
                low, high = second.interval(first)
                held += low <= other - best <= high
            print(f"{loss}, {groups:,} groups of {size}: {held / TRIALS:.1%}")


def explain(path, file):
    rows, model = pd.read_csv(file)[:1000], nettrain.load(path, device="cpu")
    began, cpu_began = time.perf_counter(), time.process_time()
    table = model.predict(rows, explain=True).to_pandas()
    seconds, effects = (
        (time.perf_counter() - began, time.process_time() - cpu_began),
        table.filter(like="effect_"),
    )
    print("{:,} rows of {} columns: {:.1f} s, {:.1f} CPU-seconds".format(*effects.shape, *seconds))
    explaining.FEWEST_PAIRS = explaining.MOST_PAIRS = 300
    closer = nettrain.load(path, device="cpu").predict(rows[:20], explain=True).to_pandas()[effects.columns]
    error = np.sqrt(((effects[:20] - closer) ** 2).sum().sum() / (closer**2).sum().sum())
    print(f"Against 300 pairs of orders, on 20 rows, the effects are {error:.1%} off.")


if __name__ == "__main__":
    {"drift": drift, "intervals": intervals, "explain": explain}[sys.argv[1]](*sys.argv[2:])
