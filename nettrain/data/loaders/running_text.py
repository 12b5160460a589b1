"""The loader for running text, whose examples are stretches of it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nettrain.data.applying import ReadOptions
from nettrain.data.columns.schema import Schema
from nettrain.data.dataset import Dataset, Split
from nettrain.data.encoding import Encoding
from nettrain.data.features.features import Features
from nettrain.data.features.tokenizer import TokenizerSource
from nettrain.data.features.tokens import Tokens
from nettrain.data.inputs.main import Chunk
from nettrain.data.inputs.pieces import tokenizer_of
from nettrain.data.inputs.running_text import Running, RunningPieces, RunningText, long_enough, read_text
from nettrain.data.loaders.base import LoadOptions, source_of
from nettrain.data.provenance import Provenance
from nettrain.data.readers import Data
from nettrain.data.readers.rows import Words
from nettrain.data.settings import DataSettings, SplitName
from nettrain.data.source import Reading, Source
from nettrain.data.splits.hashing import hash_matrix
from nettrain.data.splits.record import SplitRecord
from nettrain.data.splits.splitter import Splitter
from nettrain.data.targets.classes import Classes
from nettrain.errors import DataError
from nettrain.examples import Examples

WINDOW = 128
CHUNK_OUTPUTS = 1 << 24


def load(settings: DataSettings, options: LoadOptions) -> Dataset:
    earlier, refit = options.earlier, options.refit
    if options.goal != "classes":
        raise DataError("Running text is learnt token by token. End the network with softmax.")
    text, valid = _unfitted(settings, earlier), settings.valid
    settings = replace(settings, valid=None) if refit else settings
    parts = _parts(settings, text)
    if refit and isinstance(valid, Source):
        parts["train"] = [*parts["train"], *text.cut(read_text(valid, settings))]
    steps = min(window := settings.window or WINDOW, len(parts["train"]) - 1)
    text = text.fitted(parts["train"], window, keeps_tokens=bool(earlier))
    encoding = Encoding(
        replace(text, steps=steps, stepwise=True),
        Classes(text.vocabulary),
        math.ceil((len(parts["train"]) - 1) / steps),
        Schema((), True, (), ()),
        Reading(**settings.overrides()),
        split=SplitRecord(padded=bool(earlier and earlier.split.padded)),
    )
    splits = {name: _part_split(settings, encoding, name, part, not earlier) for name, part in parts.items()}
    for name in ("valid", "test"):
        if isinstance(source := getattr(settings, name), Source):
            splits[name] = _whole(source, encoding)
    return Dataset(
        encoding, replace(splits["train"], is_refit=refit), splits.get("valid"), splits.get("test")
    )


def load_split(settings: DataSettings, encoding: Encoding, name: SplitName) -> Split:
    if isinstance(source := source_of(settings, name), Source) and name != "train":
        return _whole(source, encoding)
    return _part_split(settings, encoding, name, _parts(settings, _text(encoding))[name], True)


def read_split(data: Data, encoding: Encoding, options: ReadOptions) -> Split:
    return _whole(data, encoding)


def _whole(data: Data, encoding: Encoding) -> Split:
    """Every token but the first is a label, once."""
    codes = (text := _text(encoding)).codes_in(data, encoding.reading)
    return _split(text.windows(codes[:-1], codes[1:]), encoding)


def stream(data: Data, encoding: Encoding) -> Iterator[Chunk]:
    """Each token, beside which the model's guess at the next will stand."""
    codes = (text := _text(encoding)).codes_in(data, encoding.reading)
    vocabulary = text.vocabulary
    size = max(CHUNK_OUTPUTS // (text.steps * len(vocabulary)), 1) * text.steps
    for part in np.split(codes, range(size, len(codes), size)):
        yield Chunk(text.windows(part), {"token": [vocabulary[code] for code in part.tolist()]})


def _unfitted(settings: DataSettings, earlier: Encoding | None) -> RunningText | RunningPieces:
    """What cuts the text. Only the vocabulary of characters or words may still be lacking."""
    if isinstance(settings.tokens, TokenizerSource):
        unit, tokenizer = "word pieces", earlier and getattr(earlier.input, "tokenizer", None)
        if tokenizer or not earlier:
            own = tokenizer or tokenizer_of(settings.main_input(stepwise=True))
            return RunningPieces(Features.none(), tokenizer=own)
    else:
        fresh = Tokens(settings.unit or "characters", ())
        unit, tokens = fresh.unit, getattr(earlier.input, "tokens", None) if earlier else fresh
        if tokens and tokens.unit == unit:
            return RunningText(Features.none(), tokens=tokens)
    raise DataError(f"The model that this run starts from did not learn from {unit}. Remove `train.init`.")


def _text(encoding: Encoding) -> Running:
    assert isinstance(encoding.input, Running)
    return encoding.input


def _parts(settings: DataSettings, text: Running) -> dict[SplitName, Sequence[Any]]:
    """A test fraction is the very end, and a validation fraction comes before it."""
    tokens = text.cut(read_text(settings.train, settings))
    parts, end = dict[SplitName, Sequence[Any]](), len(tokens)
    for name, fraction in settings.fractions.items():
        start = max(end - round(fraction * len(tokens)), 0)
        parts[name], end = tokens[start:end], start
    parts = {"train": tokens[:end], **parts}
    return {name: long_enough(part, _place(settings, name)) for name, part in parts.items()}


def _part_split(
    settings: DataSettings, encoding: Encoding, name: SplitName, tokens: Sequence[Any], fitted: bool
) -> Split:
    text = _text(encoding)
    codes = text.codes(tokens, _place(settings, name), trained_on=fitted and name == "train")
    places = np.arange(len(codes) - 1)
    if name == "train":  # Its last window reaches back into the one before, so that none needs padding.
        places = np.concatenate(
            [places[: (len(places) - 1) // text.steps * text.steps], places[-text.steps :]]
        )
    examples = text.windows(codes[places], codes[places + 1])
    split = _split(replace(examples, residency=settings.residency), encoding)
    return replace(split, splitter=_in_stretches(settings, examples)) if name == "train" else split


def _split(windows: Examples, encoding: Encoding) -> Split:
    """Each window counts as a sequence of the file, with a row for each token."""
    labels = windows["labels"]
    words = Words(list(encoding.classes), labels.values.ravel())
    hashes = hash_matrix(windows["tokens"]), 0.0
    return Split(windows, encoding, 0, Provenance(np.arange(len(windows)), words, labels.lengths, hashes))


def _in_stretches(settings: DataSettings, windows: Examples) -> Splitter:
    """A fold is consecutive windows. The last two overlap, so they stay together."""
    places = np.arange(len(windows))
    groups = np.minimum(places, len(places) - 2)
    return Splitter(replace(settings, split="last"), places, hash_matrix(windows["tokens"]), groups=groups)


def _place(settings: DataSettings, name: SplitName) -> str:
    return f"{settings.train.path}" + (f" ({name} part)" if settings.fractions else "")
