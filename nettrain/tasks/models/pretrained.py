"""What a `pretrained` entry brings to a run: its architecture, the form of its inputs, and its weights."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from nettrain.config import Config
from nettrain.config.tree import Mapping
from nettrain.data.features.mel import Audio
from nettrain.data.features.tokenizer import TokenizerSource
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.readers import holds_image_files, holds_sentences, holds_sound_files
from nettrain.data.settings import DataSettings
from nettrain.data.source import Resize
from nettrain.errors import ConfigError, InputError
from nettrain.examples import Examples
from nettrain.network import Entry, Network, Node
from nettrain.network.entries import wire
from nettrain.network.pretrained import Pretrained, with_known_architectures, with_output_layers
from nettrain.network.pretrained.architecture import ImageArchitecture
from nettrain.network.pretrained.bert import Bert
from nettrain.network.pretrained.chronos import Chronos
from nettrain.network.pretrained.language_model import LanguageModel, head_after
from nettrain.network.pretrained.whisper import Whisper
from nettrain.notes import note, warn
from nettrain.spec import HISTORY, INPUT, PIECES
from nettrain.storage import hub
from nettrain.storage.formats import Weights

Keys = TypeVar("Keys", DataSettings, InputSettings)

LEAST_WINDOW = 3  # A text's start and end take a token each.


def with_architectures(config: Config, earlier: Config | None = None) -> Config:
    """Fills in each `pretrained` entry, and the `data` keys that it brings for what it reads.

    What an `earlier` config says of the same model is taken from there, so a run needs the hub only once.
    """

    def filled(entry: Entry) -> Entry:
        if not isinstance(layer := entry.layer, Pretrained) or layer.architecture:
            return entry
        try:
            architecture = hub.read_architecture(layer.model)
        except InputError as error:
            raise type(error)(f"{entry.place}: {error}") from None
        if isinstance(architecture, Bert) and holds_sentences(config.data):
            architecture = replace(architecture, words=True)
        return replace(entry, layer=replace(layer, architecture=architecture))

    if not any(isinstance(entry.layer, Pretrained) for entry in config.network):
        return config
    entries = with_known_architectures(config.network, earlier.network if earlier else ())
    config = replace(config, network=with_output_layers(list(map(filled, entries))))
    data, old = config.data, {INPUT: earlier.data, **earlier.data.inputs} if earlier else {}
    readers = _readers(config)
    for name, entries in readers.items():
        path = "data" if name == INPUT else f"data.inputs.{name}"
        if name == INPUT:
            data = _for_entries(data, path, entries, config, old.get(name))
        else:
            own = _for_entries(data.inputs[name], path, entries, config, old.get(name))
            data = replace(data, inputs=data.inputs | {name: own})
    config = replace(config, data=data)
    if any(isinstance(_layer(entries[0]).architecture, Bert) for entries in readers.values()):
        return _with_sparse_updates(config)
    return config


def _readers(config: Config) -> dict[str, tuple[Entry, ...]]:
    """Maps each of the data's inputs to the pretrained entries that it leads to."""
    source, found = {name: name for name in (INPUT, *config.data.inputs)}, dict[str, dict[int, Entry]]()
    source[PIECES] = source[HISTORY] = INPUT
    for link in wire(config.network, config.data.inputs)[0]:
        source[link.path], position = source[link.inputs[0]], int(link.path.split(".")[0])
        if isinstance((entry := config.network[position]).layer, Pretrained):
            found.setdefault(source[link.path], {})[position] = entry
    return {name: tuple(entries.values()) for name, entries in found.items()}


def _layer(entry: Entry) -> Pretrained:
    assert isinstance(entry.layer, Pretrained)
    return entry.layer


