"""What a MODEL argument means: a run folder, an export, or a config."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

from nettrain.config import Config, differences, load_config, to_json
from nettrain.data.source import Reading
from nettrain.errors import ConfigError, InputError, ModelError
from nettrain.notes import note, warn
from nettrain.storage.bare import read_bare_network
from nettrain.storage.exports import manifest_path
from nettrain.storage.members import network_of
from nettrain.storage.model import Model
from nettrain.tasks.analysis.baseline import prior_of
from nettrain.tasks.distilling.student import student_config
from nettrain.tasks.models.matching import check_same_layers, check_same_members, layers_of
from nettrain.tasks.models.neighbors import with_known_goal
from nettrain.tasks.models.pretrained import with_architectures
from nettrain.tasks.models.saved import CONFIG_SUFFIXES, MODEL_FORMS, newest_run, read_saved
from nettrain.tasks.models.starting import Start, load_data

READING_KEYS = tuple(key.name for key in fields(Reading))


def open_model(path: Path | None = None, weights: Path | None = None, overrides: Sequence[str] = ()) -> Model:
    """A config stands for its newest run, unless `weights` are given for it; None for the newest of all."""
    if weights is not None:
        if path is None or path.is_dir() or path.suffix.lower() in (".bin", ".safetensors"):
            raise InputError(
                "--weights goes with a config, which says what network the file holds: CONFIG --weights FILE."
            )
        return with_weights(load_config(path, overrides), weights)
    if path is None or path.suffix.lower() in CONFIG_SUFFIXES:
        path = newest_run(path)
    if model := read_saved(path):
        return with_overrides(model, overrides) if overrides else model
    if path.suffix.lower() == ".bin":
        raise ModelError(
            f"{path} has no manifest {manifest_path(path).name} beside it to say what network it holds.\n"
            f"Put the manifest back, or name the config: CONFIG --weights {path}."
        )
    raise ModelError(f"{path} is not a model.\nGive {MODEL_FORMS} first, and any data after it.")


def with_weights(config: Config, weights: Path) -> Model:
    saved = read_saved(weights)
    if saved and saved.distilled and config.train.distill:
        config = student_config(config, saved.encoding)
    earlier = saved.config if saved else None
    config = with_known_goal(with_architectures(config, earlier), earlier)
    if config.train.is_blend or (saved and saved.members):
        return blend_of(config, saved, weights)
    if saved:
        network = network_of(config, saved.encoding.signature)
        check_same_members(network, saved.network, weights, config.place("train.ensemble"))
        check_same_layers(
            network, saved.network, weights, None, f"Give {weights} as the model, with no config."
        )
        return reading_as(config, saved).as_network(network)
    dataset = load_data(config, Start.of(config))
    network = network_of(config, dataset.encoding.signature)
    tensors = read_bare_network(weights, config, network)
    fixed = None if isinstance(config.train.threshold, str) else config.train.threshold
    if fixed != config.train.threshold:
        warn(
            f"The threshold that training chose was in the manifest, which {weights} lacks. Give --threshold."
        )
    note(f"{weights} has no manifest, so only its length was checked against the network.")
    return Model(
        config, dataset.encoding, network, {}, tensors, prior=prior_of(config.head, dataset), threshold=fixed
    ).deduplicated()


def blend_of(config: Config, saved: Model | None, weights: Path) -> Model:
    """A blend's config does not say which members training kept, so the saved model must."""
    if saved is None:
        raise ModelError(
            f"{weights} has no manifest, and {config.place('train.blend')} trains a blend, whose members "
            f"only the manifest lists.\nPut {manifest_path(weights).name} back, or export the run again."
        )
    tried = {repr(layers_of(each)) for each in network_of(config, saved.encoding.signature).members}
    if any(repr(layers_of(member)) not in tried for member in saved.network.members):
        raise ModelError(
            f"{config.place('network')}: the weights in {weights} belong to another network.\n"
            f"Give {weights} as the model, with no config."
        )
    return reading_as(replace(saved.config, data=config.data), saved)


def with_overrides(model: Model, overrides: Sequence[str]) -> Model:
    """Overrides may say where files are and how to read them, but cannot change what was learnt."""
    old = model.config
    new = load_config(to_json(old), overrides)
    free = [*READING_KEYS, "label_map"]
    if not model.encoding.schema.labels:  # An index learner's neighbours have labels, though it had none.
        free.append("label")
    if new.data.fractions == old.data.fractions:  # Other fractions would score rows that were trained on.
        free += ["train", "valid", "test"]
    for key in differences(old, new):
        if key not in (f"data.{name}" for name in free):
            raise ConfigError(
                f"{key} was fixed when the model was trained, so it cannot be overridden here.\n"
                f"These data keys can: {', '.join(free)}."
            )
    return reading_as(new, model)


def reading_as(config: Config, model: Model) -> Model:
    """The model with its inputs as they were trained, but reading files as `config` says."""
    changed = differences(model.config, config)
    keys = {name: getattr(config.data, name) for name in READING_KEYS if f"data.{name}" in changed}
    reading, label_map = replace(model.encoding.reading, **keys), dict(config.data.label_map or {})
    return replace(
        model, config=config, encoding=replace(model.encoding, reading=reading, label_map=label_map)
    )
