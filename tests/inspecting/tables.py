"""A small table with every kind of column and label, and networks that train on it in a moment."""

import numpy as np
import pandas as pd

import nettrain

LABELS = ("kind", "sold", "price", "area", "tags")


def houses(count=120, seed=0):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(2, count)).round(3)
    colour = random.choice(["red", "green", "blue"], count, p=[0.2, 0.5, 0.3])
    signal = x + y * (colour == "red") + random.normal(0, 0.3, count)
    return pd.DataFrame(
        {
            "id": [f"h{seed}-{row}" for row in range(count)],
            "x": x,
            "y": y,
            "colour": colour,
            "kind": np.array(["flat", "house", "villa"])[np.digitize(signal, [-0.5, 0.5])],
            "sold": np.where(signal > 0.5, "agreed", "open"),
            "price": (300_000 * np.exp(signal / 3)).round(),
            "area": (90 + 10 * y).round(1),
            "tags": np.where(x > 0, "garden;pool", "garage"),
        }
    )


def train(rows, head="softmax", label="kind", *overrides, out="run", **data):
    """`head` may be a list of several, which name their own labels."""
    if not isinstance(rows, str):
        rows.to_csv("rows.csv", index=False)
    path, heads = rows if isinstance(rows, str) else "rows.csv", head if isinstance(head, list) else [head]
    columns = pd.read_csv(path, nrows=0).columns
    used = [each for each in LABELS if f"'{each}'" in repr([heads, label])]
    keys = {"train": path, "ignore": [each for each in LABELS if each in columns and each not in used]}
    keys |= ({"id": "id"} if "id" in columns else {}) | ({"label": label} if label else {})
    config = {
        "data": keys | data,
        "network": [{"dense": 8}, {"tanh": {}, "name": "shared"}, *heads],
        "train": {"epochs": 4, "batch_size": 32, "learning_rate": 0.05},
    }
    return nettrain.train(config, *overrides, out=out, device="cpu")


BOTH_HEADS = [
    {"softmax": {"label": "kind"}},
    {"mse": {"label": "price"}, "from": "shared", "loss_factor": 0.5},
]
