"""`init`'s recipe for sounds, and for any sequences that are transcribed."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nettrain.data import Dataset
from nettrain.data.columns.names import column_of
from nettrain.data.columns.numbers import looks_numeric
from nettrain.data.encoding.transcripts import tokens_in
from nettrain.data.readers import holds_image_files, open_reader
from nettrain.data.readers.files.listed import FileTable, text_of
from nettrain.data.readers.rows import Words
from nettrain.data.sequences.steps import SoundSteps
from nettrain.data.settings import DataSettings, TokenUnit
from nettrain.data.training_file import training_request
from nettrain.errors import InputError
from nettrain.examples import Examples
from nettrain.layers.augment import Augment
from nettrain.layers.heads.ctc import steps_needed
from nettrain.notes import note
from nettrain.recipes.sequences import EFFORT, Recipe
from nettrain.recipes.tables import Effort
from nettrain.spec import INPUT

SOFTMAX = "softmax: {label_smoothing: 0.1}"
TELEPHONE_RATE, TELEPHONE_MELS = 8000, 20
FEW_CLASSES = 20
FEW_WORDS, USES_OF_A_WORD = 200, 20  # So few words, each heard so often on average, are learnt whole.
LARGE = 1_000_000  # steps of training data, from which a GPU gets a wider network
STEPS_SEEN = {False: 5e7, True: 2e9}  # at most, in a training without and with a GPU


def with_features(settings: DataSettings) -> DataSettings:
    """Chosen before the sounds are read, so that `train` finds their features in the cache."""
    is_sound_folder = settings.train.path.is_dir() and not holds_image_files(settings)
    if settings.audio or not (settings.files or settings.train.files or is_sound_folder):
        return settings
    if not isinstance(reader := open_reader(settings.train, training_request(settings)), SoundSteps):
        return settings
    audio = reader.audio
    mels = TELEPHONE_MELS if (audio.rate or 0) <= TELEPHONE_RATE else audio.mels
    return replace(settings, audio=replace(audio, mels=mels, normalize=not _are_measured(reader, settings)))


def _are_measured(reader: Any, settings: DataSettings) -> bool:
    """Whether the labels are numbers, which may depend on how loud a sound is."""
    if not isinstance(table := reader.listing, FileTable) or not settings.label_keys:
        return False
    values = list(
        filter(None, text_of(table.reader, column_of(table.reader, "label", settings.label_keys[0])).values)
    )
    return len(values) > FEW_CLASSES and 2 * sum(map(looks_numeric, values)) > len(values)


def are_transcripts(labels: Words) -> bool:
    """Of sounds: too many different ones to be classes, and mostly of several words or none a number."""
    if len(labels.values) <= max(FEW_CLASSES, len(labels.codes) / 5):
        return False
    several = sum(len(tokens_in(each, "words")) > 1 for each in labels.values)
    return 2 * several > len(labels.values) or not any(map(looks_numeric, filter(None, labels.values)))


def unit_of(transcripts: Words) -> TokenUnit:
    words = [word for each in transcripts.cells() for word in tokens_in(each, "words")]
    return "words" if len(set(words)) <= min(FEW_WORDS, len(words) / USES_OF_A_WORD) else "characters"


def suits(dataset: Dataset) -> bool:
    return bool(dataset.encoding.audio) or dataset.encoding.goal == "transcripts"


def recipe_for(
    settings: DataSettings, dataset: Dataset, effort: Effort, has_gpu: bool
) -> tuple[DataSettings, Recipe]:
    encoding, examples = dataset.encoding, dataset.train.examples
    if not encoding.signature.inputs[INPUT].is_sequence or encoding.signature.inputs[INPUT].tokens:
        raise InputError("--head: init writes ctc only for sounds and other sequences of numbers.")
    transcribes, lengths = encoding.goal == "transcripts", examples.sequences[INPUT].lengths
    if encoding.audio:
        settings = _for_sounds(settings, dataset)
    strides = _strides(examples) if transcribes else 2
    width = 256 if has_gpu and lengths.sum() > LARGE else 64
    layers = ["# Convolutions along the steps, of which a stride keeps every other."]
    for place in range(2):
        stride = ", stride: 2" * (place < strides)
        layers += [f"- conv: {{filters: {width}, kernel: 5{stride}, bias: false}}", "- batch_norm", "- relu"]
    layers += [f"- gru: {{size: {width}, bidirectional: true}}"]
    layers += ["- global_pool: mean"] * (not transcribes) + ["- dropout: 0.2"]

    batch_size = min(max(2 ** round(math.log2(len(lengths)) / 2 - 1), 8), 64)
    wanted = max(30, 500 * batch_size / len(lengths))
    affordable = STEPS_SEEN[has_gpu] / (len(lengths) * (settings.window or examples.sequences[INPUT].steps))
    training = [
        "# Muon, with a learning rate that falls along a cosine.",
        "optimizer: muon",
        f"epochs: {math.ceil(max(min(wanted, affordable), 4) * EFFORT[effort])}",
        f"batch_size: {batch_size}",
        "learning_rate: 0.01",
        "weight_decay: 0.05",
    ]
    return settings, (layers, training)


def _strides(examples: Examples) -> int:
    """As many of two as leave nearly all labels some steps to spare."""
    needed = 1.25 * steps_needed(examples["transcripts"])
    return sum(
        bool(np.mean(examples.sequences[INPUT].lengths < needed * shortening) <= 0.01)
        for shortening in (2, 4)
    )


def _for_sounds(settings: DataSettings, dataset: Dataset) -> DataSettings:
    examples, mels = dataset.train.examples, dataset.encoding.signature.inputs[INPUT].shape[1]
    if dataset.valid and settings.group is None and settings.fractions:
        note(
            "The validation rows are drawn at random, so they have the training rows' voices. To score new "
            "speakers, list the files in a table, and name its column of speakers as `data.group`."
        )
    usual = int(np.quantile(examples.sequences[INPUT].lengths, 0.95))
    # A class holds for a sound's loudest part. A time, a count, a tag or a word may lie anywhere in it.
    may_cut = (
        dataset.encoding.goal in ("classes", "optional") and examples.sequences[INPUT].steps > 1.5 * usual
    )
    masks = None if dataset.encoding.goal == "numbers" else Augment(time_mask=8, channel_mask=mels // 5)
    return replace(
        settings,
        window=settings.window or (usual if may_cut else None),
        augment=settings.augment or masks,
    )
