"""Short ways to make small files and load them."""

import io
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nettrain import data
from nettrain.data.settings import DataSettings
from nettrain.data.source import Source


def settings(train, **keys):
    def source(value):
        return Source(value) if isinstance(value, Path) else value

    return DataSettings(source(train), **{key: source(value) for key, value in keys.items()})


def load(train, goal="classes", **keys):
    return data.load(settings(train, **keys), goal)


def dense(examples):
    """The numbers as the network gets them."""
    return examples.scaled().astype(np.float32)


def raw(train, goal="classes", **keys):
    """The training rows, unscaled."""
    return dense(load(train, goal, scale="none", **keys).train.examples).tolist()


def label_names(dataset, examples=None):
    labels = (dataset.train.examples if examples is None else examples)["labels"]
    return [dataset.encoding.classes[label] if label >= 0 else None for label in labels]


def streamed(source, encoding):
    return np.concatenate([dense(chunk.examples) for chunk in data.stream(source, encoding)])


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def idx(array):
    code = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}[array.dtype.name]
    header = bytes([0, 0, code, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def parquet(columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()
