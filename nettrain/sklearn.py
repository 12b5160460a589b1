"""scikit-learn estimators, for pipelines, `cross_val_score` and searches. They need scikit-learn 1.6."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from nettrain import api
from nettrain.backends import Device
from nettrain.config import load_config, to_json
from nettrain.config.nested import nested_params, with_value
from nettrain.data.readers.rows import MISSING, fold
from nettrain.errors import InputError
from nettrain.recipes.heads import USUAL_HEADS
from nettrain.recipes.recipe import Effort
from nettrain.spec import Goal
from nettrain.tasks.in_memory import as_table
from nettrain.tasks.in_memory.arrays import as_column, dense_blocks, is_sparse, unmasked
from nettrain.tasks.init import config_for
from nettrain.tasks.predict import LoadedModel, predict
from nettrain.vocabulary import by_value

__all__ = ["EXPECTED_FAILED_CHECKS", "Classifier", "Regressor"]

# For `check_estimator`, with the reason for each.
EXPECTED_FAILED_CHECKS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "Only a repeated row changes the batches."
    for kind in ("dense", "sparse")
}
_GIVEN_TO_FIT = ("train", "test", "label", "weight", "classes", "label_map")  # of the `data` keys


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """Trains the recipe of `nettrain init` at that `effort`, or a `config`: a dict or a YAML file.

    X is a dense or sparse array of numbers, or a table, which may also hold categories, dates and free text.
    A key of the config is also a parameter, such as `config__train__learning_rate`.
    After `fit`, `model_` is the `nettrain.Model`. It lives in memory, and has no run folder.
    """

    def __init__(
        self,
        config: api.AnyPath | Mapping[str, Any] | None = None,
        *,
        effort: Effort = "normal",
        random_state: Any = None,
        device: Device = "auto",
    ) -> None:
        self.config, self.effort, self.random_state, self.device = config, effort, random_state, device

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        nested = dict(nested_params("config", self.config)) if deep else {}
        return nested | dict(super().get_params(deep))

    def set_params(self, **params: Any) -> Self:
        """The caller's own config is never changed, since a search shares it among its candidates."""
        nested = {name: params.pop(name) for name in list(params) if name.startswith("config__")}
        super().set_params(**params)
        for name, value in nested.items():
            self.config = with_value(self._given_config(), name.split("__")[1:], value, name)
        return self

    def _given_config(self) -> Mapping[str, Any]:
        if self.config is None or isinstance(self.config, Mapping):
            return self.config or {}
        with _as_value_errors():
            return dict(to_json(load_config(self.config)))

    def _rows(self, X: Any, reset: bool = False) -> Any:
        """A table keeps its columns' types. One without names of text is an array to scikit-learn."""
        is_arrow = isinstance(X, pa.Table | pa.RecordBatch)
        names = X.column_names if is_arrow else list(getattr(X, "columns", ()))
        if names and all(isinstance(name, str) for name in names):
            with _as_value_errors():
                table = as_table(X)
            validate_data(self, X, reset=reset, skip_check_array=True)
            if reset or hasattr(self, "feature_names_in_"):
                return table.rename_columns(_input_names(names))
            return check_array(np.column_stack(table.columns), ensure_all_finite="allow-nan")
        return validate_data(
            self,
            unmasked(X),
            reset=reset,
            accept_sparse="csr",
            ensure_all_finite="allow-nan",
            ensure_min_samples=1 + reset,
        )

    def _fit(self, rows: Any, y: NDArray[Any], sample_weight: Any, goal: Goal, **keys: Any) -> Self:
        if sample_weight is not None:
            sample_weight = _weights(sample_weight, len(y))
        check_consistent_length(np.empty(rows.shape[0]), y)
        data = _data_section(rows, y, sample_weight) | keys
        with _as_value_errors(), TemporaryDirectory(prefix="nettrain-") as folder:
            config = self._config(data, goal)
            self.model_ = api.train(config, *self._seeds(), out=folder, device=self.device)
        self._loaded = LoadedModel(self.model_._model, self.device, steady=True)
        return self

    def _config(self, data: dict[str, Any], goal: Goal) -> dict[str, Any]:
        given = self._given_config()
        own = {key: value for key, value in given.get("data", {}).items() if key not in _GIVEN_TO_FIT}
        if not isinstance(given.get("network"), list | tuple):
            return self._recipe(given, own | data, goal)
        config = {**given, "data": own | data}
        if (head := load_config(config | {"data": own | {"train": "X"}}).head).goal != goal:
            raise InputError(
                f"A {type(self).__name__} predicts {goal}, but the config's head is {head.kind}."
            )
        return config

    def _recipe(self, given: Mapping[str, Any], data: dict[str, Any], goal: Goal) -> dict[str, Any]:
        """Returns the config of `init`, with the keys that are `given` in place of its own."""
        if "network" in given:
            raise InputError("config's network must be a list of layers. To search over them, give one.")
        recipe = config_for(data, USUAL_HEADS[goal], self.effort, keep=_number_columns(data["train"]))
        train, chosen = recipe["train"], given.get("train", {})
        # In scikit-learn the caller's splitter says how rows are related, and `fit` takes them as they come.
        for key in {"group", "time"} - data.keys():
            recipe["data"].pop(key, None)
        if "time" not in data:
            train.pop("refit", None)
        # A blend that tries several values of a key would pass over the one that is given.
        for key in chosen:
            train.get("blend", {}).pop(f"train.{key}", None)
        train = {key: value for key, value in train.items() if value != {}} | dict(chosen)
        return {**given, **recipe, "train": train}

    def _seeds(self) -> list[str]:
        """Returns the overrides that set the seeds. Without a `random_state`, those of the config hold."""
        if (state := self.random_state) is None:
            return []
        seed = state if isinstance(state, int | np.integer) else check_random_state(state).randint(2**31)
        return [f"train.seed={seed}", f"data.split_seed={seed}"]

    def _predictions(self, X: Any, **options: Any) -> pa.Table:
        check_is_fitted(self)
        rows = self._rows(X)
        blocks = dense_blocks(rows) if is_sparse(rows) else [rows]
        with _as_value_errors():
            return pa.concat_tables(
                part for each in blocks for part in predict(self._loaded, each, **options)
            )


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    __doc__ = _Estimator.__doc__

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows, y = self._rows(X, reset=True), column_or_1d(_labels(y, None), warn=True)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class, {self.classes_[0]!r}, so there is nothing to tell apart.")
        names = _class_names(self.classes_)
        return self._fit(rows, np.array(names)[codes], sample_weight, "classes", classes=names)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predicts classes in the type of the labels.

        It follows the config's `train.threshold`, if there is one.
        """
        names = self._predictions(X)["prediction"].to_pylist()
        places = {name: place for place, name in enumerate(self.model_.classes)}
        return np.asarray(self.classes_[[places[name] for name in names]])

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """A column for each of `classes_`."""
        table = self._predictions(X, probabilities=True)
        return np.column_stack([table[f"p_{name}"] for name in self.model_.classes])


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    __doc__ = _Estimator.__doc__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows, y = self._rows(X, reset=True), _labels(y, np.float64)
        self._target_shape = y.shape[1:]
        return self._fit(rows, y, sample_weight, "numbers")

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predicts numbers in the shape of `y`."""
        table, targets = self._predictions(X), math.prod(self._target_shape)
        names = [name for name in table.column_names if name.startswith("prediction")][-targets:]
        return np.column_stack([table[name] for name in names]).reshape(-1, *self._target_shape)