def _for_entries(keys: Keys, path: str, entries: tuple[Entry, ...], config: Config, earlier: object) -> Keys:
    """`earlier` has the same input's keys in a config that the run goes on from."""
    architecture = _layer(entries[0]).architecture
    if isinstance(architecture, Bert | LanguageModel):
        return _for_text(keys, path, entries, architecture, config, getattr(earlier, "tokens", None))
    if isinstance(architecture, Whisper):
        return _for_sounds(keys, path, entries[0], architecture, config)
    if isinstance(architecture, Chronos):
        if not config.data.forecast:
            raise entries[0].error(f"{_layer(entries[0]).model} forecasts series. Set data.forecast.")
        return keys
    assert isinstance(architecture, ImageArchitecture)
    if isinstance(keys, InputSettings) and keys.image is None:
        return keys
    are_files = isinstance(keys, InputSettings) or holds_image_files(keys)
    return _for_images(keys, path, architecture, config, are_files, getattr(earlier, "resize", None))


def _for_text(
    keys: Keys,
    path: str,
    entries: tuple[Entry, ...],
    architecture: Bert | LanguageModel,
    config: Config,
    earlier: object,
) -> Keys:
    entry, model = entries[0], _layer(entries[0]).model
    is_running = isinstance(keys, DataSettings) and keys.is_running_text
    if isinstance(architecture, LanguageModel) and not is_running:
        raise entry.error(
            f"{model} is a language model, which learns each next token of running text. Give it a text "
            "file, with data.format: text. For texts with labels, take an encoder."
        )
    if isinstance(architecture, LanguageModel) and _layer(entry).layers != "last":
        raise entry.error(f"layers is for pooled features, and {model} answers for each step. Remove it.")
    if isinstance(architecture, Bert) and is_running:
        raise entry.error(
            "format: text is for predicting the next token, which an encoder would see. Take a language "
            f"model, or give {model} a table with a column of texts."
        )
    if isinstance(keys, InputSettings) and keys.text is None:
        raise entry.error(f"{model} reads text, but {path} is of another kind. Give it {{text: COLUMN}}.")
    if other := next((each for each in entries if _layer(each).model != model), None):
        raise other.error(
            f"{_layer(other).model} reads the tokens of {model}. Give each encoder its own entry under "
            "data.inputs. They may name the same column."
        )
    if config.train.init and isinstance(earlier, TokenizerSource) and earlier.pretrained != model:
        raise entry.error(
            f"the model that this run starts from cuts this text for {earlier.pretrained}, and not for "
            f"{model}. Keep that encoder, or train a new model."
        )
    if isinstance(keys.tokens, str):
        raise ConfigError(
            f"{config.place(f'{path}.tokens')}: {path}.tokens is {keys.tokens}, but {model} brings its own "
            "tokenizer. Remove the key."
        )
    if not LEAST_WINDOW <= (window := keys.window or architecture.window) <= architecture.positions:
        raise ConfigError(
            f"{config.place(f'{path}.window')}: {path}.window is {window:,}, but {model} reads from "
            f"{LEAST_WINDOW} to {architecture.positions:,} tokens."
        )
    try:
        tokens = TokenizerSource(model, partial(hub.read_tokenizer, model, architecture))
        return replace(keys, tokens=tokens, window=window)
    except ValueError as error:
        raise entry.error(f"{model} reads text: {error}") from None


def _with_sparse_updates(config: Config) -> Config:
    """Unless the config says otherwise. A batch holds few of an encoder's tens of thousands of tokens."""
    train = config.written.values.get("train") if isinstance(config.written, Mapping) else None
    if isinstance(train, Mapping) and "embedding_updates" in train.values:
        return config
    return replace(config, train=replace(config.train, embedding_updates="sparse"))


def _for_sounds(keys: Keys, path: str, entry: Entry, encoder: Whisper, config: Config) -> Keys:
    model, given = _layer(entry).model, keys.audio or Audio()
    if not (keys.sound is not None if isinstance(keys, InputSettings) else holds_sound_files(keys)):
        raise entry.error(
            f"{model} reads sound files, and {path} gives none. Name a folder or a column of them."
        )
    audio = Audio.of_whisper(encoder.mels, given.normalize)
    clashes = {
        "audio": given not in (audio, Audio(normalize=given.normalize)),
        "scale": keys.scale not in (None, "none"),
        "bins": keys.bins,
    }
    if key := next(filter(clashes.get, clashes), None):
        raise ConfigError(
            f"{config.place(f'{path}.{key}')}: {model} brings its own features, which {path}.{key} would "
            f"change. Remove the key. Only {path}.audio.normalize can be set."
        )
    return replace(keys, audio=audio, scale="none")


