"""Tables, beside default CatBoost and LightGBM on one thread, and a table with photos."""

import json
import time
from functools import partial

import numpy as np

from benchmarks.jobs.job import Job, write_table

PEERS = ("catboost", "lightgbm")
HOUSE_COLUMNS = ["bedrooms", "bathrooms", "area", "zipcode"]
HOUSE_PHOTOS = ["frontal", "kitchen", "bedroom", "bathroom"]


def tables(folder, scratch, options):
    """FOLDER has NAME.train.csv.gz and NAME.test.csv.gz. TABLES.json gives each name's `label`, `task`
    (`class` or `number`), and CatBoost's `loss`: the test NLL or RMSE. The ratio is ours over that."""
    for name, about in json.loads((folder / "TABLES.json").read_text()).items():
        files = [folder / f"{name}.{split}.csv.gz" for split in ("train", "test")]
        # Whole numbers can be classes or amounts, and the peers are told which too.
        head, loss = ("softmax", "nll") if about["task"] == "class" else ("mse", "rmse")

        def figures(score, loss=loss, about=about):
            return {"loss": score[loss], "ratio": score[loss] / about["catboost"]["loss"]}

        start = [files[0], "--label", about["label"], "--head", head]
        yield Job(name, start, files[1], figures, partial(with_peers, files, about))


def houses(folder, scratch, options):
    """FOLDER is "Houses Dataset" of github.com/emanhamed/Houses-dataset. A random quarter is the test."""
    lines = [line.split() for line in (folder / "HousesInfo.txt").read_text().splitlines() if line.strip()]
    rows = [
        [*cells, *(folder / f"{number}_{room}.jpg" for room in HOUSE_PHOTOS), price]
        for number, (*cells, price) in enumerate(lines, 1)
    ]
    parts = np.split(np.random.default_rng(0).permutation(len(rows)), [len(rows) // 4])
    test, train = (
        write_table(
            scratch / f"{name}.csv",
            [*HOUSE_COLUMNS, *HOUSE_PHOTOS, "price"],
            [rows[at] for at in sorted(part)],
        )
        for name, part in zip(("test", "train"), parts, strict=True)
    )
    for name, ignored in {"columns": HOUSE_PHOTOS, "both": [], "photos": HOUSE_COLUMNS}.items():
        yield Job(name, [train, "--label=price", f"data.ignore={ignored}"], test)


def peer_inputs(files, about):
    """A date becomes its day number, weekday and day of the year, and other text a category."""
    import pandas as pd

    train, test = (pd.read_csv(file, keep_default_na=False, na_values=[""]) for file in files)
    x = pd.concat([train, test], ignore_index=True)
    y = x.pop(about["label"])
    y = pd.factorize(y, sort=True)[0] if about["task"] == "class" else y.to_numpy(float)
    if "date" in x:
        day = pd.to_datetime(x.pop("date"))
        x = x.assign(days=(day - day.min()).dt.days, weekday=day.dt.day_of_week, yearday=day.dt.day_of_year)
    for column in x.select_dtypes(exclude=["number", "bool"]):
        x[column] = x[column].fillna("").astype(str).astype("category")
    x.columns = [f"c{place}" for place in range(x.shape[1])]
    return x[: len(train)], y[: len(train)], x[len(train) :], y[len(train) :]


def with_peers(files, about, _):
    import catboost
    import lightgbm

    x, y, test_x, test_y = peer_inputs(files, about)
    kind, categories = (
        "Classifier" if about["task"] == "class" else "Regressor",
        list(x.select_dtypes("category")),
    )
    models = (
        getattr(catboost, f"CatBoost{kind}")(
            cat_features=categories, thread_count=1, verbose=0, allow_writing_files=False
        ),
        getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbose=-1),
    )
    results = {}
    for peer, model in zip(PEERS, models, strict=True):
        began = time.process_time()
        model.fit(x, y)
        seconds = time.process_time() - began
        if about["task"] == "class":
            loss = -np.log(
                np.maximum(model.predict_proba(test_x)[np.arange(len(test_y)), test_y], 1e-15)
            ).mean()
        else:
            loss = np.sqrt(np.mean((model.predict(test_x) - test_y) ** 2))
        results |= {f"{peer}'s loss": loss, f"{peer}'s CPU-seconds": seconds}
    return results
