"""A model's predictions or features for new rows, one chunk after another."""

import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nettrain.backends import Backend, Device
from nettrain.data import Data, Encoding, stream
from nettrain.data.inputs.main import Chunk
from nettrain.engine import Engine, Predictor
from nettrain.engine.inference.batch_size import FEW_ROWS
from nettrain.engine.inference.decoder import Sampling
from nettrain.errors import InputError, suggestion
from nettrain.examples import Examples
from nettrain.layers import Supervised
from nettrain.network import Network
from nettrain.notes import note
from nettrain.storage.model import Model
from nettrain.tasks.analysis.binary import called_columns, threshold_for
from nettrain.tasks.analysis.explain import Explainer
from nettrain.tasks.generate import Writer, running_text_of
from nettrain.tasks.prepare import as_configured, inference_backend, inference_engine

if TYPE_CHECKING:  # Pillow is imported only once there are images.
    from nettrain.tasks.masks import Drawer

Ids = dict[str, list[str]]
Rows = Data | Examples  # to be read, or encoded already

STEADY_ROWS = 256
LONG_CHUNK = 4096  # rows. With fewer, the thread would cost more than it saves, or hold large ones.
CHUNK_NUMBERS = 1 << 24  # in all layers' outputs, for the rows that are predicted at once


class LoadedModel:
    """A model that stays on its back end, with its plans compiled, from one call to the next.

    A `steady` one runs a table's rows through one plan however few they are, so that not even the rounding
    of a row's result depends on the others in its call.
    """

    warns_of_drift = True

    def __init__(self, model: Model, device: Device | Backend = "auto", steady: bool = False) -> None:
        self.model, self._device, self._steady = model, device, steady
        self._predictors: dict[str | None, Predictor] = {}
        self._lock = threading.Lock()  # A server's threads would otherwise share one plan's memory.

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy opens a back end of its own."""
        return LoadedModel, (self.model, self._device, self._steady)

    @cached_property
    def _engine(self) -> Engine:
        return inference_engine(self.model, inference_backend(self._device, urgent=not self._steady))

    @cached_property
    def _rows_at_once(self) -> int:
        """A power of two, to which a predictor would fill up any other size."""
        if self._steady:
            return STEADY_ROWS
        return 1 << (
            max(FEW_ROWS, CHUNK_NUMBERS // self.model.network.members[0].numbers_per_row).bit_length() - 1
        )

    @cached_property
    def _encoding(self) -> Encoding:
        return self.model.encoding if self.warns_of_drift else replace(self.model.encoding, summary=None)

    @cached_property
    def explainer(self) -> Explainer:
        head, target = predicting_head(self.model), self.model.network.target
        return Explainer(self.model, lambda examples: head.restore(self.run(examples, None), target))

    @cached_property
    def _writer(self) -> Writer:
        return Writer(running_text_of(self.model), self._engine)

    def generate(self, prompt: str, length: int, sampling: Sampling) -> str:
        with self._lock:
            return "".join(self._writer.write(prompt, length, sampling))

    def _predictor(self, layer: str | None) -> Predictor:
        with self._lock:
            if layer not in self._predictors:
                self._predictors[layer] = Predictor(self._engine, layer)
            return self._predictors[layer]

    def run(self, examples: Examples, layer: str | None) -> NDArray[Any]:
        predictor = self._predictor(layer)
        with self._lock:
            return predictor.outputs(examples)

    def _run_steadily(self, examples: Examples, layer: str | None) -> NDArray[Any]:
        filled = examples.take(np.arange(STEADY_ROWS) % len(examples)) if self._steady else examples
        return self.run(filled, layer)[: len(examples)]

    def outputs(self, data: Rows, layer: str | None) -> Iterator[tuple[Ids, Examples, NDArray[Any]]]:
        self._predictor(layer)  # A wrong name is refused before any data is read.
        if isinstance(data, Examples):
            yield {}, data, self._run_steadily(data, layer)
            return
        for chunk in _read_ahead(stream(as_configured(self.model, data), self._encoding)):
            if chunk.examples.sequences:
                outputs, order = self.run(chunk.examples, layer), chunk.line_order
                if layer is None:
                    outputs = by_row(self.model.network, outputs, chunk.examples)
                yield (
                    chunk.ids,
                    chunk.examples,
                    outputs[order] if order is not None and len(order) == len(outputs) else outputs,
                )
                continue
            for first in range(0, len(chunk.examples), self._rows_at_once):
                rows = slice(first, first + self._rows_at_once)
                part = chunk.examples.take(rows)
                outputs = self._run_steadily(part, layer)
                yield {name: cells[rows] for name, cells in chunk.ids.items()}, part, outputs


def _read_ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """While a long chunk is predicted and written, a thread reads the next."""
    with ThreadPoolExecutor(1) as thread:
        chunk = next(chunks, None)
        while chunk:
            coming = thread.submit(next, chunks, None) if len(chunk.examples) >= LONG_CHUNK else None
            yield chunk
            chunk = coming.result() if coming else next(chunks, None)


def by_row(network: Network, predictions: NDArray[Any], examples: Examples) -> NDArray[Any]:
    """A predictor's outputs, with a row for each answer."""
    steps = network.steps.lengths(network.nodes[-1].inputs[0], examples)
    return predictions if steps is None else network.supervised.by_row(predictions, steps)


