"""The rows of the highest loss, which are a model's worst mistakes or the data's wrong labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nettrain.data.source_file import SourceFile
from nettrain.engine import Engine, Predictor, Scorer
from nettrain.storage.model import Model
from nettrain.tasks.analysis.answers import Answers, as_table, loss_columns, total_loss
from nettrain.tasks.analysis.binary import called_columns
from nettrain.tasks.analysis.held_out import FileRows
from nettrain.tasks.predict import by_row, id_columns


@dataclass(frozen=True)
class WorstRows:
    table: pa.Table  # the highest loss first
    answers: Answers  # of its rows
    file: SourceFile | None  # None if it has no columns to show, as with an array or running text
    predictions: NDArray[Any]  # of its rows, in the user's units


def worst_rows(
    model: Model, rows: FileRows, scorer: Scorer, count: int, threshold: float | None
) -> WorstRows:
    """`scorer` has scored the `rows`, by row."""
    losses = scorer.row_losses()
    chosen = np.argsort(-total_loss(losses), kind="stable")[:count]  # NaN comes last.
    answers = Answers.of(rows.split).take(chosen)
    predictions = _predictions(model, scorer.engine, answers)
    results = answers.labels() | _columns(model, predictions, threshold)
    results |= loss_columns({label: each[chosen] for label, each in losses.items()})
    place = answers.numbers()
    if not model.encoding.schema.columns:
        return WorstRows(as_table(place | results), answers, None, predictions)
    file = SourceFile(rows.data, model.encoding)
    if not (ids := file.ids()) and (lines := file.lines(answers.places)):
        place["line"] = lines
    cells = id_columns(answers.cells(ids | file.texts()), place | results, announce=True)
    return WorstRows(as_table(place | cells | results), answers, file, predictions)


def cell_text(value: object, longest: int) -> str:
    """Formats a cell for people to read. A long text loses its middle, since a path's end matters most."""
    text = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def _predictions(model: Model, engine: Engine, answers: Answers) -> NDArray[Any]:
    own, places = np.unique(answers.examples, return_inverse=True)
    split = answers.split.take(own)
    if answers.steps is not None:
        places = np.searchsorted(Answers.of(split).examples, places) + answers.steps
    outputs = by_row(model.network, Predictor(engine).outputs(split.examples), split.examples)
    return np.asarray(model.network.supervised.restore(outputs[places], model.network.target))


def _columns(model: Model, predictions: NDArray[Any], threshold: float | None) -> dict[str, Any]:
    """`predict`'s columns, without each class's own probability."""
    head, target = model.network.supervised, model.network.target
    columns = head.columns(predictions, target, every=False) | called_columns(model, predictions, threshold)
    return {name: values for name, values in columns.items() if not name.startswith("p_")}
