"""Every kind of input: which one a training file or a config means, and which keys go with it."""

from typing import Any

from nettrain.data.columns.roles import Roles, training_roles
from nettrain.data.inputs import running_text, vector, window  # noqa: F401  (they register)
from nettrain.data.inputs.base import INPUTS, Input
from nettrain.data.inputs.image import Image
from nettrain.data.inputs.main import MainInput
from nettrain.data.inputs.pieces import Pieces
from nettrain.data.inputs.series import Series
from nettrain.data.inputs.settings import KINDS, InputSettings
from nettrain.data.inputs.sound import Sound
from nettrain.data.inputs.table import Table
from nettrain.data.inputs.text import Text
from nettrain.data.inputs.words import WordPieces, Words
from nettrain.data.readers.rows import Reader
from nettrain.data.settings import DataSettings
from nettrain.errors import ConfigError, DataError, ModelError

__all__ = ["INPUTS", "input_from_json", "input_to_json", "named_kind", "recognise"]

# The first of these that claims a file reads it.
MAIN_KINDS: tuple[type[MainInput], ...] = (WordPieces, Words, Sound, Pieces, Text, Series, Image, Table)

# What is said after a file's name, of a key that its kind does not take
_REFUSALS = {
    "shape": " holds {noun}, which do not go with `data.shape`. Remove that.",
    "audio": " holds no sounds, so `data.audio` cannot apply. Remove it or, if a column names their files, "
    "set `data.files`.",
    "window": ": `data.window` needs sounds, or `data.tokens`. Set that, or remove it.",
    "z_normalize": ": `data.z_normalize` is for time series, and this holds none. Remove it. Sounds have "
    "`data.audio.normalize`.",
    "bins": " holds images, and `data.bins` is for tables. Remove it.",
    "variants": " is no table with columns of numbers, so `train.blend` cannot vary `data.scale` or "
    "`data.bins`. Compare them with `nettrain sweep`.",
    "masks": ": `time_mask` and `channel_mask` are for sequences of numbers, and these rows are not. Take "
    "them out of `data.augment`.",
    "augment": ": `data.augment` changes images, but these rows are not images. If each is one, set "
    "`data.shape: [height, width, channels]`. Sequences take only `time_mask`, `channel_mask` and `noise`.",
    "noise": " holds text, which has no numbers to add `noise` to. Take it out of `data.augment`.",
}
_OWN_KEYS = (*_REFUSALS, "resize", "folder", "start", "end", "duration", "tokens", "scale")


def recognise(
    reader: Reader, settings: DataSettings, stepwise: bool, earlier: MainInput | None = None
) -> tuple[type[MainInput], Reader, Roles]:
    """The kind of a training file's own rows, and their reader. `earlier` is of a model to train on from."""
    roles = training_roles(reader, settings)
    claims = ((kind, kind.claim(reader, roles, settings, stepwise, earlier)) for kind in MAIN_KINDS)
    kind, (reader, roles) = next((kind, opened) for kind, opened in claims if opened)
    if earlier and earlier.noun != kind.noun:
        raise DataError(
            f"{reader.name} is read as {kind.noun}, but the model learnt from {earlier.noun}. Give "
            "`data.sequence` and `data.tokens` as it had them, or train a new model."
        )
    if issubclass(kind, Series) and (roles.texts or settings.residency == "disk"):
        key = "text" if roles.texts else "residency: disk"
        raise DataError(f"{reader.name} holds sequences, which do not go with `data.{key}`. Remove that.")
    for key in _spare_keys(kind, settings.main_input(stepwise)):
        if key in _REFUSALS and not (earlier and key == "shape"):
            raise DataError(reader.name + _REFUSALS[key].replace("{noun}", "sequences"))
    return kind, reader, roles


def named_kind(name: str, settings: InputSettings) -> type[Input]:
    kind = INPUTS.get(settings.own_kind)
    if kind is None or (settings.kind and not kind.plugin):
        raise ConfigError(
            f"data.inputs.{name}: no plugin defines the kind {settings.kind!r}.\nStart with "
            f"`nettrain --plugin FILE.py`. These kinds are keys, as in {{image: COLUMN}}: {', '.join(KINDS)}."
        )
    for key in _spare_keys(kind, settings):
        spelt = {"masks": "augment.time_mask or channel_mask", "noise": "augment.noise"}.get(key, key)
        if key == "augment" and "noise" in kind.keys:
            spelt = "change of pictures under augment"
        raise ConfigError(
            f"data.inputs.{name}: an input of the kind {kind.kind} takes no {spelt}. Remove it."
        )
    return kind


def _spare_keys(kind: type[Input], settings: InputSettings) -> list[str]:
    """`augment` counts as three keys, since each part of it suits other kinds."""
    given: dict[str, Any] = {key: getattr(settings, key, None) for key in _OWN_KEYS}
    if augment := settings.augment:
        given |= {"augment": augment.changes_images, "masks": augment.masks, "noise": augment.noise}
    return [key for key, value in given.items() if value and key not in kind.keys]


def input_to_json(input: Input) -> dict[str, Any]:
    return {"kind": input.kind, **input.to_json()}


def input_from_json(record: dict[str, Any]) -> Input:
    if (kind := record["kind"]) not in INPUTS:
        raise ModelError(
            f"The model has an input of the kind {kind!r}, which a plugin defines.\nStart with `nettrain "
            "--plugin FILE.py`, or in Python call nettrain.plugins.load. A model never loads code by itself."
        )
    return INPUTS[kind].from_json(record)
