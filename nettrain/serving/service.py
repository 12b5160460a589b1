"""A model that stays loaded, and answers a batch of requests with the tasks that the commands use."""

import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from nettrain.backends import Backend
from nettrain.backends.compiled.backend import CompiledBackend
from nettrain.engine import Predictor
from nettrain.engine.inference.decoder import Sampling
from nettrain.errors import DivergedError, InputError
from nettrain.examples import Examples
from nettrain.layers import Supervised
from nettrain.serving import limits
from nettrain.serving.bodies import Sent, from_rows, json_object
from nettrain.serving.columns import Columns
from nettrain.serving.examples import example_row
from nettrain.serving.rows import Arrays, Records
from nettrain.storage.model import Model
from nettrain.storage.predictions import json_rows
from nettrain.tasks.forecast import forecast_table, windows_to_forecast
from nettrain.tasks.predict import LoadedModel, embed, predict

BATCH_ROWS = 128  # A plan is compiled for each power of two up to this.
QUICK_SECONDS = 0.02  # for a full batch
ANSWER_KEYS = {"predict": "predictions", "forecast": "predictions", "embed": "embeddings"}

# It writes a float32 with its own digits. As a Python float, 0.1 would be 0.10000000149011612.
encode = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


@dataclass(slots=True)
class Question:
    route: str
    options: dict[str, Any]
    data: Sent | None = None
    future: Sent | None = None  # of a forecast

    @property
    def rows(self) -> int:
        return len(self.data) if isinstance(self.data, Records | Arrays) else 0

    @property
    def form(self) -> Hashable:
        """Questions of one form can be answered together. None cannot."""
        if self.data is None or self.data.form is None:
            return None
        return self.route, self.data.form, *self.options.items()


class _LimitedPredictor(Predictor):
    def outputs(self, examples: Examples) -> NDArray[np.float32]:
        for name, rows in examples.sequences.items():
            trained = self.engine.network.signature.inputs[name].shape[0]
            limits.check(rows.lengths.max(), max(limits.STEPS, 2 * trained), "steps in a sequence")
        return super().outputs(examples)


class _Served(LoadedModel):
    warns_of_drift = False  # A batch is a few rows of many clients.

    @cached_property
    def _rows_at_once(self) -> int:
        return min(super()._rows_at_once, BATCH_ROWS)

    def _predictor(self, layer: str | None) -> Predictor:
        if layer not in self._predictors:
            self._predictors[layer] = _LimitedPredictor(self._engine, layer)
        return self._predictors[layer]


class Service:
    def __init__(self, model: Model, backend: Backend, threshold: float | None = None) -> None:
        self.model, self.columns, self.threshold = model, Columns(model.encoding), threshold
        self._backend, self._loaded = backend, _Served(model, backend)
        predicts = isinstance(model.network.head, Supervised)
        self.routes = [each for each in model.encoding.input.commands if predicts or each != "predict"]
        self.is_quick = False  # whether a batch takes too little time to be worth a thread
        self.example_answer: dict[str, Any] = {}  # a row of predictions

    def warm_up(self) -> None:
        """Compiles a plan for each size of batch. Sequences have too many shapes, so theirs is one row's."""
        if "forecast" in self.routes:
            self._warm_up_forecasts()
        else:
            self._warm_up_rows()
        if isinstance(self._backend, CompiledBackend):
            self._backend.urgent = True  # A request of a new shape must not wait for the compiler.

    def _warm_up_forecasts(self) -> None:
        row = example_row(self.columns)
        history = from_rows(json_object(encode({"rows": [row]}))["rows"], self.columns)
        windows = windows_to_forecast(self.model, history, None)
        self.example_answer = json_rows(forecast_table(self._loaded, windows, checked=False))[0]

    def _warm_up_rows(self) -> None:
        encoding, route, row = self.model.encoding, self.routes[0], example_row(self.columns)
        is_ragged = encoding.features.texts or any(each.spec.is_sequence for each in encoding.inputs.values())

        def answered(rows: int, **options: Any) -> list[Any]:
            data = from_rows(json_object(encode({"rows": [row] * rows}))["rows"], self.columns)
            return self._rows(Question(route, options, data))

        with suppress(InputError):  # A plugin's kind of input may refuse the example.
            most = 1 if is_ragged else self._loaded._rows_at_once
            for power in range(most.bit_length()):
                answered(1 << power)
            if not is_ragged and not self.columns.file_columns:
                started = time.thread_time()
                answered(most)
                self.is_quick = time.thread_time() - started < QUICK_SECONDS
            if route == "predict":
                self.example_answer = answered(1)[0]
        if "generate" in self.routes:
            self._generated(length=1)

    def answer(self, questions: Sequence[Question]) -> list[bytes | Exception]:
        """They are of one form. If they fail together, each half is tried, until the fault is alone."""
        try:
            return list(self._answers(questions))
        except Exception as error:
            if len(questions) == 1:
                return [error]
        half = len(questions) // 2
        return self.answer(questions[:half]) + self.answer(questions[half:])

    def _answers(self, questions: Sequence[Question]) -> Iterator[bytes]:
        first, sent = questions[0], list[Any](each.data for each in questions)
        if first.route == "generate":
            yield encode({"text": self._generated(**first.options)})
            return
        if first.route == "forecast":
            windows = windows_to_forecast(self.model, first.data, first.future)
            limits.check(windows.panel.starts[-1], limits.SERIES_STEPS, "steps in its series")
            width = len(self.example_answer)
            limits.check(windows.times.size * width, limits.ANSWER_VALUES, "values in its answer")
            parts = [json_rows(forecast_table(self._loaded, windows))]
        elif len(questions) == 1:
            parts = [self._rows(first)]
        else:
            rows = self._rows(Question(first.route, first.options, sent[0].joined(sent)))
            ends = list(accumulate(map(len, sent), initial=0))
            if len(rows) != ends[-1]:
                raise InputError("The layer has an answer for each step, so requests cannot be told apart.")
            parts = [rows[start:end] for start, end in pairwise(ends)]
        yield from (encode({ANSWER_KEYS[first.route]: part}) for part in parts)

    def _rows(self, question: Question) -> list[Any]:
        rows: list[Any] = []
        try:
            for width, part in self._parts(question):
                limits.check((len(rows) + len(part)) * width, limits.ANSWER_VALUES, "values in its answer")
                rows += list(np.ascontiguousarray(part)) if question.route == "embed" else _predictions(part)
        except DivergedError:
            raise InputError("The model's outputs overflow on these rows. Check for a huge value.") from None
        return rows

    def _parts(self, question: Question) -> Iterator[tuple[int, Any]]:
        loaded, data, options = self._loaded, question.data, question.options
        if question.route == "embed":
            return ((part.shape[1], part) for part in embed(loaded, data, **options))
        options = {"threshold": self.threshold, "masks": bool(self.model.network.target.mask_size)} | options
        tables = predict(loaded, data, **options)
        return ((table.num_columns, table) for table in tables)

    def _generated(self, prompt: str = "", length: int = 500, **sampling: Any) -> str:
        limits.check(length, limits.GENERATED_TOKENS, "tokens to generate")
        limits.check(len(prompt), limits.CHARACTERS, "characters in its prompt")
        return self._loaded.generate(prompt, length, Sampling(**sampling))


def _predictions(table: pa.Table) -> list[dict[str, Any]]:
    names = table.column_names
    columns = (each.to_numpy() if each.type == pa.float32() else each.to_pylist() for each in table.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
