"""Warnings of data that is read rightly, but whose scores would mislead."""

import math
from collections.abc import Iterator

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.dataset import Dataset
from nettrain.data.readers.rows import Array, row_blocks
from nettrain.examples import Examples, SparseRows
from nettrain.notes import warn

_COPIED_SHARE = 0.1
_SAMPLED_ROWS, _SAMPLED_COLUMNS = 256, 256
_DWARFING = 20  # times the spread of the other targets


def warn_of_dwarfing_targets(sheet: Sheet, positions: tuple[int, ...], targets: Array) -> None:
    """Such as 9999999 for "unknown". Squared, a few such errors outweigh all the others."""
    for at, column in zip(positions, targets.T, strict=True):
        rows = np.flatnonzero(~np.isnan(column))
        if len(rows) < 20:
            continue
        distances = np.abs(column[rows] - np.median(column[rows]))
        usual = np.quantile(distances[distances > 0], 0.95, method="lower") if distances.any() else 0
        if (far := distances > _DWARFING * usual).any():
            worst, others = rows[distances.argmax()], column[rows[~far]]
            warn(
                f"{sheet.row_place(worst)}: the target {sheet.reader.title(at)!r} is {column[worst]:.10g} "
                f"here. {far.sum():,} such outlier(s) dwarf the rest, which lie between {others.min():.6g} "
                f"and {others.max():.6g}, and will rule the training and the scores. If they stand for no "
                "value, list them under `data.missing`; if they are real, set `data.target: log`."
            )


def warn_of_copies(dataset: Dataset) -> None:
    """A network scores well on rows that it has learnt by heart, whatever it can do on new ones."""
    held_out = {name: split for name, split in dataset.splits.items() if name != "train"}
    if not held_out or dataset.encoding.sequences or _rows_repeat_by_chance(dataset):
        return
    trained = _row_hashes(dataset.train.examples)
    for name, split in held_out.items():
        _warn_if_many(np.isin(_row_hashes(split.examples), trained), name)


def warn_of_copies_among_folds(dataset: Dataset, folds: Array) -> None:
    """The same where each fold is held out in turn. `folds` has that of each training row."""
    if not _rows_repeat_by_chance(dataset):
        _, firsts, kinds = np.unique(
            _row_hashes(dataset.train.examples), return_index=True, return_inverse=True
        )
        in_several = np.bincount(kinds, folds != folds[firsts][kinds]) > 0
        _warn_if_many(in_several[kinds], "out-of-fold")


def _warn_if_many(copied: Array, name: str) -> None:
    if (copies := int(copied.sum())) >= max(_COPIED_SHARE * len(copied), 2):
        warn(
            f"{copies:,} of the {len(copied):,} {name} rows are copies of training rows, so their scores "
            "will flatter the model. Remove the duplicates, or keep them in one split with `data.group`."
        )


def _rows_repeat_by_chance(dataset: Dataset) -> bool:
    """As they must where a few columns take a few values each, and then new rows will too."""
    features, examples = dataset.encoding.features, dataset.train.examples
    count = max(min(len(examples), _SAMPLED_ROWS, (1 << 24) // max(examples["numbers"].shape[1], 1)), 1)
    sample = examples["numbers"][np.arange(count) * len(examples) // count][:, : features.number_count]
    varied = sample[:, (sample != sample[0]).any(axis=0)]
    shares = (
        np.unique(column, return_counts=True)[1] / count
        for column in varied.T[:: 1 + varied.shape[1] // _SAMPLED_COLUMNS]
    )
    # For each column, the chance that two rows agree in it.
    chances = [max(float(each @ each) - 1 / count, 1 / count**2) for each in shares]
    chances += [1 / max(len(category.values), 1) for category in features.categories]
    chances += [1 / max(len(text.ngrams), 1) ** 2 for text in features.texts]
    return len(examples) * math.prod(chances) > _COPIED_SHARE / 10


def _row_hashes(examples: Examples) -> Array:
    """Of each row's inputs."""
    numbers = examples["numbers"]
    if isinstance(numbers, SparseRows):
        cells = _mixed(numbers.indices.astype(np.uint64) << 32 | numbers.values.view(np.uint32))
        return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(cells)])[numbers.starts])
    inputs = [examples[name] for name in ("numbers", "codes") if name in examples]
    blocks = row_blocks(len(examples), sum(field.shape[1] for field in inputs))
    return np.concatenate([sum(_hashes([field[block] for field in inputs])) for block in blocks])


def _hashes(matrices: list[Array]) -> Iterator[Array]:
    for salt, matrix in enumerate(matrices):
        stored = np.ascontiguousarray(matrix).view(np.uint8)
        words = np.pad(stored, ((0, 0), (0, -stored.shape[1] % 8))).view(np.uint64)
        factors = _mixed(2 * np.arange(words.shape[1], dtype=np.uint64) + np.uint64(salt + 1)) | np.uint64(1)
        yield (words ^ words >> 29) @ factors


def _mixed(words: Array) -> Array:
    words = (words ^ words >> 31) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((words ^ words >> 29) * np.uint64(0xBF58476D1CE4E5B9))
