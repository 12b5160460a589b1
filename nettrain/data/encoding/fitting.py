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
from nettrain.data.encoding.features import Category, Features, Phase, Values
from nettrain.data.encoding.gathering import Picks, as_bytes, gather
from nettrain.data.encoding.ngrams import Text
from nettrain.data.encoding.piecewise import Ramps, fit_ramps
from nettrain.data.encoding.precision import needs_float64
from nettrain.data.encoding.scaling import (
    Numbers,
    Scaler,
    each_band,
    fit_band_scaler,
    fit_scaler,
    holds_bytes,
    holds_fractions,
    width_of,
)
from nettrain.data.encoding.sightings import Sightings
from nettrain.data.readers.rows import Array, Indices, Reader, Words
from nettrain.data.sequences.steps import SoundSteps
from nettrain.data.settings import MAX_FEATURES, DataSettings, Scale, variant_name
from nettrain.errors import DataError
from nettrain.notes import note
from nettrain.rows import SparseRows

ONE_HOT_LIMIT = 64  # A column with more categories gets an embedding.


def fit_features(
    sheet: Sheet, roles: Roles, settings: DataSettings, rows: Indices
) -> tuple[Features, Picks, Values]:
    """Kinds are judged from the whole file; statistics and categories come from the training `rows`."""
    reader = sheet.reader
    if settings.tokens:
        return Features.none(), Picks([], {}, []), Values([], [])
    picks = Picks(None, {}, []) if reader.shape is not None else _pick_by_kind(sheet, roles)
    first_index, width = _sparse_extent(sheet)
    values = gather(sheet, picks, width, first_index, Sightings())
    image = _image_shape(reader, picks, width_of(values.numbers), settings.shape)
    if image and isinstance(values.numbers, SparseRows):
        width = math.prod(image)
        values = gather(sheet, picks, width, first_index, Sightings())
    values = as_bytes(values) if image else values
    if isinstance(reader, SoundSteps):
        _fit_floors(reader, values.numbers, rows)
    deep = bool(image) and reader.deep and not (reader.ids == () and holds_bytes(values.numbers, rows))
    scaler, gaps = _scaler(reader, values.numbers, rows, settings.scale, image, deep)
    features = Features(
        names=None if picks.numbers is None else tuple(map(reader.title, picks.numbers)),
        scaler=scaler,
        image=image,
        first_index=first_index,
        flagged=() if image else tuple(np.flatnonzero(gaps).tolist()),
        dates={reader.title(at): style for at, style in picks.dates.items()},
        phases=_phases(picks, values.numbers, rows),
        ramps=_ramps(reader, values.numbers, rows, settings.bins, image),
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
    features = replace(features, float64=needs_float64(features, values, rows))
    _check_size(reader, roles, features)
    return features, picks, values


def _scaler(
    reader: Reader,
    numbers: Numbers,
    rows: Indices,
    scale: Scale | None,
    image: tuple[int, ...] | None,
    deep: bool,
) -> tuple[Scaler, Array]:
    """Also tells which columns have missing cells."""
    if isinstance(reader, SoundSteps) and not scale:
        return fit_band_scaler(numbers, rows), np.zeros(width_of(numbers), bool)
    if image and scale == "unit" and (deep or not reader.ids) and holds_fractions(numbers, rows):
        scale = "none"  # They run from 0 to 1 already.
    scale = scale or ("standard" if deep else _default_scale(numbers, rows, image))
    scaler, gaps = fit_scaler(numbers, rows, scale, image[2] if image else None)
    if deep and scale == "unit" and reader.ids:
        scaler = replace(scaler, factor=np.full_like(scaler.factor, 1 / 65535))
    return scaler, gaps


def _fit_floors(reader: SoundSteps, steps: Numbers, rows: Indices) -> None:
    """The model stores the reader's settings. The held-out steps, which are read already, are raised here."""
    assert isinstance(steps, np.ndarray)
    floors = np.concatenate(each_band(steps, rows, lambda _, band: band.min(axis=1))).astype(steps.dtype)
    reader.audio = replace(reader.audio, floors=tuple(floors.tolist()))
    np.maximum(steps, floors, out=steps)


def _pick_by_kind(sheet: Sheet, roles: Roles) -> Picks:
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


def _sparse_extent(sheet: Sheet) -> tuple[int, int]:
    """LIBSVM counts from 1 unless an index is 0."""
    matrix = sheet.rows.matrix
    if not isinstance(matrix, SparseRows):
        return 1, 0
    first_index = int(matrix.indices.min(initial=1))
    return first_index, matrix.width - first_index


def _image_shape(
    reader: Reader, picks: Picks, width: int, shape: tuple[int, ...] | None
) -> tuple[int, ...] | None:
    if shape is None:
        return reader.shape if reader.shape and len(reader.shape) == 3 else None
    if picks.text:
        raise DataError(
            f"{reader.name}: `data.shape` makes each row an image, but "
            f"{some_of(map(reader.title, sorted(picks.text)))} "
            "hold categories or dates. Put them under `data.id` or `data.ignore`."
        )
    # The last pixels of sparse images may be 0 throughout, and so never be listed.
    if width != math.prod(shape) and not (reader.shape == () and width < math.prod(shape)):
        raise DataError(
            f"{reader.name} has {width:,} values a row, but `data.shape: {list(shape)}` needs "
            f"{math.prod(shape):,}. "
            "Change the shape, or leave other columns out with `data.ignore`."
        )
    return shape


def _default_scale(numbers: Numbers, rows: Indices, image: tuple[int, ...] | None) -> Scale:
    if isinstance(numbers, SparseRows):
        return "none"
    return "unit" if image and holds_bytes(numbers, rows) else "standard"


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
    reader: Reader, features: Features, numbers: Numbers, rows: Indices, settings: DataSettings
) -> dict[str, Features]:
    if settings.variants and (features.image or not features.names or settings.sequence):
        raise DataError(
            f"{reader.name} is no table with columns of numbers, so `train.blend` cannot vary `data.scale` "
            "or `data.bins`. Compare them with `nettrain sweep`."
        )
    return {
        variant_name(scale, bins): features.variant(
            fit_scaler(numbers, rows, scale or _default_scale(numbers, rows, None), None)[0],
            _ramps(reader, numbers, rows, bins, None),
        )
        for scale, bins in settings.variants
    }


