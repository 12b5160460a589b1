"""The keys and times of a forecast, as the columns of a table."""

import numpy as np
import pyarrow as pa

from nettrain.data.columns.matching import some_of
from nettrain.data.forecasting.clock import SECONDS
from nettrain.data.forecasting.panel import series_name
from nettrain.data.forecasting.windows import Windows
from nettrain.data.inputs.window import Window
from nettrain.data.readers.rows import Array
from nettrain.errors import DataError


def step_columns(windows: Windows) -> dict[str, pa.Array]:
    """A row for each window's each future step. With several labels, `series` names each one's column."""
    input, keys = windows.input, windows.panel.keys
    names, extra = list(input.series), "series"
    while extra in input.columns:
        extra = f"label_{extra}"
    rows = np.repeat(np.arange(len(windows.series)), input.horizon)
    cells = zip(*(keys[at] for at in windows.series), strict=True)
    columns = {
        name: pa.array(own, pa.string()).take(rows) for name, own in zip([*names, extra], cells, strict=False)
    }
    return columns | {input.time.name: time_column(windows.times.ravel(), input)}


def time_column(times: Array, input: Window) -> pa.Array:
    """Dates, moments or numbers. Dates that the file gives as numbers, such as 202403, stay so."""
    clock, style, zone = input.clock, input.time.style, input.time.zone
    if style is None:
        times = np.round(times, 9)
        return pa.array(times.astype(np.int64) if (times % 1 == 0).all() else times)
    moments = np.round(times * SECONDS * 1000).astype(np.int64).astype("M8[ms]")
    if style.format in ("%Y%m", "%Y%m%d"):
        text = np.datetime_as_string(moments, "M" if style.format == "%Y%m" else "D")
        return pa.array(np.char.replace(text, "-", "").astype(np.int64))
    for unit in ("s",) if clock.unit == "seconds" and clock.size % SECONDS else ("s", "D"):
        moments = coarse if (moments == (coarse := moments.astype(f"M8[{unit}]"))).all() else moments
    column = pa.array(moments)
    if zone is None or not pa.types.is_timestamp(column.type):
        return column
    minutes = round(zone * 1440)
    name = "{}{:02}:{:02}".format("+-"[minutes < 0], *divmod(abs(minutes), 60))
    return pa.array(moments - np.timedelta64(minutes, "m"), pa.timestamp(column.type.unit, name))


def check_known(windows: Windows) -> None:
    """Every known column must have a value for each window's every future step."""
    input, places = windows.input, windows.origins[:, None] + np.arange(windows.input.horizon)
    names = [each.name for each in input.known for _ in each.names]
    for name, channel in zip(names, windows.panel.channels, strict=False):
        if (faults := np.isnan(channel[places])).any():
            window, step = np.argwhere(faults)[0]
            series = series_name(windows.panel.keys[windows.series[window]])
            file = windows.panel.files[-1].lines.reader.name
            needed = (*input.series, input.time.name, *(each.name for each in input.known))
            raise DataError(
                f"{file}: the known column {name!r} has no value for {series} at "
                f"{time_column(windows.times[window], input)[step]} ({faults.sum():,} such steps). Give "
                f"--future a row for each of the {input.horizon:,} steps, with {some_of(needed, 20)}."
            )
