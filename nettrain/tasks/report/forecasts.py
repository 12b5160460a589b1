"""Each series' past, backtest and forecast, worked out from the training file."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from nettrain.data.forecasting.output import check_known
from nettrain.data.forecasting.reading import read_panel
from nettrain.data.forecasting.windows import Windows
from nettrain.data.loaders.windows import backtest
from nettrain.engine import Predictor
from nettrain.engine.inference.outputs import OutputScorer
from nettrain.errors import DataError, NettrainError
from nettrain.layers.heads.forecast import MEDIAN
from nettrain.notes import without_notes
from nettrain.storage.checkpoint import read_checkpoint
from nettrain.storage.model import Model
from nettrain.tasks.evaluate import first_pass, own_split
from nettrain.tasks.forecast import forecasting_input, latest_windows, quantiles_of, restored
from nettrain.tasks.predict import LoadedModel
from nettrain.tasks.report.charts import new_chart, picture
from nettrain.tasks.report.markup import Html, joined, tag
from nettrain.tasks.training.folds import OUTPUTS

MOST_SERIES, SHOWN_BACKTESTS, SHOWN_PAST = 40, 3, 3  # The past is counted in horizons.
BACKTEST_COLOR, FORECAST_COLOR = "#e08214", "#1f77b4"


def forecasts_section(model: Model) -> Html:
    heading = tag("h3", "Forecasts")
    try:
        with without_notes():
            return joined([heading, *_parts(model)])
    except NettrainError as error:
        return joined([heading, tag("p", f"This needs the training file. {str(error).splitlines()[0]}")])


def _parts(model: Model) -> Iterator[Html]:
    validated = first_pass(model) or model
    tested, backtests, losses = _backtest(model, validated)
    panel, shown = tested.panel, np.argsort(-losses, kind="stable")[:MOST_SERIES]  # NaN comes last.
    latest = latest_windows(
        read_panel(model.encoding, [model.config.data.train]), forecasting_input(model)
    ).take(shown)
    forecasts = None
    with suppress(DataError):
        check_known(latest)
        forecasts = quantiles_of(LoadedModel(model, "cpu"), latest)
    caption = (
        "Black: the values. Orange: the latest backtests. Blue: the forecast. The bands hold 80% and 40%."
    )
    caption += (
        f" These are the worst {len(shown)} of {len(losses):,} series." if len(shown) < len(losses) else ""
    )
    if forecasts is None:
        caption += " There is no forecast, since the training file lacks the known columns' future."
    yield tag("p", caption)
    figures = []
    for place, series in enumerate(shown):
        figure, axes = new_chart("", 2.3)
        figure.set_figwidth(5.9 if len(shown) > 1 else 11.8)
        own = np.flatnonzero(tested.series == series)[-SHOWN_BACKTESTS:]
        first = tested.pasts[own].min(initial=panel.lengths[series])
        before = max(SHOWN_PAST * panel.horizon, 2 * tested.input.seasons[0])
        steps = np.arange(max(first - before, 0), panel.lengths[series])
        times = _on_axis(panel.times(np.full_like(steps, series), steps), tested)
        axes.plot(
            times,
            panel.values[panel.starts[series] + steps],
            ".-",
            color="#222",
            linewidth=0.9,
            markersize=2,
            zorder=3,
        )
        for at in own:
            _draw(axes, _on_axis(tested.times[at], tested), backtests[at], BACKTEST_COLOR)
        if forecasts is not None:
            _draw(axes, _on_axis(latest.times[place], tested), forecasts[place], FORECAST_COLOR)
        if tested.input.time.style:
            formatter: Any = matplotlib.dates.ConciseDateFormatter
            axes.xaxis.set_major_formatter(formatter(axes.xaxis.get_major_locator()))
        name = " / ".join(panel.keys[series]) or model.encoding.target_names[0]
        loss = (
            "too short for a backtest" if np.isnan(losses[series]) else f"scaled pinball {losses[series]:.3f}"
        )
        figures.append(
            tag("figure", tag("figcaption", f"{name}: {loss}"), picture(figure, f"The forecast of {name}"))
        )
    yield tag("div", *figures, class_="row")


def _backtest(model: Model, validated: Model) -> tuple[Windows, NDArray[Any], NDArray[Any]]:
    """Its windows, their quantiles, and each series' mean loss. A blend's run has kept the outputs."""
    examples, network = own_split(validated, "valid").examples, validated.network
    panel = read_panel(validated.encoding, [model.config.data.train])
    tested = backtest(panel, forecasting_input(validated))
    outputs = read_checkpoint(model.first_pass).state.get(OUTPUTS) if model.first_pass else None
    if outputs is None:
        outputs = LoadedModel(validated, "cpu").run(examples, Predictor.HEAD_OUTPUT)
    losses = OutputScorer(network.supervised, network.target, examples).row_losses(outputs)[""]
    sums, counts = (np.bincount(tested.series, each, len(panel.keys)) for each in (losses, None))
    return tested, restored(outputs, tested, validated), sums / np.where(counts, counts, np.nan)


def _on_axis(times: NDArray[Any], windows: Windows) -> NDArray[Any]:
    return np.round(times * 86_400_000).astype("M8[ms]") if windows.input.time.style else times


def _draw(axes: Axes, times: NDArray[Any], quantiles: NDArray[Any], color: str) -> None:
    """One step makes no band, so it gets a bar."""
    for inner in (0, 2):
        low, high = quantiles[:, inner], quantiles[:, -1 - inner]
        axes.fill_between(times, low, high, color=color, alpha=0.22, linewidth=0 if len(times) > 1 else 5)
    axes.plot(times, quantiles[:, MEDIAN], "-" if len(times) > 1 else "o", color=color, linewidth=1.2)
