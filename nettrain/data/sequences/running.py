"""Running text, in which each token's label is the next. It is cut into windows, which are the rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nettrain.data.columns.schema import Schema
from nettrain.data.dataset import Dataset, Split
from nettrain.data.encoding.features import Features
from nettrain.data.encoding.record import Encoding
from nettrain.data.encoding.target import Target
from nettrain.data.readers import Data
from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.rows import Array
from nettrain.data.readers.shards import is_sharded, matches
from nettrain.data.sequences.record import Sequences
from nettrain.data.sequences.tokens import Tokens, cut
from nettrain.data.settings import DataSettings, SplitName, TokenUnit
from nettrain.data.source import Reading, Source
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.rows import RaggedRows
from nettrain.spec import INPUT, Goal

WINDOW = 128


def load_text(settings: DataSettings, goal: Goal, earlier: Encoding | None) -> Dataset:
    """With an `earlier` record, its vocabulary is kept."""
    if goal != "classes":
        raise DataError("Running text is learnt token by token. End the network with softmax.")
    unit, reading = settings.tokens or "characters", Reading(**settings.overrides())
    parts = _parts(settings, unit)
    if earlier and not (
        earlier.sequences and earlier.sequences.tokens and earlier.sequences.tokens.unit == unit
    ):
        raise DataError(
            f"The model that this run starts from did not learn from {unit}. Remove `train.init`."
        )
    tokens = (earlier and earlier.sequences and earlier.sequences.tokens) or Tokens.fit(
        unit, [parts["train"]]
    )
    steps = min(settings.window or WINDOW, len(parts["train"]) - 1)
    encoding = Encoding(
        Features.none(),
        Target(goal, tokens.vocabulary),
        math.ceil((len(parts["train"]) - 1) / steps),
        Schema((), True, (), ()),
        reading,
        {},
        None,
        Sequences(steps, ragged=False, stepwise=True, tokens=tokens),
    )
    splits = {name: _part_split(settings, encoding, name, part, not earlier) for name, part in parts.items()}
    for name in ("valid", "test"):
        if isinstance(source := getattr(settings, name), Source):
            splits[name] = read_text(source, encoding)
    return Dataset(encoding, **{str(name): split for name, split in splits.items()})


def load_part(settings: DataSettings, encoding: Encoding, name: SplitName) -> Split:
    """One of the splits of the training file."""
    return _part_split(settings, encoding, name, _parts(settings, tokens_of(encoding).unit)[name], True)


def read_text(data: Data, encoding: Encoding) -> Split:
    """Every token but the first is a label, once."""
    codes = codes_in(data, encoding)
    return Split(windows(codes[:-1], encoding.signature.inputs[INPUT].shape[0], codes[1:]), encoding, 0)


def codes_in(data: Data, encoding: Encoding) -> Array:
    tokens = _long_enough(_read(data, tokens_of(encoding).unit, encoding.reading), str(data.path))
    return tokens_of(encoding).encode(tokens, str(data.path))


def _read(data: Data, unit: TokenUnit, reading: Reading) -> Sequence[str]:
    """Several files follow one another in the order of their names."""
    if not isinstance(data, Source) or data.labels:
        raise DataError("A model of running text reads a file of text, without labels. Give its path alone.")
    paths: list[Path] = matches(data.path) if is_sharded(data.path) else [data.path]
    text = "".join(line for path in paths for line in read_lines(path, data.encoding or reading.encoding))
    if "\0" in text:
        raise DataError(
            f"{data.path} holds zero bytes, which text does not. If it is UTF-16, set `data.encoding`."
        )
    return cut(text, unit, running=True)


def windows(codes: Array, steps: int, labels: Array | None = None) -> Examples:
    """One after another. The last may be short."""
    steps = min(steps, len(codes))
    lengths = np.diff(np.r_[np.arange(0, len(codes), steps), len(codes)])
    fields = {"numbers": np.zeros((len(codes), 0), np.float32), "tokens": codes}
    fields |= {} if labels is None else {"labels": labels}
    return Examples({name: RaggedRows.of(values, lengths) for name, values in fields.items()})


def tokens_of(encoding: Encoding) -> Tokens:
    assert encoding.sequences and encoding.sequences.tokens
    return encoding.sequences.tokens


def _parts(settings: DataSettings, unit: TokenUnit) -> dict[SplitName, Sequence[str]]:
    """A test fraction is the very end, and a validation fraction comes before it."""
    tokens = _read(settings.train, unit, settings)
    parts, end = dict[SplitName, Sequence[str]](), len(tokens)
    for name, fraction in settings.fractions.items():
        start = max(end - round(fraction * len(tokens)), 0)
        parts[name], end = tokens[start:end], start
    parts = {"train": tokens[:end], **parts}
    return {name: _long_enough(part, _place(settings, name)) for name, part in parts.items()}


def _part_split(
    settings: DataSettings, encoding: Encoding, name: SplitName, tokens: Sequence[str], fitted: bool
) -> Split:
    codes = tokens_of(encoding).encode(tokens, _place(settings, name), trained_on=fitted and name == "train")
    steps, places = encoding.signature.inputs[INPUT].shape[0], np.arange(len(codes) - 1)
    if name == "train":  # Its last window reaches back into the one before, so that none needs padding.
        places = np.concatenate([places[: (len(places) - 1) // steps * steps], places[-steps:]])
    examples = windows(codes[places], steps, codes[places + 1])
    return Split(replace(examples, residency=settings.residency), encoding, 0)


def _place(settings: DataSettings, name: SplitName) -> str:
    return f"{settings.train.path}" + f" ({name} part)" * bool(settings.fractions)


def _long_enough(tokens: Sequence[str], place: str) -> Sequence[str]:
    if len(tokens) < 2:
        raise DataError(
            f"{place} has {len(tokens)} token(s), and it takes two to predict one. Give more text."
        )
    return tokens