def predict(
    loaded: LoadedModel,
    data: Rows,
    *,
    probabilities: bool = False,
    columns: Mapping[str, str] | None = None,
    threshold: float | None = None,
    explain: bool = False,
    masks: bool = False,
) -> Iterator[pa.Table]:
    """A row for each row of `data`, in order. `columns` maps the names wanted to the columns they take.

    With `masks`, the column `mask` has each picture's as a PNG file in base64.
    """
    model = loaded.model
    head, signature, rows = predicting_head(model), model.network.signature, 0
    head.check({"--probabilities": probabilities}, InputError)
    threshold = threshold_for(model, threshold)
    explainer = loaded.explainer if explain else None
    drawer = _drawer(model, data) if masks else None
    for ids, examples, outputs in head_outputs(loaded, data):
        results = head.columns(outputs, signature.target, every=probabilities or bool(columns))
        results |= called_columns(model, outputs, threshold)
        results |= model.encoding.input.spans(ids, results.get("prediction"), signature.target.classes)
        results |= explainer.columns(examples, outputs) if explainer else {}
        results |= {"mask": drawer.in_base64(outputs)} if drawer else {}
        table = id_columns(ids, results, announce=rows == 0) | results
        if columns:
            table = pick({"row": np.arange(rows, rows + len(outputs)) + 1} | table, columns)
        rows += len(outputs)
        yield pa.table(table)


def predict_array(loaded: LoadedModel, data: Rows) -> Iterator[NDArray[Any]]:
    """The head's numbers alone: probabilities, or targets or reconstructions in their own units."""
    head = predicting_head(loaded.model)
    return (head.array(outputs) for *_, outputs in head_outputs(loaded, data))


def predict_masks(loaded: LoadedModel, data: Data) -> list[Any]:
    """A Pillow image for each picture."""
    drawer = _drawer(loaded.model, data)
    return [mask for batch in predict_array(loaded, data) for mask in drawer.draw(batch)]


def save_masks(loaded: LoadedModel, data: Data, folder: Path) -> None:
    _drawer(loaded.model, data).save(predict_array(loaded, data), folder)


def _drawer(model: Model, data: Data) -> "Drawer":
    from nettrain.tasks.masks import Drawer

    return Drawer(model, data)


def embed(loaded: LoadedModel, data: Rows, *, layer: str | None = None) -> Iterator[NDArray[Any]]:
    """Rows × features of the entry named `layer`, or of the head's input."""
    return (outputs for *_, outputs in loaded.outputs(data, layer or Predictor.HEAD_INPUT))


def predicting_head(model: Model) -> Supervised:
    if not isinstance(head := model.network.head, Supervised):
        raise InputError(
            f"The {head.kind} head learns features and predicts nothing.\n"
            "Get them with `nettrain embed`, or train a softmax or mse head on them with train.init."
        )
    return head


def head_outputs(loaded: LoadedModel, data: Rows) -> Iterator[tuple[Ids, Examples, NDArray[Any]]]:
    head = predicting_head(loaded.model)
    for ids, examples, outputs in loaded.outputs(data, None):
        yield ids, examples, head.restore(outputs, loaded.model.network.target)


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
