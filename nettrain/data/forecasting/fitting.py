"""What the training file settles: the seasons, the window's length, and how much the backtest holds out."""

import math

import numpy as np

from nettrain.data.forecasting.panel import Panel
from nettrain.data.readers.rows import Array, Indices

BACKTEST_WINDOWS, BACKTEST_SHARE, MOST_BACKTESTS = 256, 0.2, 32
LEAST_WINDOW, LONG_WINDOW, LONGEST_CONTEXT = 24, 512, 2048
LONGEST_SECOND_SEASON = 700
LEAST_CORRELATION, MOST_LAG, SAMPLED_SERIES = 0.3, 400, 200


def backtests_for(lengths: Indices, horizon: int) -> int:
    """Enough forecasts to choose by, where that leaves most of the rows to learn from."""
    affordable = int(BACKTEST_SHARE * np.median(lengths) / horizon)
    return max(min(math.ceil(BACKTEST_WINDOWS / len(lengths)), affordable, MOST_BACKTESTS), 1)


def training_ends(lengths: Indices, horizon: int, backtests: int) -> Indices:
    """Each series keeps at least half of its steps. If none has two horizons, each holds out a third."""
    held = np.minimum(lengths // 2 // horizon, backtests) * horizon
    return lengths - (held if held.any() else lengths // 3)


def seasons_for(panel: Panel, ends: Indices, given: int | None) -> tuple[int, ...]:
    """The season, and a multiple of it that the series are long enough to show."""
    usual, calendar = np.median(panel.lengths), panel.clock.seasons
    if given is None and panel.clock.unit == "numbers":
        given = _repeating_lag(panel, ends)
    season = given or next((each for each in calendar[:1] if each < usual), 1)
    longer = (each for each in calendar if season < each <= min(LONGEST_SECOND_SEASON, usual / 1.5))
    return season, *[each for each in longer if each % season == 0][:1]


def window_for(ends: Indices, horizon: int, seasons: tuple[int, ...]) -> int:
    """Several of each season and of the horizon, but no more than the series have."""
    wanted = min(max(4 * horizon, 8 * seasons[0], 3 * seasons[-1], LEAST_WINDOW), LONG_WINDOW)
    if seasons[-1] > LONG_WINDOW / 2:
        wanted = seasons[-1] + 4 * seasons[0] if seasons[1:] else wanted
    return max(min(max(wanted, horizon), int(ends.max())), 2 * seasons[0], seasons[-1] + 1)


def usual_level_and_spread(panel: Panel, ends: Indices) -> tuple[float, float]:
    """The medians, over the series, of their means and of their mean absolute deviations."""
    series, places = panel.steps_before(ends)
    seen = ~np.isnan(values := panel.values[places])
    series, values = np.unique(series[seen], return_inverse=True)[1], values[seen]
    means = np.bincount(series, values) / (counts := np.bincount(series))
    spreads = np.bincount(series, np.abs(values - means[series])) / counts
    level, spreads = float(np.median(means)), spreads[spreads > 1e-13 * np.abs(means)]
    return level, float(np.median(spreads)) if spreads.size else abs(level) or 1.0


def _repeating_lag(panel: Panel, ends: Indices) -> int:
    """Plain numbers have no calendar. The season is then the lag at which the changes repeat, if any."""
    some = np.unique(np.arange(SAMPLED_SERIES) * len(ends) // SAMPLED_SERIES)
    if (most := min(int(np.median(ends) / 2.5), MOST_LAG)) < 3:
        return 1
    pasts = (panel.values[panel.starts[at] :][: ends[at]][-20 * MOST_LAG :] for at in some)
    if not (found := [each for past in pasts if (each := _correlations(np.diff(past), most)) is not None]):
        return 1
    mean = np.mean(found, axis=0)
    lags = np.arange(2, most)
    dips = np.minimum.accumulate(mean)[lags - 1]
    is_peak = (mean[lags] > mean[lags - 1]) & (mean[lags] >= mean[lags + 1]) & (dips < mean[lags] / 2)
    least = max(
        LEAST_CORRELATION, 3.5 / math.sqrt(ends[some].sum()), 0.8 * mean[lags][is_peak].max(initial=0)
    )
    return int(next(iter(lags[is_peak & (mean[lags] >= least)]), 1))


def _correlations(changes: Array, most: int) -> Array | None:
    """Returns the autocorrelations at the lags from 0 to `most`."""
    if len(changes) <= most or np.isnan(changes).all():
        return None
    centered = np.nan_to_num(changes - np.nanmean(changes))
    sums = np.fft.irfft(np.abs(np.fft.rfft(centered, 2 * len(centered))) ** 2)[: most + 1]
    return np.asarray(sums / sums[0]) if sums[0] > 0 else None
