"""Small tables, and configs to train on them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from nettrain import data
from nettrain.config import load_config
from tests.commands.running import nettrain


def config(table, data=None, network=("softmax",), **train):
    """Writes t.csv and net.yaml. The label is y."""
    table.to_csv("t.csv", index=False)
    sections = {"data": {"train": "t.csv", "label": "y", **(data or {})}, "network": list(network)}
    Path("net.yaml").write_text(json.dumps(sections | {"train": {"epochs": 3, "batch_size": 32, **train}}))


def loaded(*overrides):
    settings = load_config("net.yaml", overrides)
    return data.load(settings.data, settings.head.goal, stepwise=settings.stepwise)


def places(dataset):
    """The file's rows in each split."""
    return {name: split.splitter.places for name, split in dataset.splits.items()}


def coin_flips(rows, columns=30, seed=0):
    """Labels that can only be learnt by heart."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, columns)).round(3)).add_prefix("x")
    return table.assign(y=random.choice(["u", "v"], rows))


def out_of_fold(run="run"):
    return pd.read_csv(f"{run}/out-of-fold.csv")


def predictions(model, file="t.csv"):
    nettrain("predict", model, file, "-o", "predicted.csv")
    return pd.read_csv("predicted.csv")
