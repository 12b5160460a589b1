"""From a row for each step to a row for each sequence."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from nettrain.data.encoding.features import Values
from nettrain.data.readers.rows import Array, Indices, Reader
from nettrain.data.sequences.gaps import Gaps
from nettrain.data.sequences.lines import LineSteps, TextRows
from nettrain.data.sequences.record import Sequences
from nettrain.data.sequences.settings import StepColumns
from nettrain.data.sequences.steps import SoundSteps, StepReader
from nettrain.data.sequences.tokens import UNKNOWN_TOKEN, Tokens, cut
from nettrain.data.sequences.wide import ColumnSteps
from nettrain.data.settings import DataSettings, TokenUnit
from nettrain.errors import DataError
from nettrain.examples import INPUT_FIELDS, Examples
from nettrain.machine import memory_limit
from nettrain.notes import note
from nettrain.plan.sequences import MOST_STEPS
from nettrain.rows import RaggedRows


def first_steps(reader: StepReader, rows: Indices) -> Indices:
    """Of the sequences that these rows make up. Raises DataError if they hold only a part of one."""
    owners = reader.owners()
    sequences, firsts, counts = np.unique(owners[rows], return_index=True, return_counts=True)
    if len(partial := sequences[counts < reader.lengths[sequences]]):
        step = int(np.setdiff1d(np.flatnonzero(owners == partial[0]), rows)[0])
        raise DataError(
            f"{reader.locate(step)}: this step has no label, but others of its sequence have. Give one for "
            "every step, the same if it is the whole sequence's."
        )
    return rows[firsts]


def transcript_places(reader: Reader, rows: Indices, examples: Examples) -> Callable[[int], str] | None:
    """For messages about the sequences that these rows make up, once a network is known."""
    if "transcripts" not in examples or not isinstance(reader, StepReader):
        return None
    sequences = reader.owners()[first_steps(reader, rows)]
    return lambda row: reader.locate_sequence(int(sequences[row]))


def fit_sequences(
    reader: StepReader,
    rows: Indices,
    settings: DataSettings,
    stepwise: bool,
    earlier: Sequences | None,
    values: Values,
) -> Sequences:
    """With an `earlier` record, its vocabulary and its inputs are kept."""
    firsts = first_steps(reader, rows)
    lengths = reader.lengths[reader.owners()[firsts]]
    wants_gaps = not isinstance(settings.sequence, StepColumns) or settings.sequence.gaps
    gaps = earlier.gaps if earlier else Gaps.fit(reader, rows) if wants_gaps else None
    record = Sequences(0, False, stepwise, channels_first=reader.channels_first, gaps=gaps)
    if isinstance(reader, LineSteps):
        order = None if reader.order is None else reader.title(reader.order)
        record = replace(
            record, by=tuple(map(reader.title, reader.by)), order=order, order_style=reader.style
        )
        record = replace(record, blank_ends=_any_blank(values, firsts + lengths - 1))
    if isinstance(reader, ColumnSteps):
        record = replace(record, step_columns=tuple(map(reader.title, reader.columns)))
    if isinstance(reader, SoundSteps):
        record = replace(record, audio=reader.audio)
    if isinstance(reader, TextRows) and settings.tokens:
        kept = earlier.tokens if earlier else None
        texts = [
            text[: settings.window] for text in _texts(reader, rows, kept.unit if kept else settings.tokens)
        ]
        tokens = kept or Tokens.fit(settings.tokens, texts)
        record = replace(record, text=reader.title(reader.column), tokens=tokens, window=settings.window)
        lengths = np.array(list(map(len, texts)))
    return replace(record, steps=int(lengths.max()), ragged=bool(lengths.min() < lengths.max()))


def _any_blank(values: Values, rows: Indices) -> bool:
    """Whether one of these rows of a table has no cell that is learnt from."""
    if not isinstance(values.numbers, list):
        return False
    blank = [np.isnan(column[rows]) for column in values.numbers]
    blank += [np.equal(words.values, "")[words.codes[rows]] for words in values.categories]
    return bool(np.all(blank, axis=0).any())


def pack(
    record: Sequences,
    reader: StepReader,
    steps: Examples,
    rows: Indices,
    place: str,
    trained_on: bool = False,
) -> Examples:
    """`steps` are those rows of the reader, encoded."""
    sequences = reader.owners()[first_steps(reader, rows)]
    lengths = reader.lengths[sequences]
    if isinstance(reader, TextRows):
        lengths, codes = _tokens(record, reader, rows, place, trained_on)
        steps = steps.take(np.repeat(np.arange(len(rows)), lengths)).with_fields(tokens=codes)
    if record.gaps:
        numbers = np.column_stack([np.asarray(steps["numbers"]), record.gaps.encode(reader, rows)])
        steps = steps.with_fields(numbers=numbers)
    _check_size(reader, sequences, lengths, steps)
    fields: dict[str, Any] = {}
    for name, values in steps.fields.items():
        if name in INPUT_FIELDS or (record.stepwise and name != "weights"):
            fields[name] = RaggedRows.of(np.asarray(values), lengths)
        else:
            fields[name] = _one_each(reader, name, np.asarray(values), rows, lengths)
    if trained_on and record.stepwise and not _varies(steps, lengths):
        note(
            f"{place}: each sequence has one label, but the network answers for each step, so every step "
            "learns that label. For one answer a sequence, put global_pool before the head."
        )
    return replace(steps, fields=fields)


def _texts(reader: TextRows, rows: Indices, unit: TokenUnit) -> list[Sequence[str]]:
    """An empty text is the unknown token, since a sequence needs a step."""
    texts = reader.texts
    return [cut(texts.values[code], unit, running=False) or [UNKNOWN_TOKEN] for code in texts.codes[rows]]


def _tokens(
    record: Sequences, reader: TextRows, rows: Indices, place: str, trained_on: bool
) -> tuple[Array, Array]:
    assert record.tokens
    texts, unit = _texts(reader, rows, record.tokens.unit), record.tokens.unit
    if record.window and (long := sum(len(text) > record.window for text in texts)):
        note(f"{place}: {long:,} text(s) are cut off after {record.window:,} {unit}, as `data.window` says.")
    texts = [text[: record.window] for text in texts]
    return np.array(list(map(len, texts))), record.tokens.encode(list(chain(*texts)), place, trained_on)


def _varies(steps: Examples, lengths: Array) -> bool:
    """Whether any label does within a sequence."""
    firsts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    labels = [steps[name] for name in steps.fields if name not in (*INPUT_FIELDS, "weights")]
    return not labels or any((each != each[firsts]).any() for each in labels)


def _one_each(reader: StepReader, name: str, values: Array, rows: Indices, lengths: Array) -> Array:
    firsts: Array = values[np.cumsum(lengths) - lengths]
    if (differs := (np.repeat(firsts, lengths, axis=0) != values).reshape(len(values), -1).any(axis=1)).any():
        place = reader.locate(int(rows[differs.argmax()]))
        if name == "weights":
            raise DataError(f"{place}: the weight changes within a sequence. Give all its steps the same.")
        raise DataError(
            f"{place}: the label changes within a sequence, but the network gives one answer for each. To "
            "answer for each step, leave out its global_pool or flatten."
        )
    return firsts


def _check_size(reader: StepReader, sequences: Array, lengths: Array, steps: Examples) -> None:
    place = reader.locate_sequence(int(sequences[lengths.argmax()]))
    longest = f"{place}: this sequence has {lengths.max():,} steps"
    cure = "Set `data.window` to cut texts off." if "tokens" in steps else "Cut it into shorter ones."
    if lengths.max() > MOST_STEPS:
        raise DataError(f"{longest}; the limit is {MOST_STEPS:,}. {cure}")
    size = (
        len(lengths)
        * int(lengths.max())
        * sum(steps[name][:1].nbytes for name in INPUT_FIELDS if name in steps)
    )
    if size > memory_limit() // 2:
        raise DataError(
            f"{longest}, and {len(lengths):,} rows padded to that take {size / 1e9:,.2f} GB, which is "
            f"over half of the memory. {cure} Or give fewer rows."
        )
