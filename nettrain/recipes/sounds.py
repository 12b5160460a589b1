"""The recipe for sounds, and for any sequences that are transcribed."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nettrain.data.columns.names import column_of
from nettrain.data.columns.numbers import looks_numeric
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.keys import ColumnKey
from nettrain.data.readers.files.listed import FileTable, text_of
from nettrain.data.readers.rows import Words
from nettrain.data.readers.sequences.steps import SoundSteps
from nettrain.data.settings import DataSettings
from nettrain.data.targets.settings import TokenUnit
from nettrain.data.targets.transcripts import tokens_in
from nettrain.layers.augment import Augment
from nettrain.layers.heads.ctc import steps_needed
from nettrain.notes import note
from nettrain.recipes import whisper
from nettrain.recipes.recipe import (
    Explained,
    Keys,
    Problem,
    Recipe,
    convolution,
    explained,
    power_of_two,
)
from nettrain.recipes.series import EFFORT

TELEPHONE_RATE, TELEPHONE_MELS = 8000, 20
FEW_CLASSES = 20
FEW_WORDS, USES_OF_A_WORD = 200, 20  # So few words, each heard so often on average, are learnt whole.
LARGE = 1_000_000  # steps of training data, from which a GPU gets a wider network
STEPS_SEEN = {False: 5e7, True: 2e9}  # at most, in a training without and with a GPU


def decoding(reader: SoundSteps, keys: DataSettings | InputSettings, settings: DataSettings) -> Keys:
    """Chooses the features that sounds are made into, by their rate."""
    mels = TELEPHONE_MELS if (reader.audio.rate or 0) <= TELEPHONE_RATE else reader.audio.mels
    is_measured = any(_is_measured(reader, key) for key in settings.label_keys)
    own = replace(reader.audio, mels=mels, normalize=not is_measured)
    return {"audio": keys.audio or whisper.features(own, keys) or own}


def _is_measured(reader: Any, label: ColumnKey) -> bool:
    """Whether the label is a number, which may depend on how loud a sound is."""
    if not isinstance(table := reader.listing, FileTable):
        return False
    values = list(filter(None, text_of(table.reader, column_of(table.reader, "label", label)).values))
    return len(values) > FEW_CLASSES and 2 * sum(map(looks_numeric, values)) > len(values)


def are_transcripts(labels: Words) -> bool:
    """Tells whether sounds' labels are too many for classes, and mostly several words or never numbers."""
    if len(labels.values) <= max(FEW_CLASSES, len(labels.codes) / 5):
        return False
    several = sum(len(tokens_in(each, "words")) > 1 for each in labels.values)
    return 2 * several > len(labels.values) or not any(map(looks_numeric, filter(None, labels.values)))


def unit_of(transcripts: Words) -> TokenUnit:
    words = [word for each in transcripts.cells() for word in tokens_in(each, "words")]
    return "words" if len(set(words)) <= min(FEW_WORDS, len(words) / USES_OF_A_WORD) else "characters"


def recipe(problem: Problem) -> Recipe:
    settings, keys, (steps, mels) = problem.settings, problem.keys, problem.input.shape
    is_random = problem.dataset.valid and settings.fractions if settings.valid else settings.inputs
    if is_random and settings.group is None:
        note(
            "The validation rows are drawn at random, so they have the training rows' voices. To score new "
            "speakers, list the files in a table, and name its column of speakers as `data.group`."
        )
    if whisper.suits(problem):
        return whisper.recipe(problem)
    usual = int(np.quantile(problem.lengths, 0.95))
    # A class holds for a sound's loudest part. A time, a count, a tag or a word may lie anywhere in it.
    may_cut = problem.goals <= {"classes", "optional"} and steps > 1.5 * usual
    masks = None if "numbers" in problem.goals else Augment(time_mask=8, channel_mask=mels // 5)
    data: Keys = {
        "window": keys.window or (usual if may_cut else None),
        "augment": keys.augment or masks,
    }
    return replace(for_any_steps(problem, data["window"]), data=data)


def for_any_steps(problem: Problem, window: int | None = None) -> Recipe:
    """The network and its training. Steps past the `window` are not trained on."""
    rows, transcribes = problem.rows, problem.goal == "transcripts"
    strides = _strides(problem) if transcribes else 2
    width, layers = 256 if problem.has_gpu and problem.lengths.sum() > LARGE else 64, []
    for place in range(2):
        layers += convolution(width, kernel=5, **{"stride": 2} if place < strides else {})
    layers += [{"gru": {"size": width, "bidirectional": True}}]
    layers += [*([{"global_pool": "mean"}] if not transcribes else []), {"dropout": 0.2}]

    batch_size = power_of_two(math.sqrt(rows) / 2, 8, 64)
    wanted = max(30, 500 * batch_size / rows)
    affordable = STEPS_SEEN[problem.has_gpu] / int(np.minimum(problem.lengths, window or np.inf).sum())
    train = {
        "optimizer": Explained("Muon, with a learning rate that falls along a cosine.", "muon"),
        "epochs": math.ceil(max(min(wanted, affordable), 4) * EFFORT[problem.effort]),
        "batch_size": batch_size,
        "learning_rate": 0.01,
        "weight_decay": 0.05,
    }
    layers = explained("Convolutions along the steps, of which a stride keeps every other.", layers)
    return Recipe(layers, train, head={"label_smoothing": 0.1} if problem.head == "softmax" else {})


def _strides(problem: Problem) -> int:
    """Counts the strides, at most two, that leave nearly all labels some steps to spare."""
    needed = 1.25 * steps_needed(problem.dataset.train.examples["transcripts"])
    return sum(bool(np.mean(problem.lengths < needed * shortening) <= 0.01) for shortening in (2, 4))
