"""The Python entry point: the commands' own tasks, with data in memory as well as in files."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nettrain import serving
from nettrain.backends import Device
from nettrain.data import Data
from nettrain.data.keys import ColumnKey
from nettrain.engine.inference.decoder import Sampling
from nettrain.engine.training.parallel import join_ranks
from nettrain.errors import InputError
from nettrain.storage import model as stored
from nettrain.storage.run_folder import RUNS
from nettrain.tasks import evaluate, export, forecast, predict
from nettrain.tasks.analysis.compare import Candidate
from nettrain.tasks.analysis.compare import compare as compare_models
from nettrain.tasks.analysis.importance import REPEATS, importance
from nettrain.tasks.in_memory import as_data, as_table, is_table, with_data_saved
from nettrain.tasks.in_memory.indexes import with_training_levels
from nettrain.tasks.in_memory.one_row import plain_row
from nettrain.tasks.init import Effort, config_for, with_horizon
from nettrain.tasks.models.listing import list_runs, runs_in
from nettrain.tasks.models.opening import open_model
from nettrain.tasks.predict import Rows
from nettrain.tasks.prepare import inference_backend
from nettrain.tasks.training.train import train as train_run

AnyPath = str | os.PathLike[str]


class Model:
    """What `train` and `load` give. Its `data` is a path, an array, a table or a list of dicts.

    A model of images or sounds also takes a file's bytes, a PIL image, or a list of those or of paths.
    """

    def __init__(
        self, model: stored.Model, path: Path, device: Device, scores: dict[str, Any] | None = None
    ) -> None:
        self._model, self._device, self._loaded = model, device, predict.LoadedModel(model, device)
        self.path = path
        self.classes = model.encoding.classes
        self.threshold = model.threshold
        self.scores = scores or {}

    def __repr__(self) -> str:
        return f"<nettrain.Model from {self.path}>"

    def predict(
        self, data: Any, *, probabilities: bool = False, threshold: float | None = None, explain: bool = False
    ) -> pa.Table:
        """The table that `nettrain predict` writes: a row for each row of `data`, in order."""
        rows = self._rows(data)
        return pa.concat_tables(
            predict.predict(
                self._loaded, rows, probabilities=probabilities, threshold=threshold, explain=explain
            )
        )

    def predict_array(self, data: Any) -> NDArray[Any]:
        """What `nettrain predict -o FILE.npy` writes: probabilities, numbers or reconstructions."""
        return np.concatenate(list(predict.predict_array(self._loaded, self._rows(data))))

    def _rows(self, data: Any) -> Rows:
        encoding = self._model.encoding
        return plain_row(data, encoding) or as_data(data, None, encoding)

    def predict_masks(self, data: Any) -> list[Any]:
        """What `nettrain predict -o FOLDER` writes: a Pillow image for each picture, at its own size."""
        return predict.predict_masks(self._loaded, as_data(data, None, self._model.encoding))

    def evaluate(
        self,
        data: Any = None,
        labels: Any = None,
        *,
        top_k: int | Iterable[int] | None = None,
        confusion: bool = False,
        worst: int | None = None,
        threshold: float | None = None,
    ) -> dict[str, Any]:
        """What `nettrain eval --json` prints. `data` defaults to the test data, else the validation data."""
        rows = self._labelled(data, labels)
        ks = None if top_k is None else whole_numbers(top_k)
        return evaluate.evaluate(
            self._model,
            rows,
            top_k=ks,
            confusion=confusion,
            worst=worst,
            threshold=threshold,
            device=self._device,
        )

    def importance(
        self, data: Any = None, labels: Any = None, *, repeats: int = REPEATS, seed: int = 0
    ) -> list[dict[str, Any]]:
        """What `nettrain importance --json` prints. `data` defaults as in `evaluate`."""
        return importance(
            self._model, self._labelled(data, labels), repeats=repeats, seed=seed, device=self._device
        )

    def embed(self, data: Any, *, layer: str | int | None = None) -> NDArray[np.float32]:
        """Rows × features of the layer with that name or number, or of the head's input."""
        rows = as_data(data, None, self._model.encoding)
        return np.concatenate(
            list(predict.embed(self._loaded, rows, layer=None if layer is None else str(layer)))
        )

    def generate(
        self,
        prompt: str = "",
        *,
        length: int = 500,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int = 0,
    ) -> str:
        """What `nettrain generate` prints: the prompt, and at most `length` more tokens."""
        return self._loaded.generate(prompt, length, Sampling(temperature, seed, top_k, top_p))

    def forecast(self, history: Any = None, future: Any = None) -> pa.Table:
        """What `nettrain forecast` writes. `history` defaults to the training file."""
        given = (
            None if each is None else as_data(each, None, self._model.encoding) for each in (history, future)
        )
        return forecast.forecast(self._loaded, *given)

    def serve(self, host: str = "127.0.0.1", port: int = 8000, *, threshold: float | None = None) -> None:
        """Does what `nettrain serve` does, until SIGTERM or Ctrl-C."""
        serving.require_packages()
        from nettrain.serving.server import serve

        serve(self._model, host, port, device=self._device, threshold=threshold)

    def export(self, path: AnyPath) -> None:
        """Writes `.bin` with its manifest, `.safetensors`, `.onnx`, or a language model's folder."""
        export.export(self._model, Path(path))

    def _labelled(self, data: Any, labels: Any) -> Data | None:
        if data is None and labels is not None:
            raise InputError("labels were given without the data that they belong to. Give both.")
        return None if data is None else as_data(data, labels, self._model.encoding)


