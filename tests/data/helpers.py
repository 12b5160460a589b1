"""Short ways to make small files and load them."""

from pathlib import Path

import numpy as np

from nettrain import data
from nettrain.data.settings import DataSettings, Source


def settings(train, **keys):
    def source(value):
        return Source(value) if isinstance(value, Path) else value

    return DataSettings(source(train), **{key: source(value) for key, value in keys.items()})


def load(train, goal="classes", **keys):
    return data.load(settings(train, **keys), goal)


def dense(examples):
    """The numbers as the network gets them."""
    numbers = examples.numbers[np.arange(len(examples))].astype(np.float32)
    scaling = examples.scaling
    return numbers if scaling is None else (numbers - scaling.center) * scaling.factor


def raw(train, goal="classes", **keys):
    """The training rows, unscaled."""
    return dense(load(train, goal, scale="none", **keys).train.examples).tolist()


def label_names(dataset, examples=None):
    labels = (dataset.train.examples if examples is None else examples).labels
    return [dataset.encoding.classes[label] if label >= 0 else None for label in labels]


def streamed(source, encoding):
    return np.concatenate([dense(chunk.examples) for chunk in data.stream(source, encoding)])
