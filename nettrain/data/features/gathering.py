"""Takes from a file the values that a record's features are made of."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from nettrain.data.columns.dates import DateStyle
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.names import Names
from nettrain.data.columns.roles import Roles
from nettrain.data.features.features import Features, Values
from nettrain.data.features.scaling import Numbers
from nettrain.data.features.sightings import Sightings
from nettrain.data.readers.rows import Array, Reader, SparseColumn, fold
from nettrain.errors import DataError, suggestion
from nettrain.rows import SparseRows


@dataclass(frozen=True)
class Picks:
    """The positions, in one file, of the columns that the features read."""

    numbers: list[int] | None  # None for the file's matrix
    dates: dict[int, DateStyle]
    categories: list[int]
    durations: frozenset[int] = frozenset()
    flags: frozenset[int] = frozenset()  # numbers that may have been 0 or 1 throughout the training rows
    known: dict[int, tuple[str, ...]] = field(default_factory=dict)  # the model's values of each category
    texts: tuple[int, ...] = ()  # columns of free text
    units: dict[int, str] = field(default_factory=dict)
    first_index: int = 1  # what LIBSVM calls the first column

    @property
    def text(self) -> set[int]:
        return {*self.dates, *self.categories, *self.texts}

    @property
    def columns(self) -> set[int]:
        return {*(self.numbers or ()), *self.categories, *self.texts}


def pick(reader: Reader, roles: Roles, features: Features) -> Picks:
    if reader.shape is not None:
        _check_matrix(reader, features)
        return Picks(None, {}, [], first_index=features.first_index)
    if features.columns is None:
        if len(roles.inputs) != features.number_count:
            raise _misfit(reader, f"{len(roles.inputs):,} input columns", features)
        return Picks([at for _, at in roles.inputs], {}, [])
    texts = {fold(each.column) for each in features.texts}  # These alone can be ids or named inputs too.
    others = roles.ids | {reader.title(at): at for at in roles.named.values()}
    taken_twice = (each for each in others.items() if fold(each[0]) in texts and each not in roles.inputs)
    names = Names([*roles.inputs, *taken_twice], reader.name)
    found = {name: at for name in features.columns if (at := names.one(name)) is not None}
    # Of the model's `x` and `X`, a file's one `x` is only the first.
    spelt = {at for name, at in found.items() if name in names.exact}
    found = {name: at for name, at in found.items() if name in names.exact or at not in spelt}
    if absent := [name for name in features.columns if name not in found]:
        held = {fold(reader.title(at)) for at in range(len(reader.names))}
        if taken := [name for name in absent if fold(name) in held and not names.every(name)]:
            raise DataError(
                f"{reader.name}: the model learnt from {some_of(taken)}, which cannot now be the label, "
                "an id or ignored. Leave it as an input, or train without `train.init`."
            )
        used = set(found.values())
        spare = [name for name, at in roles.inputs if at not in used]
        raise DataError(
            f"{reader.name} lacks {len(absent):,} column(s) that the model learnt from: {some_of(absent)}. "
            "Add them; their cells may be empty."
            + (f" Or rename one of the others. {suggestion(absent[0], spare)}" if spare else "")
        )
    dates = {found[name]: style for name, style in features.dates.items()}
    dates |= {
        at: DateStyle(format, None, dates[at].first_year) for at, format in roles.dates.items() if at in dates
    }
    return Picks(
        [found[name] for name in features.number_columns],
        dates,
        [found[each.column] for each in features.categories],
        frozenset(found[name] for name in features.durations),
        frozenset(found[features.number_columns[at]] for at in _possible_flags(features)),
        {found[each.column]: each.values for each in features.categories},
        tuple(found[each.column] for each in features.texts),
        {found[name]: unit for name, unit in features.units.items()},
    )


def _possible_flags(features: Features) -> Array:
    """The record has no column's range, but a mean between 0 and 1 rules out ages and prices."""
    means = features.scaler.fill
    return np.flatnonzero((means >= 0) & (means <= 1))


def _check_matrix(reader: Reader, features: Features) -> None:
    shape = reader.shape or ()
    if features.categories or features.dates or features.texts:
        raise DataError(
            f"{reader.name} holds only numbers, but the model learnt from a table with categories or dates. "
            f"Give a table with the columns {some_of(features.columns or ())}."
        )
    other_image = len(shape) == 3 and features.image and shape != features.image
    if shape and (other_image or math.prod(shape) != features.number_count):
        raise _misfit(reader, f"{reader.rows_title} of {' × '.join(map(str, shape))} values", features)


def _misfit(reader: Reader, found: str, features: Features) -> DataError:
    wanted = " × ".join(map(str, features.image or (features.number_count,)))
    return DataError(
        f"{reader.name} has {found}, but the model takes {wanted}. Give data like its training data."
    )


def gather_anew(sheet: Sheet, picks: Picks) -> tuple[Picks, Values]:
    """Gathers the values of a training file. LIBSVM counts from 1 unless an index is 0."""
    width = 0
    if isinstance(matrix := sheet.rows.matrix, SparseRows):
        picks = replace(picks, first_index=int(matrix.indices.min(initial=1)))
        width = matrix.width - picks.first_index
    return picks, gather(sheet, picks, width, Sightings())


def gather(sheet: Sheet, picks: Picks, width: int, sightings: Sightings) -> Values:
    """`width` is the training data's, by which a LIBSVM file is read."""
    categories = [sheet.kept(at, sheet.categories(at, picks.known.get(at, ()))) for at in picks.categories]
    if picks.numbers is None:
        matrix = sheet.matrix()
        if isinstance(matrix, SparseRows):
            matrix = _rebased(matrix, width, picks.first_index, sightings)
        return Values(matrix, [])
    numbers = _joined([sheet.kept(at, _numbers(sheet, picks, at)) for at in picks.numbers])
    return Values(numbers, categories, [sheet.kept(at, sheet.categories(at)) for at in picks.texts])


def _numbers(sheet: Sheet, picks: Picks, at: int) -> Array | SparseColumn:
    if at in picks.dates:
        return sheet.days(at, picks.dates[at])
    if at in picks.durations:
        return sheet.seconds(at)
    if at in picks.units:
        return sheet.amounts(at, picks.units[at])
    return sheet.zeros_and_ones(at) if at in picks.flags else sheet.numbers(at)


def _rebased(matrix: SparseRows, width: int, first_index: int, sightings: Sightings) -> SparseRows:
    indices = matrix.indices - first_index
    known = (indices >= 0) & (indices < width)
    sightings.unknown_indices += int((~known).sum())
    starts = np.concatenate([[0], np.cumsum(known)])[matrix.starts]
    return SparseRows(starts, indices[known], matrix.values[known], width)


def _joined(columns: list[Array | SparseColumn]) -> Numbers:
    sparse = [column for column in columns if isinstance(column, SparseColumn)]
    if not sparse or len(sparse) < len(columns):
        return [column.dense() if isinstance(column, SparseColumn) else column for column in columns]
    rows = np.concatenate([column.rows for column in sparse])
    order = np.argsort(rows, kind="stable")
    indices = np.repeat(np.arange(len(sparse), dtype=np.int32), [len(column.rows) for column in sparse])
    values = np.concatenate([column.values for column in sparse], dtype=np.float32)
    starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=sparse[0].length))])
    return SparseRows(starts, indices[order], values[order], len(sparse))
