"""Works out the features from the training file."""

import math
from dataclasses import replace

import numpy as np

from nettrain.data.columns.dates import DAY, WEEK, YEAR, DateStyle
from nettrain.data.columns.inference import column_kind
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.names import Names
from nettrain.data.columns.roles import Roles
from nettrain.data.columns.spellings import category_values
from nettrain.data.features.features import Category, Features, Phase, Values
from nettrain.data.features.gathering import Picks
from nettrain.data.features.ngrams import Text
from nettrain.data.features.piecewise import Ramps, fit_ramps
from nettrain.data.features.precision import needs_float64
from nettrain.data.features.scaling import (
    Numbers,
    Scaler,
    fit_scaler,
)
from nettrain.data.inputs.settings import MAX_FEATURES, InputSettings, Scale, variant_name
from nettrain.data.readers.rows import Array, Indices, Reader, Words
from nettrain.errors import DataError
from nettrain.notes import note
from nettrain.rows import SparseRows

ONE_HOT_LIMIT = 64  # A column with more categories gets an embedding.


def fit_features(
    reader: Reader,
    picks: Picks,
    values: Values,
    rows: Indices,
    settings: InputSettings,
    scaler: Scaler,
    gaps: Array,
    image: tuple[int, ...] | None = None,
    deep: bool = False,
) -> Features:
    """Fits features to the training `rows`. `gaps` says which numbers get an indicator of missing cells."""
    features = Features(
        names=None if picks.numbers is None else tuple(map(reader.title, picks.numbers)),
        scaler=scaler,
        image=image,
        first_index=picks.first_index,
        flagged=tuple(np.flatnonzero(gaps).tolist()),
        dates={reader.title(at): style for at, style in picks.dates.items()},
        phases=_phases(picks, values.numbers, rows),
        ramps=_ramps(reader, values.numbers, rows, settings.bins),
        categories=tuple(
            _category(reader, at, words, rows)
            for at, words in zip(picks.categories, values.categories, strict=True)
        ),
        texts=tuple(
            Text.fit(reader.title(at), cells, rows)
            for at, cells in zip(picks.texts, values.texts, strict=True)
        ),
        durations=tuple(map(reader.title, sorted(picks.durations))),
        units={reader.title(at): unit for at, unit in picks.units.items()},
        deep=deep,
        z_normalized=settings.z_normalize,
    )
    features = replace(features, variants=_variants(reader, features, values.numbers, rows, settings))
    if (size := math.prod(features.shape)) > MAX_FEATURES:
        raise DataError(f"{reader.name} makes {size:,} input features; the limit is {MAX_FEATURES:,}.")
    return replace(features, float64=needs_float64(features, values, rows))


def pick_by_kind(sheet: Sheet, roles: Roles) -> Picks:
    """What each column holds is judged from the whole file."""
    reader = sheet.reader
    kinds = {at: column_kind(sheet, roles, at) for _, at in roles.inputs if at not in roles.texts}
    names = Names([(name, at) for name, at in roles.inputs if kinds.get(at) != "empty"], reader.name)
    for name in names.exact:
        names.one(name)
    last = len(reader.names) - reader.padding
    if empty := [reader.title(at) for at, kind in kinds.items() if kind == "empty" and at < last]:
        note(f"{reader.name}: {len(empty):,} column(s) have no values, and are left out: {some_of(empty)}.")
    dates = {at: kind for at, kind in kinds.items() if isinstance(kind, DateStyle)}
    numbers = [at for at, kind in kinds.items() if kind not in ("category", "empty")]
    durations = frozenset(at for at, kind in kinds.items() if kind == "duration")
    categories = [at for at, kind in kinds.items() if kind == "category"]
    units = {at: sheet.unit(at) for at, kind in kinds.items() if kind == "amount"}
    return Picks(numbers, dates, categories, durations, texts=roles.texts, units=units)


def default_scale(numbers: Numbers) -> Scale:
    """Centring would fill in a sparse matrix."""
    return "none" if isinstance(numbers, SparseRows) else "standard"


def _phases(picks: Picks, numbers: Numbers, rows: Indices) -> tuple[Phase, ...]:
    phases = []
    for number, at in enumerate(picks.numbers or ()):
        if at in picks.dates:
            assert isinstance(numbers, list)
            days = numbers[number][rows]
            days = days[~np.isnan(days)]
            for period in _periods(days):
                waves = Phase(number, "sin", period), Phase(number, "cos", period)
                phases += [replace(wave, fill=float(wave.of(days).mean())) for wave in waves]
    return tuple(phases)


def _variants(
    reader: Reader, features: Features, numbers: Numbers, rows: Indices, settings: InputSettings
) -> dict[str, Features]:
    if settings.variants and not features.names:
        raise DataError(
            f"{reader.name} is no table with columns of numbers, so `train.blend` cannot vary `data.scale` "
            "or `data.bins`. Compare them with `nettrain sweep`."
        )
    return {
        variant_name(scale, bins): features.variant(
            fit_scaler(numbers, rows, scale or default_scale(numbers), None)[0],
            _ramps(reader, numbers, rows, bins),
        )
        for scale, bins in settings.variants
    }


def _ramps(reader: Reader, numbers: Numbers, rows: Indices, bins: int | None) -> tuple[Ramps, ...]:
    if bins and isinstance(numbers, SparseRows):
        raise DataError(f"{reader.name} holds sparse rows, and `data.bins` is for tables. Remove it.")
    return fit_ramps(numbers, rows, bins) if bins else ()


def _periods(days: Array) -> tuple[float, ...]:
    """A time has no year or week, and a date no time of day."""
    return ((YEAR, WEEK) if len(np.unique(days // 1)) > 1 else ()) + ((DAY,) if (days % 1).any() else ())


def _category(reader: Reader, at: int, words: Words, rows: Indices) -> Category:
    values = category_values(reader.name, reader.title(at), words.tally(rows))
    flagged = "" in words.values and bool(words.counts(rows)[words.values.index("")])
    # The width grows slowly with the count: 8 for 65 categories, and at most 32.
    embedding = 0 if len(values) <= ONE_HOT_LIMIT else min(8 * round(len(values) ** 0.25 / 3), 32)
    return Category(reader.title(at), values, flagged, embedding)
