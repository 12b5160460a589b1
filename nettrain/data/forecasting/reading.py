"""Reads the training file of a forecaster, and any other file as that was read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.names import Names, columns_of, titled
from nettrain.data.columns.roles import training_roles
from nettrain.data.columns.schema import Schema
from nettrain.data.encoding import Encoding
from nettrain.data.features.features import Features
from nettrain.data.forecasting import fitting
from nettrain.data.forecasting.columns import Covariate, TimeColumn
from nettrain.data.forecasting.lines import Lines
from nettrain.data.forecasting.panel import Panel, clock_of
from nettrain.data.inputs.window import Window
from nettrain.data.readers import Data, open_reader, whole_rows
from nettrain.data.readers.rows import Indices, Reader, Request
from nettrain.data.settings import DataSettings
from nettrain.data.source import Reading, Source
from nettrain.data.targets.future import Future
from nettrain.data.training_file import no_label, training_request
from nettrain.errors import DataError
from nettrain.notes import note

LEAST_VALUES = 3


@dataclass(frozen=True)
class Continuation:
    """Rows that go on from a model's training file."""

    history: Source
    data: Data


def window_of(encoding: Encoding) -> Window:
    assert isinstance(encoding.input, Window)
    return encoding.input


def open_table(data: Data, request: Request) -> Reader:
    reader = open_reader(Source(data) if isinstance(data, Path) else data, replace(request, as_table=True))
    if reader.shape is not None:
        raise DataError(f"{reader.name} is no table. Forecasting takes a column of times and one of values.")
    return reader


def fit(settings: DataSettings, refit: bool) -> tuple[Encoding, Panel]:
    """Only the step comes from all the rows. With `refit`, the backtest's values count too."""
    own, reader = settings.forecast, open_table(settings.train, training_request(settings))
    roles = training_roles(reader, settings)
    if not own or roles.time is None:
        raise DataError(f"{reader.name}: `data.forecast` needs `data.time` to name the column of times.")
    if not roles.labels:
        raise no_label(reader)
    keys = columns_of(reader, "forecast.series", own.keys)
    known = columns_of(reader, "forecast.known", own.known_columns)
    _check_roles(reader, label=roles.labels, time=[roles.time], series=keys, known=known)
    others = [at for _, at in roles.inputs if at not in {roles.time, *keys, *known}]
    text = {roles.time, *keys, *roles.categorical}
    sheet = Sheet(reader, whole_rows(reader, {roles.time, *keys, *known, *others, *roles.labels}, text))
    time, labels = TimeColumn.of(sheet, roles, roles.time), {reader.title(at): at for at in roles.labels}
    lines = Lines.of(sheet, (time, roles.time), keys, labels)
    if (count := int((~np.isnan(lines.values)).sum())) < LEAST_VALUES:
        raise DataError(f"{reader.name} has {count} value(s) to learn from. Give at least {LEAST_VALUES}.")
    panel = Panel.of(
        clock_of(lines, own.given_step, time.style is not None, reader.name), own.horizon, [lines]
    )
    backtests = own.backtests or fitting.backtests_for(panel.lengths, own.horizon)
    ends = fitting.training_ends(panel.lengths, own.horizon, backtests)
    learnt, (file,) = panel.lengths if refit else ends, panel.files
    is_learnt = file.steps < learnt[file.series]
    if np.isnan(file.lines.values[is_learnt]).all():
        raise DataError(f"{reader.name} has no value before its backtest. Lower `data.forecast.backtests`.")
    rows = np.unique(file.lines.rows[is_learnt])
    fitted = {at: Covariate.fit(sheet, roles, at, rows, at in known) for at in (*known, *others)}
    covariates = {at: each for at, each in fitted.items() if each}
    seasons = fitting.seasons_for(panel, ends, own.season)
    if own.window and own.window <= seasons[0]:
        raise DataError(f"`data.forecast.window` must be longer than the season, of {seasons[0]:,} steps.")
    steps = own.window or fitting.window_for(ends, own.horizon, seasons)
    usual, names = fitting.usual_level_and_spread(panel, learnt), tuple(labels)
    window = Window(
        Features.none(),
        time,
        panel.clock,
        tuple(map(reader.title, keys)),
        tuple(covariates.values()),
        own.horizon,
        tuple(season for season in seasons if season < steps),
        panel.clock.cycles(float(np.ptp(file.lines.times[file.steps < ends[file.series]]))),
        steps,
        own.context or min(int(panel.lengths.max()) + own.horizon, fitting.LONGEST_CONTEXT),
        backtests,
        usual,
    )
    encoding = Encoding(
        window,
        Future((), names, (0.0,) * len(names), (usual[1],) * len(names), horizon=own.horizon),
        0,
        Schema.of(reader, roles, {roles.time, *keys, *covariates}),
        replace(Reading(**settings.overrides()), dates=None),
        decimals=(reader.separator, reader.decimal) if reader.separator and reader.decimal else None,
    )
    return encoding, panel.with_channels(
        [one for at, each in covariates.items() for one in each.read(sheet, at)]
    )