@contextmanager
def _as_value_errors() -> Iterator[None]:
    """scikit-learn's tools take a ValueError for bad input."""
    try:
        yield
    except InputError as error:
        raise ValueError(str(error)) from error


def _labels(y: Any, dtype: Any) -> NDArray[Any]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    # Left to itself, `check_array` turns pandas's nullable booleans and whole numbers into floats.
    if not is_sparse(y) and (y := np.asarray(unmasked(y))).dtype.kind == "O":
        with _as_value_errors():
            cells = as_column(y.ravel())
        if cells.null_count:
            raise ValueError(
                f"Input y contains NaN or another missing value, in {cells.null_count:,} place(s)."
            )
        y = np.asarray(cells).reshape(y.shape)
    return np.asarray(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"))


def _input_names(names: list[str]) -> list[str]:
    """A file's column is left out if it is called as pandas calls a saved index, but none of X may be.

    Names are matched whatever their case, so `model_` still takes the table as it was given.
    """
    return [
        name.replace("Unnamed: 0", "unnamed: 0") if name.strip() else f"column {at + 1}"
        for at, name in enumerate(names)
    ]


def _number_columns(rows: Any) -> list[str]:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    columns = rows.schema if isinstance(rows, pa.Table) else ()
    return [column.name.strip() for column in columns if any(is_kind(column.type) for is_kind in kinds)]


def _weights(sample_weight: Any, rows: int) -> NDArray[np.float64]:
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = np.asarray(check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight"))
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but there are {rows} rows.")
    if not weights.any():
        raise ValueError("Every sample weight is zero, so nothing would be learnt.")
    return weights


def _class_names(classes: NDArray[Any]) -> list[str]:
    """Names classes as they are written, or by their places where a file would merge some or take them for
    missing."""
    names = [str(each) for each in classes]
    apart = {by_value(fold(name)) for name in names} - {"", *map(fold, MISSING)}
    plain = len(apart) == len(names) and all(name == name.strip() and name.isprintable() for name in names)
    return names if plain else [str(place) for place in range(len(names))]


def _data_section(rows: Any, y: NDArray[Any], weights: NDArray[np.float64] | None) -> dict[str, Any]:
    if not isinstance(rows, pa.Table):
        return {"train": {"inputs": rows, "labels": y} | ({} if weights is None else {"weights": weights})}

    def added(name: str, values: NDArray[Any]) -> str:
        nonlocal rows
        while fold(name) in map(fold, rows.column_names):
            name += "_"
        rows = rows.append_column(name, pa.array(values))
        return name

    columns = y.reshape(len(y), -1).T
    labels = [added(f"y{at}" if len(columns) > 1 else "y", column) for at, column in enumerate(columns)]
    weight = {} if weights is None else {"weight": added("sample_weight", weights)}
    return {"train": rows, "label": labels if labels[1:] else labels[0], **weight}
