"""Labelled texts, beside TF-IDF with logistic regression."""

import csv
import gzip
from functools import partial
from itertools import islice

from benchmarks.jobs.job import Job, write_table

LABELS = {"banking77": "label", "trec": "label", "sst2": "label", "foods": "score", "wnut17": None}


def text(folder, scratch, options):
    """FOLDER has NAME.train.* and NAME.test.* for banking77, trec, sst2, foods and wnut17."""
    for name, label in LABELS.items():
        train, test = (next(folder.glob(f"{name}.{split}.*")) for split in ("train", "test"))
        if not label:
            yield Job(name, [train], test)
            continue
        if options.rows:
            with gzip.open(train, "rt", newline="") as file:
                rows = csv.reader(file)
                train = write_table(scratch / f"{name}.csv", next(rows), islice(rows, options.rows))
        yield Job(name, [train, "--label", label], test, peers=partial(with_tf_idf, train, test, label))


def with_tf_idf(train, test, label, _):
    """It reads the column of the longest texts. Its vocabulary and penalty are chosen by cross-validation."""
    import pandas as pd
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import Pipeline

    train, test = (pd.read_csv(path, dtype=str, keep_default_na=False) for path in (train, test))
    column = train.drop(columns=label).map(len).mean().idxmax()
    measure = "roc_auc" if train[label].nunique() == 2 else "accuracy"
    steps = [("words", TfidfVectorizer(sublinear_tf=True)), ("linear", LogisticRegression(max_iter=300))]
    grid = {"words__ngram_range": [(1, 2)], "words__min_df": [1, 2], "linear__C": [3, 30]}
    search = GridSearchCV(Pipeline(steps), grid, scoring=measure, cv=3).fit(train[column], train[label])
    figures = {"TF-IDF's right": (search.predict(test[column]) == test[label]).mean()}
    return figures | (
        {"TF-IDF's auc": search.score(test[column], test[label])} if measure == "roc_auc" else {}
    )