def read_panel(encoding: Encoding, past: Sequence[Data], future: Data | None = None) -> Panel:
    window, files = window_of(encoding), [_read_past(each, encoding) for each in past]
    ahead = None if future is None else _read_future(future, encoding, files[0])
    return Panel.of(window.clock, window.horizon, files, ahead)


def note_gaps(panel: Panel, file: str) -> None:
    places: Indices = panel.steps_before(panel.lengths)[1]
    if missing := int(np.isnan(panel.values[places]).sum()):
        note(
            f"{file}: {missing:,} of the series' {len(places):,} steps have no value, and count as missing. "
            "If they mean zero, give them rows that say so."
        )


def _check_roles(reader: Reader, **roles: Sequence[int]) -> None:
    found: dict[int, str] = {}
    for role, at in ((role, at) for role, columns in roles.items() for at in columns):
        key = f"`data.{role}`" if role in ("label", "time") else f"`data.forecast.{role}`"
        if found.setdefault(at, key) != key:
            raise DataError(
                f"{reader.name}: column {reader.title(at)!r} is under both {found[at]} and {key}. Take it "
                "out of one."
            )


def _open(
    data: Data, encoding: Encoding, needed: Sequence[str], optional: Sequence[str]
) -> tuple[Sheet, dict[str, int]]:
    """Reads a table, and returns it with the place of each wanted column that it has."""
    window = window_of(encoding)
    reading = replace(encoding.reading, **data.overrides()) if isinstance(data, Source) else encoding.reading
    marks = tuple(needed) if encoding.schema.named else ()
    reader = open_table(data, Request(reading, marks, decimals=encoding.decimals, **encoding.request))
    names = Names(titled(reader), reader.name)
    found = {name: at for name in (*needed, *optional) if (at := names.one(name)) is not None}
    if absent := [name for name in needed if name not in found]:
        raise DataError(f"{reader.name} lacks the column(s) {some_of(absent)}, which the forecast needs.")
    words = (window.time.name, *window.series, *(each.name for each in window.covariates if each.categories))
    text = {found[name] for name in words if name in found}
    return Sheet(reader, whole_rows(reader, set(found.values()), text)), found


def _read_past(data: Data, encoding: Encoding) -> Lines:
    window, labels = window_of(encoding), encoding.target_names
    sheet, found = _open(data, encoding, (*window.columns, *labels), ())
    keys = [found[name] for name in window.series]
    lines = Lines.of(
        sheet, (window.time, found[window.time.name]), keys, {name: found[name] for name in labels}
    )
    if not lines.keys:
        raise DataError(f"{sheet.reader.name} has no row with a time. Give at least one.")
    return replace(
        lines, channels=[one for each in window.covariates for one in each.read(sheet, found[each.name])]
    )


def _read_future(data: Data, encoding: Encoding, history: Lines) -> Lines:
    """A file that lacks some key columns, such as one calendar for all stores, holds for all their values."""
    window = window_of(encoding)
    sheet, found = _open(
        data, encoding, (window.time.name, *(each.name for each in window.known)), window.series
    )
    given = [at for at, name in enumerate(window.series) if name in found]
    lines = Lines.of(
        sheet, (window.time, found[window.time.name]), [found[window.series[at]] for at in given], {}
    )
    if len(given) < len(history.keys[0]):
        lines = lines.for_series(history.keys, given)
    channels = [one for each in window.known for one in each.read(sheet, found[each.name])]
    blank = np.full(sheet.rows.count, np.nan)
    return replace(lines, channels=channels + [blank] * (len(history.channels) - len(channels)))
