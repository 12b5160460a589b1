"""The loader for series to forecast: windows to train on, the backtest, and a file that comes after."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nettrain.data.applying import ReadOptions
from nettrain.data.dataset import Dataset, Split
from nettrain.data.encoding import Encoding
from nettrain.data.forecasting.fitting import training_ends
from nettrain.data.forecasting.lines import spread
from nettrain.data.forecasting.panel import Panel
from nettrain.data.forecasting.reading import Continuation, fit, note_gaps, read_panel, window_of
from nettrain.data.forecasting.windows import Windows
from nettrain.data.inputs.main import Chunk
from nettrain.data.inputs.window import NO_ROWS, Window
from nettrain.data.loaders.base import LoadOptions
from nettrain.data.provenance import Provenance
from nettrain.data.readers import Data
from nettrain.data.readers.rows import Indices
from nettrain.data.settings import DataSettings, SplitName
from nettrain.data.source import Source
from nettrain.errors import DataError, InputError
from nettrain.notes import without_notes

LEAST_PAST = 4  # steps before a training origin, where the series has twice as many
RECENT_HORIZONS = 10  # Where there are too many origins, they are drawn from at least so many of the latest.


def load(settings: DataSettings, options: LoadOptions) -> Dataset:
    earlier, refit = options.earlier, options.refit
    if options.goal != "future" or not settings.forecast:
        raise DataError("`data.forecast` and the head forecast go together. Give both, or neither.")
    if earlier is None:
        encoding, panel = fit(settings, refit)
    else:
        encoding = _kept(earlier, settings)
        panel = read_panel(encoding, [settings.train])
    note_gaps(panel, str(settings.train.path))
    window = window_of(encoding)
    ends = panel.lengths if refit else training_ends(panel.lengths, window.horizon, window.backtests)
    trained = _labelled(_training_windows(panel, window, ends, settings.forecast.samples), ends)
    tested = None if refit else backtest(panel, window)
    if not len(trained.series) or (tested and not len(tested.series)):
        raise DataError(
            f"{settings.train.path}: no series has enough values to learn from and to be backtested on. Give "
            "longer series or, if the rows are one series, take `data.forecast.series` out."
        )
    encoding = replace(encoding, rows=len(trained.series))
    train = _split(trained, encoding, ends)
    train = replace(train, examples=replace(train.examples, residency=settings.residency), is_refit=refit)
    test = load_split(settings, encoding, "test") if settings.test else None
    return Dataset(encoding, train, _split(tested, encoding) if tested else None, test)


def load_split(settings: DataSettings, encoding: Encoding, name: SplitName) -> Split:
    """The backtest or the test file."""
    if name == "test":
        return _split(continuing(Continuation(settings.train, settings.test), encoding), encoding)
    return _split(backtest(read_panel(encoding, [settings.train]), window_of(encoding)), encoding)


def read_split(data: Data, encoding: Encoding, options: ReadOptions) -> Split:
    assert isinstance(data, Continuation)
    return _split(continuing(data, encoding), encoding)


def stream(data: Data, encoding: Encoding) -> Iterator[Chunk]:
    raise InputError(NO_ROWS)


def backtest(panel: Panel, window: Window) -> Windows:
    return _horizons_from(panel, window, training_ends(panel.lengths, window.horizon, window.backtests))


def continuing(data: Continuation, encoding: Encoding) -> Windows:
    """Each horizon after the training file's end. A new series' first horizon is only its past."""
    with without_notes():
        before = read_panel(encoding, [data.history])
    panel, window = read_panel(encoding, [data.history, data.data]), window_of(encoding)
    numbers, firsts = {key: at for at, key in enumerate(panel.keys)}, np.full(len(panel.keys), window.horizon)
    old = np.array([numbers[key] for key in before.keys])
    firsts[old] = before.lengths + _steps_between(panel, old, before)
    windows = _horizons_from(panel, window, firsts)
    if not len(windows.series):
        name = data.data.path if isinstance(data.data, Source) else "The data"
        raise DataError(
            f"{name} has no value that comes after those of {data.history.path}, so there is nothing to "
            "score. Give rows that continue its series, or none for the backtest."
        )
    return windows


def _steps_between(panel: Panel, series: Indices, other: Panel) -> Indices:
    """Counts the steps from the start of each of the `series` to its start in the `other` panel."""
    ours, theirs = panel.times(series, 0 * series), other.times(np.arange(len(series)), 0 * series)
    return np.round(panel.clock.ordinals(theirs) - panel.clock.ordinals(ours)).astype(np.intp)


def _kept(earlier: Encoding, settings: DataSettings) -> Encoding:
    own, window = settings.forecast, earlier.input
    if not (own and isinstance(window, Window) and window.horizon == own.horizon):
        raise DataError(
            "The model that this run starts from does not forecast the same horizon. Remove `train.init`."
        )
    window = replace(window, backtests=own.backtests or window.backtests)
    return replace(earlier, input=window, target=replace(earlier.target, widening=1.0))  # type: ignore[call-arg]


def _horizons_from(panel: Panel, window: Window, firsts: Indices) -> Windows:
    series, turns = spread(np.maximum(-((firsts - panel.lengths) // window.horizon), 0))
    return _labelled(Windows(panel, window, series, firsts[series] + turns * window.horizon), panel.lengths)


def _training_windows(panel: Panel, window: Window, ends: Indices, most: int) -> Windows:
    """Every origin or, of too many, a draw that favours each series' latest."""
    least = np.maximum(np.minimum(max(LEAST_PAST, window.seasons[0] + 1), ends // 2), 1)
    counts = np.clip(ends - least, 0, max(RECENT_HORIZONS * window.horizon, 2 * most // len(ends)))
    total, starts = int(counts.sum()), np.cumsum(counts) - counts
    drawn = (
        np.sort(np.random.default_rng(0).choice(total, most, replace=False))
        if total > most
        else np.arange(total)
    )
    series = np.searchsorted(starts, drawn, "right") - 1
    return Windows(panel, window, series, ends[series] - 1 - (drawn - starts[series]))


def _labelled(windows: Windows, ends: Indices) -> Windows:
    return windows.take(np.flatnonzero(~np.isnan(windows.actual(ends)).all(axis=1)))


def _split(windows: Windows, encoding: Encoding, ends: Indices | None = None) -> Split:
    """Makes a split of the windows, which is held out unless it has the `ends` of the training rows."""
    examples = windows.inputs() | windows.labels(ends)
    examples |= windows.baseline() if ends is None else examples
    provenance = Provenance(windows.origins, None, None)
    return Split(examples, encoding, 0, provenance, is_held_out=ends is None)
