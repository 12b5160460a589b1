"""Runs `init` and `train` on free text, with no encoder, beside TF-IDF with logistic regression.

    python -m benchmarks.text FOLDER

FOLDER holds foods and trec, each as NAME.train.csv.gz and NAME.test.csv.gz. Our seconds are those of both
commands on the CPU, with empty caches. The peer's n-grams and penalty are chosen by cross-validation.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

SETS = {"foods": ("review", "score", "roc_auc"), "trec": ("question", "label", "accuracy")}


def with_nettrain(train, test, label, measure):
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"XDG_CACHE_HOME": folder, "CUDA_VISIBLE_DEVICES": ""}
        environment |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": folder}  # Without a hub, init takes n-grams.

        def nettrain(*arguments):
            command = [sys.executable, "-m", "nettrain", *map(str, arguments)]
            return subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, check=True
            ).stdout

        def clocks():
            return time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        began = clocks()
        nettrain("init", train, "--label", label, "-o", "text.yaml")
        nettrain("train", "text.yaml", "--out", "run")
        seconds = [after - before for before, after in zip(began, clocks(), strict=True)]
        score = json.loads(nettrain("eval", "run", test, "--json"))
    return score["auc"] if measure == "roc_auc" else 1 - score["mistakes"]["1"] / score["rows"], *seconds


def with_peer(train, test, column, label, measure):
    steps = [("words", TfidfVectorizer(sublinear_tf=True)), ("linear", LogisticRegression(max_iter=300))]
    grid = {"words__ngram_range": [(1, 2)], "words__min_df": [1, 2], "linear__C": [3, 30]}
    train, test = pd.read_csv(train), pd.read_csv(test)
    search = GridSearchCV(Pipeline(steps), grid, scoring=measure, cv=3).fit(train[column], train[label])
    return search.score(test[column], test[label])


def main():
    for name, (column, label, measure) in SETS.items():
        files = [Path(sys.argv[1]).resolve() / f"{name}.{split}.csv.gz" for split in ("train", "test")]
        ours, wall, processor = with_nettrain(*files, label, measure)
        print(f"{name}, test {measure}: {ours:.4f} in {wall:.0f} s, and {processor:.0f} s of CPU time")
        print(
            f"  TF-IDF with logistic regression: {with_peer(*files, column, label, measure):.4f}", flush=True
        )


if __name__ == "__main__":
    main()