def init(
    data: Any,
    label: ColumnKey | Sequence[ColumnKey] | None = None,
    *overrides: str,
    labels: Any = None,
    head: str | None = None,
    horizon: int | None = None,
    effort: Effort = "normal",
    time_limit: float | None = None,
) -> dict[str, Any]:
    """The config that `nettrain init` writes, ready for `train`. `labels` go with an array of inputs."""
    if labels is not None and is_table(data):
        raise InputError("labels go with an array. Make them a column of the table, and name it as label.")
    columns = [] if label is None else [label] if isinstance(label, str | int) else list(label)
    data = with_training_levels(data, columns, overrides, ids=True)  # The config says which are ids.
    source = data if labels is None else {"inputs": data, "labels": labels}
    return config_for(
        {"train": as_table(data) if isinstance(data, Mapping) else source},
        head,
        effort,
        columns,
        with_horizon(overrides, horizon),
        time_limit=time_limit,
    )


def train(
    config: AnyPath | Mapping[str, Any],
    *overrides: str,
    out: AnyPath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: Device = "auto",
) -> Model:
    """Does what `nettrain train` does. `config` is a YAML file, or the same keys as a dict."""
    check_device(device)
    folder = None if out is None else Path(out)
    if isinstance(config, Mapping):
        join_ranks(repr((config.get("network"), config.get("train"), overrides, out)))  # Only one may save.
        config = with_data_saved(config, (folder or RUNS) / "data", overrides)
    result = train_run(config, overrides, out=folder, resume=resume, overwrite=overwrite, device=device)
    run = Path(result["run"])
    return Model(open_model(run), run, device, result)


def load(model: AnyPath, *, weights: AnyPath | None = None, device: Device = "auto") -> Model:
    """Opens a run folder, an exported `.bin` or `.safetensors`, or a config with its raw `weights`."""
    check_device(device)
    return Model(open_model(Path(model), None if weights is None else Path(weights)), Path(model), device)


def compare(
    models: Iterable[Model | AnyPath] = (), data: Any = None, labels: Any = None, *, device: Device = "auto"
) -> list[dict[str, Any]]:
    """What `nettrain compare --json` prints. `data` defaults to the rows that all the models held out."""
    check_device(device)
    if isinstance(models, str | os.PathLike | Model):
        raise InputError("compare takes a list of models, as in compare([first, second]).")
    opened = [
        model
        for each in models
        for model in ([each] if isinstance(each, Model) else map(load, runs_in([Path(each)])))
    ]
    if not opened and data is not None:
        raise InputError("data was given without the models to score on it.")
    candidates = [Candidate(str(each.path), each._model, each._labelled(data, labels)) for each in opened]
    return compare_models(candidates, inference_backend(device)) if opened else list_runs()


def check_device(device: str) -> None:
    if device not in get_args(Device):
        raise InputError(f"device must be one of {', '.join(get_args(Device))}, but found {device!r}.")


def whole_numbers(top_k: int | Iterable[int]) -> list[int]:
    try:
        return [operator.index(k) for k in (top_k if isinstance(top_k, Iterable) else [top_k])]
    except TypeError:
        raise InputError(f"top_k must be a whole number or a list of them, but found {top_k!r}.") from None
