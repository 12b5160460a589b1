"""Runs `nettrain init` and `nettrain train` on a suite of tables, beside default CatBoost and LightGBM.

    python -m benchmarks.tables FOLDER [--effort normal] [--device auto] [--jobs 1] [--cores N]
                                       [--peers] [TABLE ...]

FOLDER holds NAME.train.csv.gz and NAME.test.csv.gz, and TABLES.json: for each name its `label`, its `task`
(`class` or `number`) and, unless --peers trains them again, each peer's `loss` and `cpu_seconds` on one
thread. A loss is the test NLL or RMSE. Our seconds are those of both commands from start to exit, with empty
caches. --cores pins each job to so many cores of its own. --peers needs pandas, catboost and lightgbm.
"""

import argparse
import json
import os
import queue
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

PEERS = ("catboost", "lightgbm")


def with_nettrain(files, about, effort, device, cores):
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"XDG_CACHE_HOME": folder, "CUPY_CACHE_DIR": folder}
        if device == "cpu":
            environment["CUDA_VISIBLE_DEVICES"] = ""  # `init` sizes its recipe by whether it sees a GPU.

        def nettrain(*arguments):
            pinned = ["taskset", "--cpu-list", ",".join(map(str, cores))] if cores else []
            command = [*pinned, sys.executable, "-m", "nettrain", *map(str, arguments)]
            result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
            return result.stdout

        # Whole numbers can be classes or amounts, and the peers are told which too.
        head, began = "softmax" if about["task"] == "class" else "mse", time.perf_counter()
        nettrain(
            "init", files[0], "--label", about["label"], "--head", head, "--effort", effort, "-o", "t.yaml"
        )
        trained = json.loads(nettrain("train", "t.yaml", "--out", "run", "--device", device, "--json"))
        seconds = time.perf_counter() - began
        test = json.loads(nettrain("eval", "run", files[1], "--device", "cpu", "--json"))
        kilobytes = Path(folder, "run/weights.bin").stat().st_size / 1000
    name = "nll" if head == "softmax" else "rmse"
    return {"loss": test[name], "out_of_fold": trained["valid"][name], "seconds": seconds, "KB": kilobytes}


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


def with_peers(files, about):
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
        results[peer] = {"loss": loss, "cpu_seconds": seconds}
    return results


def report(rows):
    """Prints each table as it finishes."""
    print(
        f"{'':16}{'out of fold':>12}{'test':>11}{'ratio':>7}{'s':>7}{'KB':>7}",
        *(f"{p:>11}{'s':>6}" for p in PEERS),
    )
    ratios, seconds = {"nettrain": {}, "lightgbm": {}}, []
    for name, ours, peers in rows:
        for trainer, loss in (("nettrain", ours["loss"]), ("lightgbm", peers["lightgbm"]["loss"])):
            ratios[trainer][name] = loss / peers["catboost"]["loss"]
        seconds.append(ours["seconds"])
        own = f"{ours['out_of_fold']:12.5g}{ours['loss']:11.5g}{ratios['nettrain'][name]:7.3f}"
        theirs = (f"{peers[peer]['loss']:11.5g}{peers[peer]['cpu_seconds']:6.1f}" for peer in PEERS)
        print(f"{name:16}{own}{seconds[-1]:7.1f}{ours['KB']:7.0f}", *theirs, flush=True)
    for trainer, each in ratios.items():
        mean, worst = np.exp(np.mean(np.log(list(each.values())))), max(each, key=each.get)
        wins = f"{sum(ratio < 1 for ratio in each.values())} of {len(each)}"
        print(f"{trainer} over CatBoost: {mean:.3f}, winning {wins}; worst {worst}, {each[worst]:.3f}")
    print(f"nettrain's seconds: median {np.median(seconds):.1f}, longest {max(seconds):.1f}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cores", type=int, default=0)
    parser.add_argument("--peers", action="store_true")
    arguments = parser.parse_intermixed_args()
    suite, free = json.loads((arguments.folder / "TABLES.json").read_text()), queue.Queue()
    for job in range(arguments.jobs):
        free.put(sorted(os.sched_getaffinity(0))[job * arguments.cores :][: arguments.cores])

    def measure(name):
        about, cores = suite[name], free.get()
        files = [arguments.folder.resolve() / f"{name}.{split}.csv.gz" for split in ("train", "test")]
        try:
            ours = with_nettrain(files, about, arguments.effort, arguments.device, cores)
            return name, ours, with_peers(files, about) if arguments.peers else about
        finally:
            free.put(cores)

    with ThreadPoolExecutor(1 if arguments.peers else arguments.jobs) as pool:
        report(pool.map(measure, arguments.tables or suite))


if __name__ == "__main__":
    main()