def _ramps(
    reader: Reader, numbers: Numbers, rows: Indices, bins: int | None, image: tuple[int, ...] | None
) -> tuple[Ramps, ...]:
    if bins and (image or isinstance(numbers, SparseRows)):
        kind = "images" if image else "sparse rows"
        raise DataError(f"{reader.name} holds {kind}, and `data.bins` is for tables. Remove it.")
    return fit_ramps(numbers, rows, bins) if bins else ()


def _periods(days: Array) -> tuple[float, ...]:
    """A time has no year or week, and a date no time of day."""
    return (YEAR, WEEK) * (len(np.unique(days // 1)) > 1) + (DAY,) * bool((days % 1).any())


def _category(reader: Reader, at: int, words: Words, rows: Indices) -> Category:
    values = category_values(reader.name, reader.title(at), words.tally(rows))
    flagged = "" in words.values and bool(words.counts(rows)[words.values.index("")])
    # The width grows slowly with the count: 8 for 65 categories, and at most 32.
    embedding = 0 if len(values) <= ONE_HOT_LIMIT else min(8 * round(len(values) ** 0.25 / 3), 32)
    return Category(reader.title(at), values, flagged, embedding)


def _nothing_to_learn_from(reader: Reader, roles: Roles) -> DataError:
    fault = f"{reader.name} has no column to learn from"
    if unused := [
        reader.title(at) for at in range(len(reader.names) - reader.padding) if at not in roles.labels
    ]:
        return DataError(
            f"{fault}: besides the label there is only {some_of(unused)}, left out as empty, as an id or "
            "as mostly unique text. List free text under `data.text`. For images, "
            "name their column as `data.files`, or give a folder with a subfolder for each class."
        )
    if len(roles.labels) > 1:
        return DataError(f"{fault}: every column is a label. Take those to learn from out of `data.label`.")
    hint = f" It was split at {reader.separator!r}; if that is wrong, set `data.separator`."
    return DataError(f"{fault}, besides its label.{hint if reader.separator else ''}")


def _check_size(reader: Reader, roles: Roles, features: Features) -> None:
    size = math.prod(features.shape)
    if not size and not features.embeddings:
        raise _nothing_to_learn_from(reader, roles)
    if size > MAX_FEATURES:
        raise DataError(f"{reader.name} makes {size:,} input features; the limit is {MAX_FEATURES:,}.")
