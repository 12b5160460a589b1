"""Times as people have them: the step, the season, and the times that follow."""

import numpy as np
import pandas as pd
import pytest

from nettrain.data.forecasting.output import time_column
from nettrain.errors import DataError
from nettrain.tasks.forecast import latest_windows
from tests.forecasting.series import fitted, one_series


def dates(start, count, step, format="%Y-%m-%d", **options):
    return list(pd.date_range(start, periods=count, freq=step, **options).strftime(format))


MOMENT = "%Y-%m-%d %H:%M"
CALENDARS = {  # times, the step, the season, and the next two times
    "hours": (
        dates("2024-01-01", 60, "h", MOMENT),
        "1 hour",
        24,
        "2024-01-03 12:00:00",
        "2024-01-03 13:00:00",
    ),
    "quarter hours": (
        dates("2024-01-01", 200, "15min", MOMENT),
        "15 minutes",
        96,
        "2024-01-03 02:00:00",
        "2024-01-03 02:15:00",
    ),
    "days": (dates("2024-02-01", 28, "D", "%d/%m/%Y"), "1 day", 7, "2024-02-29", "2024-03-01"),
    "business days": (dates("2024-01-01", 19, "B"), "1 business day", 5, "2024-01-26", "2024-01-29"),
    "weeks": (dates("2022-01-02", 60, "W"), "1 week", 52, "2023-02-26", "2023-03-05"),
    "four weeks": (dates("2022-01-02", 30, "28D"), "4 weeks", 13, "2024-04-21", "2024-05-19"),
    "month ends": (dates("2022-01-31", 25, "ME"), "1 month", 12, "2024-02-29", "2024-03-31"),
    "30ths": (
        ["2022-11-30", "2022-12-30", "2023-01-30", "2023-02-28"],
        "1 month",
        1,
        "2023-03-30",
        "2023-04-30",
    ),
    "months": (dates("2022-01-01", 23, "MS", "%Y-%m"), "1 month", 12, "2023-12-01", "2024-01-01"),
    "packed months": (dates("2022-01-01", 23, "MS", "%Y%m"), "1 month", 12, "202312", "202401"),
    "packed days": (dates("2024-01-01", 30, "D", "%Y%m%d"), "1 day", 7, "20240131", "20240201"),
    "quarters": (dates("2020-03-31", 12, "QE"), "1 quarter", 4, "2023-03-31", "2023-06-30"),
    "years": (dates("2010-01-01", 9, "YS"), "1 year", 1, "2019-01-01", "2020-01-01"),
    "numbers": (range(1990, 2010, 2), "2", 1, "2010", "2012"),
    "a season in numbers": (range(60), "1", 5, "60", "61"),
    "hours over a clock change": (
        dates("2024-10-25", 72, "h", f"{MOMENT}%z", tz="Europe/Paris"),
        "1 hour",
        24,
        "2024-10-27 23:00:00+0100",
        "2024-10-28 00:00:00+0100",
    ),
    "days over a clock change": (
        dates("2024-03-20", 20, "D", f"{MOMENT}%z", tz="Europe/Paris"),
        "1 day",
        7,
        "2024-04-09",
        "2024-04-10",
    ),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_the_step_is_found_in_any_order(name, tmp_path):
    times, step, season, *following = CALENDARS[name]
    table = one_series(list(times))
    window, panel = fitted(table.sample(frac=1, random_state=0), tmp_path)
    assert (str(window.clock), window.seasons[0]) == (step, season)
    assert np.array_equal(panel.values[: len(table)], table.y)
    written = time_column(latest_windows(panel, window).times[0], window)
    assert written.cast("string").to_pylist()[:2] == following


def test_a_missing_step_is_a_missing_value(tmp_path):
    table = one_series(dates("2024-01-01", 20, "D"), np.arange(20.0))
    _, panel = fitted(table.drop([4, 5, 11]), tmp_path)
    assert np.array_equal(panel.values[:20], table.y.mask(table.index.isin([4, 5, 11])), equal_nan=True)


def test_the_hour_that_wall_clocks_repeat_is_averaged(tmp_path):
    table = one_series(dates("2024-10-26", 60, "h", MOMENT, tz="Europe/Paris"), np.arange(60.0))
    _, panel = fitted(table, tmp_path)
    assert list(panel.lengths) == [59] and list(panel.values[25:28]) == [25, 26.5, 28]


def test_a_given_step_takes_each_time_to_the_nearest(tmp_path):
    late = pd.to_timedelta(np.random.default_rng(0).integers(0, 200, 40), "s")
    table = one_series(pd.date_range("2024-01-01", periods=40, freq="10min") + late)
    assert list(fitted(table, tmp_path, step="10 minutes")[1].lengths) == [40]


DAYS = dates("2024-01-01", 30, "D")
UNEVEN = np.datetime64("2024-01-01") + np.sort(np.random.default_rng(0).choice(10**6, 40, False)).astype(
    "m8[s]"
)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([*DAYS, DAYS[3]], r"series.csv:32: the series has this time already, at .*series.csv:5"),
        ([*DAYS, "2024-02-02 11:00"], r"series.csv:32: its time lies between two of its series' steps"),
        ([*DAYS, "9024-01-31"], r"series.csv:32: its time lies so far from the others"),
        ([*DAYS, ""], r"series.csv:32: the row has a value, but no 'time'"),
        (UNEVEN, "the step cannot be told from the times"),
        (list("abcdef"), "holds neither dates nor numbers"),
        (DAYS[:2], "has 2 value"),
    ],
)
def test_bad_times_are_named(times, message, tmp_path):
    with pytest.raises(DataError, match=message):
        fitted(one_series(times), tmp_path)
