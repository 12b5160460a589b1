"""A model's predictions or features for new rows, one chunk after another."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nettrain.backends import Backend, Device
from nettrain.data import Data, Encoding, stream
from nettrain.engine import Predictor
from nettrain.errors import InputError, suggestion
from nettrain.notes import note
from nettrain.storage.model import Model
from nettrain.tasks.prepare import as_configured, inference_engine

Ids = dict[str, list[str]]

CHUNK_NUMBERS = 1 << 24  # in all layers' outputs, for the rows that are predicted at once


def predict(
    model: Model,
    data: Data,
    *,
    probabilities: bool = False,
    columns: Mapping[str, str] | None = None,
    device: Device | Backend = "auto",
) -> Iterator[pa.Table]:
    """A row for each row of `data`, in order. `columns` maps the names wanted to the columns they take."""
    if probabilities and model.config.head == "mse":
        raise InputError("--probabilities needs classes to predict, and this model's head is mse.")
    encoding, rows = model.encoding, 0
    per_class = probabilities or len(encoding.classes) == 2 or bool(columns)
    for ids, outputs in head_outputs(model, data, device):
        results = result_columns(encoding, outputs, per_class)
        table = id_columns(ids, results, announce=rows == 0) | results
        if columns:
            table = pick({"row": np.arange(rows, rows + len(outputs)) + 1} | table, columns)
        rows += len(outputs)
        yield pa.table(table)


def predict_array(model: Model, data: Data, *, device: Device | Backend = "auto") -> Iterator[NDArray[Any]]:
    """Rows × classes of probabilities, or under mse rows × targets in their own units."""
    return (outputs for _, outputs in head_outputs(model, data, device))


def embed(
    model: Model, data: Data, *, layer: str | None = None, device: Device | Backend = "auto"
) -> Iterator[NDArray[Any]]:
    """Rows × features of the entry named `layer`, or of the head's input."""
    return (outputs for _, outputs in outputs_of(model, data, layer or Predictor.HEAD_INPUT, device))


def head_outputs(model: Model, data: Data, device: Device | Backend) -> Iterator[tuple[Ids, NDArray[Any]]]:
    if model.config.head == "index_learner":
        raise InputError(
            "An index learner learns features and predicts nothing.\n"
            "Get them with `nettrain embed`, or train a softmax or mse head on them with train.init."
        )
    for ids, outputs in outputs_of(model, data, None, device):
        yield ids, model.encoding.unscale_targets(outputs) if model.config.head == "mse" else outputs


def outputs_of(
    model: Model, data: Data, layer: str | None, device: Device | Backend
) -> Iterator[tuple[Ids, NDArray[Any]]]:
    predictor = Predictor(inference_engine(model, device), layer)
    fitting = max(1, CHUNK_NUMBERS // model.network.numbers_per_row)
    size = 1 << (fitting.bit_length() - 1)  # A predictor would fill any other size up to a power of two.
    for chunk in stream(as_configured(model, data), model.encoding):
        for first in range(0, len(chunk.examples), size):
            rows = slice(first, first + size)
            ids = {name: cells[rows] for name, cells in chunk.ids.items()}
            yield ids, predictor.outputs(chunk.examples.take(rows))


def result_columns(encoding: Encoding, outputs: NDArray[Any], per_class: bool) -> dict[str, Any]:
    if encoding.goal == "numbers":
        names = [f"prediction_{name}" for name in encoding.target_names]
        return dict(zip(names if len(names) > 1 else ["prediction"], outputs.T, strict=True))
    columns = {
        "prediction": pa.array(encoding.classes, pa.string()).take(outputs.argmax(axis=1)),
        "confidence": outputs.max(axis=1),
    }
    if per_class:
        columns |= {f"p_{name}": column for name, column in zip(encoding.classes, outputs.T, strict=True)}
    return columns


def id_columns(ids: Ids, results: Mapping[str, Any], announce: bool) -> dict[str, Any]:
    columns = {}
    for column, cells in ids.items():
        name = column
        while name in results or (name != column and name in ids):
            name = f"id_{name}"
        if announce and name != column:
            note(f"The id column {column!r} is written as {name!r}, since a result has its name.")
        columns[name] = pa.array(cells, pa.string())
    return columns


def pick(table: Mapping[str, Any], columns: Mapping[str, str]) -> dict[str, Any]:
    for source in columns.values():
        if source not in table:
            raise InputError(f"--columns: there is no column {source!r} to take. {suggestion(source, table)}")
    return {name: table[source] for name, source in columns.items()}
