"""What a `pretrained` entry brings to a run: its architecture, the form of its images, and its weights."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from nettrain.config import Config
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.readers import holds_image_files
from nettrain.data.settings import DataSettings
from nettrain.data.source import Resize
from nettrain.errors import ConfigError, InputError
from nettrain.examples import Examples
from nettrain.network import Entry, Network, Node
from nettrain.network.entries import wire
from nettrain.network.pretrained import Architecture, Pretrained, with_known_architectures
from nettrain.notes import note, warn
from nettrain.plan import Shape
from nettrain.spec import INPUT
from nettrain.storage import hub
from nettrain.storage.formats import Weights

Keys = TypeVar("Keys", DataSettings, InputSettings)


def with_architectures(config: Config, earlier: Config | None = None) -> Config:
    """Fills in each `pretrained` entry, and the `data` keys that it brings for the images that it reads.

    What an `earlier` config says of the same model is taken from there, so a run needs the hub only once.
    """

    def filled(entry: Entry) -> Entry:
        if not isinstance(layer := entry.layer, Pretrained) or layer.architecture:
            return entry
        try:
            architecture = hub.read_architecture(layer.model)
        except InputError as error:
            raise type(error)(f"{entry.place}: {error}") from None
        return replace(entry, layer=replace(layer, architecture=architecture))

    if not any(isinstance(entry.layer, Pretrained) for entry in config.network):
        return config
    entries = with_known_architectures(config.network, earlier.network if earlier else ())
    config = replace(config, network=tuple(map(filled, entries)))
    data, old = config.data, {INPUT: earlier.data, **earlier.data.inputs} if earlier else {}
    for name, architecture in _readers(config).items():
        resize = getattr(old.get(name), "resize", None)
        if name == INPUT:
            data = _for_images(data, "data", architecture, config, holds_image_files(data), resize)
        elif (own := data.inputs[name]).image is not None:
            own = _for_images(own, f"data.inputs.{name}", architecture, config, True, resize)
            data = replace(data, inputs=data.inputs | {name: own})
    return replace(config, data=data)


def _readers(config: Config) -> dict[str, Architecture]:
    """For each of the data's inputs, the first pretrained network that it leads to."""
    source, found = {name: name for name in (INPUT, *config.data.inputs)}, dict[str, Architecture]()
    for link in wire(config.network, config.data.inputs)[0]:
        source[link.path], layer = source[link.inputs[0]], config.network[int(link.path.split(".")[0])].layer
        if isinstance(layer, Pretrained) and layer.architecture:
            found.setdefault(source[link.path], layer.architecture)
    return found


def _for_images(
    keys: Keys, path: str, architecture: Architecture, config: Config, are_files: bool, earlier: Resize | None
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
        if "numbers" in (config.head.goal, *(each.goal for each in config.data.targets)):
            resize = Resize("stretch", resize.interpolation)  # A crop may cut off what is to be measured.
        keys = replace(keys, shape=shape, resize=keys.resize or earlier or resize)
    return replace(keys, scale=keys.scale or "unit")


def published_weights(network: Network, train: Examples, given: Weights) -> Weights:
    """For every member's `pretrained` entries, but those that are `given` weights already."""
    weights, read = Weights(), dict[tuple[Pretrained, Shape], list[Weights]]()
    for member in network.members:
        for position, entry in enumerate(member.entries):
            nodes = [node for node in member.nodes if node.path.startswith(f"{position}.")]
            if not isinstance(layer := entry.layer, Pretrained) or nodes[0].parameters[0].name in given:
                continue
            if (key := (layer, nodes[0].shape)) not in read:
                read[key] = _read(entry, layer, nodes)
                note(f"Entry {position} starts from {layer.model}{', and stays frozen' * entry.frozen}.")
            for node, values in zip(nodes, read[key], strict=True):
                weights |= {p.name: values[name] for name, p in node.named_parameters.items()}
    if (
        read
        and isinstance(network.entries[0].layer, Pretrained)
        and network.entries[0].source in (None, INPUT)
    ):
        _warn_of_units(train)
    return weights


def _read(entry: Entry, layer: Pretrained, nodes: list[Node]) -> list[Weights]:
    assert layer.architecture
    if len(image := nodes[0].shape) != 3 or image[2] != 3:
        raise entry.error(
            f"pretrained needs images of 3 channels, but is given {' × '.join(map(str, image))}.\n"
            "Give image files a data.shape that ends in 3. "
            "For grey arrays, put `concat: [input, input, input]` before it."
        )
    try:
        return hub.read_weights(layer.model, layer.architecture, nodes)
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
