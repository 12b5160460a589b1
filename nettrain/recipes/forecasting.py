"""The recipe for series to forecast: small networks, the seasonal naive forecast and Chronos-2, blended."""

import importlib.util
import math
from dataclasses import replace
from typing import Any

import numpy as np

from nettrain.data import load
from nettrain.data.columns.matching import some_of
from nettrain.data.forecasting.panel import Panel
from nettrain.data.forecasting.reading import fit, window_of
from nettrain.data.inputs.window import Window
from nettrain.data.settings import DataSettings
from nettrain.errors import InputError
from nettrain.extras import install_command
from nettrain.network.pretrained.chronos import CHRONOS_2, Chronos
from nettrain.notes import note
from nettrain.recipes.recipe import EPOCH_FACTORS, Effort, Explained, Recipe, adamw
from nettrain.recipes.survey.series_keys import with_time_and_keys
from nettrain.storage import hub

MOST_OTHERS = 6  # columns that count for the past only
BATCH_SIZE, MEMBERS, MOST_EPOCHS = 64, 3, 40
STEPS = 4_000_000  # future steps that a member learns from, in all its epochs
STEP_OVERHEAD = 12  # A window costs about as much as so many more of them.
PATCHES = {False: 120_000, True: 20_000_000}  # for Chronos-2's backtest, without and with a GPU
LEAST_CONTEXT = 64


def recipe(settings: DataSettings, effort: Effort, has_gpu: bool, time_limit: float | None) -> Recipe:
    """Its `data` has all that was found in the file."""
    settings = with_time_and_keys(settings)
    settings = _without_idle_columns(settings)
    dataset = load(settings, "future")
    window, own = window_of(dataset.encoding), settings.forecast
    assert own and dataset.valid
    keys = f" The series are told apart by {some_of(window.series)}." if window.series else ""
    note(f"Column {window.time.name!r} is the {window.meanings()[window.time.name]}.{keys}")
    if others := [each.name for each in window.covariates if not each.known]:
        note(
            f"Only the past of {some_of(others)} counts. List those whose future you will know as "
            "data.forecast.known=[…]."
        )
    own = replace(own, season=window.seasons[0], backtests=window.backtests)
    members: list[Any] = [{}, {"network": ["seasonal_naive", "forecast"]}]
    patches = PATCHES[has_gpu] * min(EPOCH_FACTORS[effort], (time_limit or math.inf) / 600)
    if context := _context(window, dataset.valid.rows, patches, effort):
        own = replace(own, context=own.context or context)
        members.append({"network": [{"pretrained": CHRONOS_2, "frozen": True}, "forecast"]})
    windows = STEPS * EPOCH_FACTORS[effort] / (window.horizon + STEP_OVERHEAD)
    epochs = min(max(round(windows / dataset.train.rows), 1), MOST_EPOCHS)
    train = adamw(epochs, BATCH_SIZE, 0.004, 0.1) | {
        "warmup": epochs / 20,
        "clip_norm": 1,
        "ensemble": 1 if effort == "quick" else MEMBERS,
        "blend": Explained(
            "The backtest chooses a mix of the network above and these.", {"settings": members}
        ),
        "refit": Explained("Afterwards the networks learn the backtest's rows too.", True),
    }
    recent = min(max(2 * window.horizon, 4 * window.seasons[0], 12), 192)
    layers = [
        Explained("The latest steps of each window give a context.", {"recent": recent}),
        *({"dense": 128}, "silu"),
        Explained(
            "For each future step, weighs earlier seasons, levels, trends and known columns.", {"lag_mix": 64}
        ),
        Explained("The head: the quantiles 0.1 to 0.9 of each future step.", "forecast"),
    ]
    found = {key: getattr(settings, key) for key in ("time", "label", "ignore")}
    return Recipe(layers, train, found | {"forecast": own})


def _without_idle_columns(settings: DataSettings) -> DataSettings:
    """Ignores the past-only columns, but for a few whose changes go most with the label's."""
    encoding, panel = fit(settings, refit=False)
    channels, ties = iter(panel.channels), dict[str, float]()
    for each in window_of(encoding).covariates:
        tie = max(_tie(panel, next(channels)) for _ in each.names)
        ties |= {} if each.known else {each.name: tie}
    kept = sorted((name for name in ties if ties[name] >= 0), key=lambda name: -ties[name])[:MOST_OTHERS]
    if idle := [name for name in ties if name not in kept]:
        note(f"{some_of(idle)}: left out, for never changing within a series or for saying less than others.")
    return replace(settings, ignore=(*settings.ignore, *idle))


def _tie(panel: Panel, channel: Any) -> float:
    """How far its changes go with the label's, in the first half of each series. -1 if it has none."""
    places = panel.steps_before(np.maximum(panel.lengths // 2 - 1, 0))[1]
    ours, theirs = (
        np.nan_to_num(each[places + 1] - each[places]) for each in (channel.astype(float), panel.values)
    )
    if not ours.any():
        return -1
    return float(abs(ours @ theirs) / (np.linalg.norm(ours) * np.linalg.norm(theirs) or 1))


def _context(window: Window, forecasts: int, patches: float, effort: Effort) -> int | None:
    """The steps that Chronos-2 has time for. None, with a note, without the extra, the hub or the time."""
    lack, size, spec = (
        f"The pretrained {CHRONOS_2} would probably improve the blend",
        Chronos.patch,
        window.spec.window,
    )
    assert spec
    steps = size * (int(patches / (forecasts * spec.columns)) - 1 - math.ceil(window.horizon / size))
    if effort == "quick":
        note(f"{lack}, and --effort normal takes it.")
    elif not importlib.util.find_spec("huggingface_hub"):
        note(f"{lack}. For that, run this and then init again:\n    {install_command('huggingface_hub')}")
    elif steps < min(window.context, max(LEAST_CONTEXT, 2 * window.seasons[0])):
        note(f"{lack}, but {forecasts:,} backtests are too many for it. A GPU or --effort best affords more.")
    else:
        try:
            hub.read_architecture(CHRONOS_2)  # type: ignore[arg-type]
        except InputError as error:
            note(f"{lack}, but it could not be had: {error}")
            return None
        note(f"The blend includes {CHRONOS_2}, under the Apache 2.0 licence, which the first run downloads.")
        return min(steps, window.context)
    return None
