"""Why a row got its answer: each column's Shapley value, against a row of typical values."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.data.features.features import Values
from nettrain.data.features.sightings import Sightings
from nettrain.data.readers.rows import Words
from nettrain.errors import InputError
from nettrain.examples import Examples, Rows
from nettrain.layers.heads.base import with_label
from nettrain.notes import note
from nettrain.rows import RaggedRows
from nettrain.spec import INPUT
from nettrain.storage.model import Model
from nettrain.tasks.analysis.columns import columns_of, multiplications, table_columns
from nettrain.tasks.analysis.shapley import Coalitions

MOST_COLUMNS, ALWAYS_EXACT = 500, 8
MULTIPLICATIONS = 1e8  # for each row, unless the fewest coalitions take more
MOST_EXACT, FEWEST_PAIRS, MOST_PAIRS = 10, 2, 16
NUMBERS_AT_ONCE = 1 << 22


class Explainer:
    """`predict` gives the head's predictions for examples, in the user's units."""

    def __init__(self, model: Model, predict: Callable[[Examples], NDArray[Any]]) -> None:
        if reason := why_no_explanation(model):
            raise InputError(f"--explain {reason}.")
        self._model, self._predict, self._columns = model, predict, columns_of(model)
        source, places = model.encoding.source_columns()[INPUT], {c: at for at, c in enumerate(self._columns)}
        assert not isinstance(source, str)
        self._owners = {field: np.array([places[each] for each in own]) for field, own in source.items()}
        self._coalitions, self._typical = _coalitions(model, len(self._columns)), _typical_row(model)
        self._base = predict(self._typical)
        if not self._explained(self._base):
            raise InputError(
                f"--explain does not know which number of the head {model.network.head.kind} to explain."
            )

    def columns(self, examples: Examples, predictions: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """`base` and `effect_COLUMN`, which add up to those predictions."""
        explained = self._explained(predictions)
        chosen = np.column_stack([np.broadcast_to(each, len(examples)) for each in explained.values()])
        width = sum(each.shape[1] for each in examples.fields.values()) + predictions.shape[1]
        size = max(NUMBERS_AT_ONCE // (width * len(self._coalitions.members)), 1)
        blocks = (slice(first, first + size) for first in range(0, len(examples), size))
        effects = np.concatenate([self._effects(examples.take(b), predictions[b], chosen[b]) for b in blocks])
        found = {}
        for at, label in enumerate(explained):
            found[with_label("base", label)] = self._base[0, chosen[:, at]]
            for column, values in zip(self._columns, effects[:, :, at].T, strict=True):
                if (name := f"{with_label('effect', label)}_{column}") in found:
                    raise InputError(
                        f"--explain would give two columns {name!r}. Rename a column or a label."
                    )
                found[name] = values.astype(predictions.dtype)
        return found

    def _explained(self, predictions: NDArray[Any]) -> dict[str, Any]:
        network = self._model.network
        return network.supervised.explained(predictions, network.target, self._model.prior)

    def _effects(self, examples: Examples, predictions: NDArray[Any], chosen: NDArray[Any]) -> NDArray[Any]:
        """Rows × columns × what is explained. Both ends are the very numbers that the user is given."""
        count, between = len(examples), self._coalitions.members[1:-1]
        values = np.empty((count, len(between) + 2, predictions.shape[1]))
        values[:, 0], values[:, -1] = self._base, predictions
        if len(between):
            fields = {name: self._mixed(examples, name, between) for name in examples.fields}
            values[:, 1:-1] = self._predict(Examples(fields)).reshape(count, len(between), -1)
        values = np.take_along_axis(values - self._base, chosen[:, None], axis=2)
        return np.asarray(self._coalitions.weights @ values)

    def _mixed(self, examples: Examples, field: str, coalitions: NDArray[np.bool_]) -> Rows:
        """A row for each example and coalition, in which the columns that it lacks are typical."""
        is_own, values = coalitions[:, self._owners.get(field, [])], examples[field]
        if isinstance(values, RaggedRows):  # The n-grams of a text. The typical one is empty.
            kept = np.tile(is_own[:, 0], len(examples))
            owners = np.repeat(np.arange(len(examples)), len(coalitions))
            return RaggedRows.of(values.take(owners[kept]).values, values.lengths[owners] * kept)
        values = examples.scaled() if field == "numbers" else values[:]
        mixed = np.where(is_own, values[:, None], self._typical[field])
        return mixed.reshape(len(examples) * len(coalitions), values.shape[1])


def why_no_explanation(model: Model) -> str | None:
    if others := list(model.encoding.inputs.values())[1 if table_columns(model) else 0 :]:
        return f"is for a table's own columns, and this model has an input of the kind {others[0].kind}"
    if (count := len(columns_of(model))) > MOST_COLUMNS:
        return f"takes at most {MOST_COLUMNS:,} columns, and this model has {count:,}"
    return None


def _coalitions(model: Model, columns: int) -> Coalitions:
    """Chooses the sets of columns to try.

    They follow from the model alone, so that no row's effects depend on the other rows.
    """
    affordable = int(MULTIPLICATIONS / multiplications(model))
    if columns <= ALWAYS_EXACT or (columns <= MOST_EXACT and 1 << columns <= affordable):
        return Coalitions.every(columns)
    return Coalitions.sampled(columns, min(max(affordable // (2 * columns), FEWEST_PAIRS), MOST_PAIRS))


def _typical_row(model: Model) -> Examples:
    """Each number's mean, each category's commonest value, and empty texts."""
    features, summary = model.encoding.features, model.encoding.summary
    usual = {name: each.usual for name, each in summary.columns.items()} if summary else {}
    cells = [c.values[own[0]] if (own := usual.get(c.column)) else "" for c in features.categories]
    if cells and not summary:
        note("This model stores no summary of its columns, so a category that is left out counts as missing.")
    values = Values(
        features.scaler.fill[None].astype(np.float64),
        [Words.of([cell]) for cell in cells],
        [Words.of([""]) for _ in features.texts],
    )
    return features.encode(values, np.arange(1), Sightings())
