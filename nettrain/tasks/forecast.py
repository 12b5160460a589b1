"""Forecasting each series' next steps."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nettrain.data import Data
from nettrain.data.forecasting.output import check_known, step_columns
from nettrain.data.forecasting.panel import Panel
from nettrain.data.forecasting.reading import read_panel
from nettrain.data.forecasting.windows import Windows
from nettrain.data.inputs.window import Window
from nettrain.engine import Predictor
from nettrain.engine.inference.outputs import Outputs
from nettrain.errors import DataError, InputError
from nettrain.layers.heads.forecast import LEVELS, MEDIAN, finished
from nettrain.storage.model import Model
from nettrain.tasks.predict import LoadedModel
from nettrain.tasks.prepare import as_configured_file


def forecast(loaded: LoadedModel, history: Data | None = None, future: Data | None = None) -> pa.Table:
    """A row for each series and future step. `history` defaults to the training file."""
    return forecast_table(loaded, windows_to_forecast(loaded.model, history, future))


def windows_to_forecast(model: Model, history: Data | None, future: Data | None) -> Windows:
    input = forecasting_input(model)
    if future is not None and not input.known:
        raise InputError(
            "--future gives known columns, and this model has none. Leave it out, or train with "
            "data.forecast.known."
        )
    files = [as_configured_file(model, each) for each in (history, future)]
    try:
        panel = read_panel(
            model.encoding, [model.config.data.train if history is None else files[0]], files[1]
        )
    except DataError as error:
        if history is None and not model.config.data.train.path.exists():
            raise DataError(
                f"{error}\nThis is the training file. Give the series' past as HISTORY."
            ) from None
        raise
    return latest_windows(panel, input)


def forecast_table(loaded: LoadedModel, windows: Windows, checked: bool = True) -> pa.Table:
    model = loaded.model
    if checked:
        check_known(windows)
    quantiles = quantiles_of(loaded, windows).reshape(-1, len(LEVELS))
    results = model.network.supervised.columns(quantiles, model.network.target, every=True)
    steps = {f"id_{name}" if name in results else name: each for name, each in step_columns(windows).items()}
    return pa.table(steps | results)


def forecasting_input(model: Model) -> Window:
    if not isinstance(input := model.encoding.input, Window):
        raise InputError(
            "This model does not forecast. Use `nettrain predict`, or `nettrain init --horizon` for one."
        )
    return input


def latest_windows(panel: Panel, input: Window) -> Windows:
    return Windows(panel, input, np.arange(len(panel.keys)), panel.lengths)


def quantiles_of(loaded: LoadedModel, windows: Windows) -> NDArray[np.float64]:
    return restored(loaded.run(windows.inputs(), Predictor.HEAD_OUTPUT), windows, loaded.model)


def restored(outputs: Outputs, windows: Windows, model: Model) -> NDArray[np.float64]:
    """Windows × horizon × levels, in the user's units, rounded to a millionth of each one's scale."""
    centers, scales = (each[:, None, None] for each in windows.scaling)
    floors, quantiles = windows.floors[:, None, None], outputs.reshape(len(outputs), -1, len(LEVELS))
    quantiles = finished(quantiles, quantiles[..., [MEDIAN]], floors, model.network.target.widening)
    digits = 10 ** (6 - np.floor(np.log10(scales)))
    return np.where(quantiles > floors, np.round((centers + quantiles * scales) * digits) / digits, 0)
