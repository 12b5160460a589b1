"""Times `Model.predict` beside default CatBoost, on one thread, for one row and for 100,000.

    OMP_NUM_THREADS=1 python -m benchmarks.features.predicting FOLDER [TABLE ...]

FOLDER is as for `benchmarks.jobs tables`. Ours is the student that `init` writes, trained very briefly, which
changes its weights and not its work. Both get a DataFrame. Each figure is a median of CPU times.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import catboost
import numpy as np
import pandas as pd

import nettrain
from benchmarks.jobs.tables import peer_inputs

MANY = 100_000


def seconds(predict, rows, calls):
    times = []
    for _ in range(1 + calls):
        began = time.process_time()
        predict(rows)
        times.append(time.process_time() - began)
    return statistics.median(times[1:])


def both_sizes(predict, rows):
    many = rows.iloc[np.arange(MANY) % len(rows)].reset_index(drop=True)
    return seconds(predict, rows.iloc[:1], 100), seconds(predict, many, 3)


def of_nettrain(files, about):
    config = nettrain.init(files[0], about["label"], head="softmax" if about["task"] == "class" else "mse")
    student = config["train"]["distill"] | {"rows": 1000, "epochs": 1, "teachers": [], "tolerance": 1e30}
    config["train"] |= {"epochs": 1, "folds": 2, "blend": None, "distill": student}
    with tempfile.TemporaryDirectory() as out:
        model = nettrain.train(config, out=out, device="cpu")
    rows = pd.read_csv(files[1], keep_default_na=False, na_values=[""])
    return both_sizes(model.predict, rows.drop(columns=about["label"]))


def of_catboost(files, about):
    x, y, test_x, _ = peer_inputs(files, about)
    kind = catboost.CatBoostClassifier if about["task"] == "class" else catboost.CatBoostRegressor
    categories = list(x.select_dtypes("category"))
    model = kind(cat_features=categories, thread_count=1, verbose=0, allow_writing_files=False).fit(x, y)
    predict = model.predict_proba if about["task"] == "class" else model.predict
    return both_sizes(lambda rows: predict(rows, thread_count=1), test_x)


def main():
    folder, ratios = Path(sys.argv[1]).resolve(), []
    suite = json.loads((folder / "TABLES.json").read_text())
    print(f"{'ms':16}{'one row':>9}{'CatBoost':>9}{MANY:9,}{'CatBoost':>9}")
    for name in sys.argv[2:] or suite:
        files = [folder / f"{name}.{split}.csv.gz" for split in ("train", "test")]
        ours, theirs = (np.array(of(files, suite[name])) * 1e3 for of in (of_nettrain, of_catboost))
        ratios.append(theirs / ours)
        print(f"{name:16}{ours[0]:9.2f}{theirs[0]:9.2f}{ours[1]:9.0f}{theirs[1]:9.0f}", flush=True)
    one, many = np.exp(np.log(ratios).mean(axis=0))
    print(f"CatBoost's time over ours: {one:.2f} for one row, and {many:.2f} for {MANY:,}")


if __name__ == "__main__":
    main()
