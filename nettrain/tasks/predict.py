"""A model's predictions or features for new rows, one chunk after another."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nettrain.backends import Backend, Device
from nettrain.data import Data, stream
from nettrain.engine import Predictor
from nettrain.errors import InputError, suggestion
from nettrain.layers import Supervised
from nettrain.notes import note
from nettrain.storage.model import Model
from nettrain.tasks.prepare import as_configured, inference_backend, inference_engine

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
    head, signature, rows = predicting_head(model), model.network.signature, 0
    if probabilities and head.prediction_name != "probabilities":
        raise InputError(f"--probabilities needs classes to predict, and this model's head is {head.kind}.")
    for ids, outputs in head_outputs(model, data, device):
        results = head.columns(outputs, signature, every=probabilities or bool(columns))
        table = id_columns(ids, results, announce=rows == 0) | results
        if columns:
            table = pick({"row": np.arange(rows, rows + len(outputs)) + 1} | table, columns)
        rows += len(outputs)
        yield pa.table(table)


def predict_array(model: Model, data: Data, *, device: Device | Backend = "auto") -> Iterator[NDArray[Any]]:
    """The head's numbers alone: probabilities, or targets in their own units."""
    return (outputs for _, outputs in head_outputs(model, data, device))


def embed(
    model: Model, data: Data, *, layer: str | None = None, device: Device | Backend = "auto"
) -> Iterator[NDArray[Any]]:
    """Rows × features of the entry named `layer`, or of the head's input."""
    return (outputs for _, outputs in outputs_of(model, data, layer or Predictor.HEAD_INPUT, device))


def predicting_head(model: Model) -> Supervised:
    if not isinstance(head := model.config.head, Supervised):
        raise InputError(
            f"The {head.kind} head learns features and predicts nothing.\n"
            "Get them with `nettrain embed`, or train a softmax or mse head on them with train.init."
        )
    return head


def head_outputs(model: Model, data: Data, device: Device | Backend) -> Iterator[tuple[Ids, NDArray[Any]]]:
    head = predicting_head(model)
    for ids, outputs in outputs_of(model, data, None, device):
        yield ids, head.restore(outputs, model.network.signature)


def outputs_of(
    model: Model, data: Data, layer: str | None, device: Device | Backend
) -> Iterator[tuple[Ids, NDArray[Any]]]:
    predictor = Predictor(inference_engine(model, inference_backend(device, urgent=True)), layer)
    fitting = max(1, CHUNK_NUMBERS // model.network.members[0].numbers_per_row)
    size = 1 << (fitting.bit_length() - 1)  # A predictor would fill any other size up to a power of two.
    for chunk in stream(as_configured(model, data), model.encoding):
        for first in range(0, len(chunk.examples), size):
            rows = slice(first, first + size)
            ids = {name: cells[rows] for name, cells in chunk.ids.items()}
            yield ids, predictor.outputs(chunk.examples.take(rows))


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
