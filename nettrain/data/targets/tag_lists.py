"""Labels of which a row may have any number: columns of 0 and 1, or one column that lists them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.lists import Lists, lists_in, parse_list
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.spellings import tag_values
from nettrain.data.readers.rows import Array, Indices, Words
from nettrain.errors import DataError
from nettrain.notes import warn
from nettrain.vocabulary import UNKNOWN, Vocabulary, truth_of

Rename = Callable[[Words], Words]  # as `data.label_map` says


@dataclass(frozen=True)
class Tags:
    names: tuple[str, ...]
    sets: Array  # of uint8, with a column for each name
    codes: Array  # for each row, which of the sets it has
    labelled: Array  # false for a row whose tags are not known
    listed: bool  # in one column, so that they go by their names and not by their order

    def counts(self, rows: Indices) -> dict[str, int]:
        """Counts each tag that occurs in these rows."""
        counts = np.einsum("s,st->t", np.bincount(self.codes[rows], minlength=len(self.sets)), self.sets)
        return {name: count for name, count in zip(self.names, counts.tolist(), strict=True) if count}

    def followed_by(self, other: "Tags") -> "Tags":
        names = tuple(dict.fromkeys([*self.names, *other.names])) if self.listed else self.names
        sets = np.zeros((len(self.sets) + len(other.sets), len(names)), np.uint8)
        sets[: len(self.sets), : len(self.names)] = self.sets
        sets[len(self.sets) :, list(map(names.index, other.names)) if self.listed else slice(None)] = (
            other.sets
        )
        codes = np.r_[self.codes, len(self.sets) + other.codes]
        return Tags(names, sets, codes, np.r_[self.labelled, other.labelled], self.listed)

    def matrix(self, rows: Indices, known: tuple[str, ...], place: str) -> Array:
        """Rows × the tags that a model knows."""
        if not self.listed:
            if len(self.names) != len(known):
                raise DataError(
                    f"{place} has {len(self.names)} label(s) a row, but the model predicts {len(known)}: "
                    f"{some_of(known)}. Give those."
                )
            return np.asarray(self.sets[self.codes[rows]])
        found = dict(zip(self.names, Vocabulary(known, typed=True).find(self.names).tolist(), strict=True))
        _report_unknown(self.counts(rows), found, known, place)
        sets = np.zeros((len(self.sets), len(known)), np.uint8)
        for column, at in zip(self.sets.T, found.values(), strict=True):
            if at != UNKNOWN:
                sets[:, at] |= column
        return np.asarray(sets[self.codes[rows]])


def read_tags(sheet: Sheet, positions: tuple[int, ...], separator: str | None, rename: Rename) -> Tags:
    if len(positions) == 1 and (lists := listed_labels(sheet, positions[0])):
        return _from_lists(sheet, positions[0], lists, rename)
    if separator is None:
        flags = np.stack([_flags(sheet, at, rename) for at in positions], axis=1)
        names, labelled = tuple(map(sheet.reader.title, positions)), flags.min(axis=1) >= 0
        return Tags(names, (flags > 0).view(np.uint8), np.arange(len(flags)), labelled, listed=False)
    if len(positions) > 1:
        raise DataError(
            f"{sheet.reader.name} has {len(positions)} label columns, but `data.tags` cuts up just one. "
            "Name that one, or remove `data.tags` if they hold 0 and 1."
        )
    return _separated(sheet, positions[0], separator, rename)


def listed_labels(sheet: Sheet, at: int) -> Lists | None:
    """The lists in a label column, be they the file's own or printed ones."""
    cells = sheet.words(at).tally()
    return lists_in({cell: count for cell, count in cells.items() if not sheet.is_missing_number(cell)})


def _flags(sheet: Sheet, at: int, rename: Rename) -> Array:
    """1 or 0 for each row, or -1 where the cell is missing."""
    words = rename(sheet.words(at))

    def flag(value: str) -> int | None:
        return -1 if sheet.is_missing_number(value) else truth_of(sheet.with_point(value))

    flags = list(map(flag, words.values))
    if (stray := np.array([each is None for each in flags])[words.codes]).any():
        row = int(stray.argmax())
        raise DataError(
            f"{sheet.row_place(row)}: column {sheet.reader.title(at)!r} holds "
            f"{words.values[words.codes[row]][:60]!r}, but a multilabel head needs 0 or 1. If the column "
            "lists tags, set `data.tags` to what separates them. Otherwise rename it with `data.label_map`."
        )
    return np.array(flags, np.int8)[words.codes]