def _for_images(
    keys: Keys,
    path: str,
    architecture: ImageArchitecture,
    config: Config,
    are_files: bool,
    earlier: Resize | None,
) -> Keys:
    """Arrays and tables of pixels are never resampled, so they keep their own size."""
    if keys.scale not in (None, "unit", "none"):
        raise ConfigError(
            f"{config.place(f'{path}.scale')}: {path}.scale is {keys.scale}, but a pretrained network scales "
            "its pixels as it was trained to. Remove the key."
        )
    if are_files:
        shape = keys.shape or (architecture.pixels, architecture.pixels, 3)
        resize = Resize("crop", architecture.interpolation, architecture.crop_fraction)
        if {"numbers", "masks"} & {config.head.goal, *(each.goal for each in config.data.targets)}:
            resize = Resize("stretch", resize.interpolation)  # A crop may cut off what is to be measured.
        keys = replace(keys, shape=shape, resize=keys.resize or earlier or resize)
    return replace(keys, scale=keys.scale or "unit")


def published_weights(network: Network, train: Examples, given: Weights) -> Weights:
    """Reads the weights of every member's `pretrained` entries, but for those that are `given` already."""
    weights, read = Weights(), dict[tuple[object, ...], list[Weights]]()
    for member in network.members:
        for position, entry in enumerate(member.entries):
            nodes = [node for node in member.nodes if node.path.startswith(f"{position}.")]
            if not isinstance(layer := entry.layer, Pretrained) or nodes[0].parameters[0].name in given:
                continue
            heads = _output_layer(member, position)
            if (key := (layer, nodes[0].shape, *(head.entry.layer for head in heads))) not in read:
                read[key] = _read(entry, layer, nodes, heads)
                frozen = ", and stays frozen" if entry.frozen else ""
                note(f"Entry {position} starts from {layer.model}{frozen}.")
            for node, values in zip((*nodes, *heads), read[key], strict=True):
                weights |= {p.name: values[name] for name, p in node.named_parameters.items()}
    if (
        read
        and isinstance(first := network.entries[0].layer, Pretrained)
        and isinstance(first.architecture, ImageArchitecture)
        and network.entries[0].source in (None, INPUT)
    ):
        _warn_of_units(train)
    return weights


def _output_layer(network: Network, position: int) -> list[Node]:
    """The head, if it takes its matrix from the language model at that position."""
    is_language_model = isinstance(_layer(network.entries[position]).architecture, LanguageModel)
    at = head_after(network.entries, position) if is_language_model else None
    return [node for node in network.heads if node.path == str(at) and "weight" in node.named_parameters]


def _read(entry: Entry, layer: Pretrained, nodes: list[Node], heads: list[Node]) -> list[Weights]:
    image = nodes[0].shape
    if isinstance(layer.architecture, ImageArchitecture) and (len(image) != 3 or image[2] != 3):
        raise entry.error(
            f"pretrained needs images of 3 channels, but is given {' × '.join(map(str, image))}.\n"
            "Give image files a data.shape that ends in 3. "
            "For grey arrays, put `concat: [input, input, input]` before it."
        )
    try:
        if isinstance(model := layer.architecture, LanguageModel):
            return hub.read_weights(layer, nodes + heads, [model.output_part(h.entry.layer) for h in heads])
        return hub.read_weights(layer, nodes)
    except InputError as error:
        raise type(error)(f"{entry.place}: {error}") from None


def _warn_of_units(train: Examples) -> None:
    first = train.take(np.arange(min(len(train), 16)))
    pixels = first.scaled()
    low, high = float(pixels.min()), float(pixels.max())
    if low < 0 or not 1.01 / 255 < high < 1.01:
        warn(
            f"A pretrained network takes pixels of 0 to 1, but after data.scale the first images run from "
            f"{low:.3g} to {high:.3g}. Save them as 0 to 255 or as 0 to 1, and leave the key out."
        )