def _separated(sheet: Sheet, at: int, separator: str, rename: Rename) -> Tags:
    """An empty cell is a row with no tags. As among classes, only `?` is missing unless others are listed."""
    cells, missing = sheet.words(at), sheet.reader.reading.missing
    missing = ("?",) if missing is None else missing
    if listed := next(filter(_is_quoted_list, cells.values), None):
        raise DataError(
            f"{_place_of(sheet, cells, listed)}: the tags {listed[:60]!r} are in brackets, but those of "
            f"other rows are not. Write them all as lists, or all plainly, as in {separator.join('ab')!r}."
        )
    unknown = np.array([bool(cell) and cell in missing for cell in cells.values])
    lists = [[] if gone else cell.split(separator) for cell, gone in zip(cells.values, unknown, strict=True)]
    return _by_name(cells, lists, unknown, rename)


def _from_lists(sheet: Sheet, at: int, lists: Lists, rename: Rename) -> Tags:
    """An empty list is a row with no tags, so a missing cell is a row whose tags are not known."""
    cells = sheet.words(at)
    if lists.stray is not None:
        raise DataError(
            f"{_place_of(sheet, cells, lists.stray)}: the label is {lists.stray[:60]!r}, where the other "
            "rows have a list of tags. Mend it, or list it under `data.missing`."
        )
    unknown = np.array([cell not in lists.items for cell in cells.values])
    if width := lists.flag_count:
        flags = [[truth_of(item) for item in lists.items.get(cell, ["0"] * width)] for cell in cells.values]
        names = tuple(map(str, range(width)))
        return Tags(names, np.array(flags, np.uint8), cells.codes, ~unknown[cells.codes], listed=False)
    return _by_name(cells, [lists.items.get(cell, []) for cell in cells.values], unknown, rename)


def _is_quoted_list(cell: str) -> bool:
    return cell[1:2] in ("'", '"') and parse_list(cell) is not None


def _place_of(sheet: Sheet, cells: Words, cell: str) -> str:
    return sheet.row_place(int((cells.codes == cells.values.index(cell)).argmax()))


def _by_name(cells: Words, lists: list[list[str]], unknown: Array, rename: Rename) -> Tags:
    """`lists` and `unknown` have an entry for each of the cells' values."""
    tags = rename(Words.of(tag for each in lists for tag in each))
    sets = np.zeros((len(lists), len(tags.values)), np.uint8)
    sets[np.repeat(np.arange(len(lists)), list(map(len, lists))), tags.codes] = 1
    named = [place for place, name in enumerate(tags.values) if name]
    return Tags(tuple(filter(None, tags.values)), sets[:, named], cells.codes, ~unknown[cells.codes], True)


def fit_tags(tags: Tags, rows: Indices, place: str) -> tuple[str, ...]:
    """The tags that a model will know."""
    if not tags.listed:
        if len(set(tags.names)) < len(tags.names):
            raise DataError(f"{place}: two of the label columns have the same name. Rename one.")
        return tags.names
    names = tag_values(place, tags.counts(rows))
    if not names:
        raise DataError(f"{place}: no training row has a tag. Check `data.label`.")
    if tags.sets.sum(axis=1).max() < 2:
        warn(
            f"{place}: no row has more than one tag; they are {some_of(names)}. "
            "Check that `data.tags` is what separates them. For one class a row, use softmax."
        )
    return names


def _report_unknown(
    counts: dict[str, int], found: dict[str, int], known: tuple[str, ...], place: str
) -> None:
    if not (unknown := {name: count for name, count in counts.items() if found[name] == UNKNOWN}):
        return
    strangers, total = sum(unknown.values()), sum(counts.values())
    fault = f"{place}: {strangers:,} of {total:,} tags are unknown to the model: {some_of(unknown)}."
    if 2 * strangers > total:
        raise DataError(
            f"{fault} Its tags are {some_of(known)}. Check what separates them, or rename them with "
            "`data.label_map`, as in {OLD: NEW}."
        )
    warn(f"{fault} It has no output for them, so they are left out.")
