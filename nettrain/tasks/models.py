"""What a MODEL argument means: a run folder, an export, or a config."""

from dataclasses import replace
from pathlib import Path

from nettrain import data
from nettrain.config import Config, load_config
from nettrain.errors import InputError, ModelError
from nettrain.notes import note
from nettrain.storage.checkpoint import read_checkpoint
from nettrain.storage.exports import manifest_path, read_raw, read_safetensors
from nettrain.storage.model import Model, network_of
from nettrain.storage.raw import read_bare
from nettrain.storage.run_folder import RUNS, RunFolder, runs_newest_first
from nettrain.storage.sweep_folder import SweepFolder
from nettrain.storage.tensor_file import holds
from nettrain.tasks.matching import check_same_layers, check_same_members
from nettrain.tasks.prepare import goal_of

CONFIG_SUFFIXES = (".yaml", ".yml")
MODEL_FORMS = "a run folder, an exported .bin or .safetensors file, or a .yaml config"


def open_model(path: Path | None = None, weights: Path | None = None) -> Model:
    """A config stands for its newest run, unless `weights` are given for it; None for the newest of all."""
    if weights is not None:
        if path is None or path.is_dir() or path.suffix.lower() in (".bin", ".safetensors"):
            raise InputError(
                "--weights goes with a config, which says what network the file holds: CONFIG --weights FILE."
            )
        return with_weights(load_config(path), weights)
    if path is None or path.suffix.lower() in CONFIG_SUFFIXES:
        path = newest_run(path)
    if model := read_saved(path):
        return model
    if path.suffix.lower() == ".bin":
        raise ModelError(
            f"{path} has no manifest {manifest_path(path).name} beside it to say what network it holds.\n"
            f"Put the manifest back, or name the config: CONFIG --weights {path}."
        )
    raise ModelError(f"{path} is not a model.\nGive {MODEL_FORMS} first, and any data after it.")


def newest_run(config: Path | None) -> Path:
    if config is not None and not config.is_file():
        raise InputError(f"{config} does not exist.\nGive {MODEL_FORMS}.")
    for folder, origin in runs_newest_first():
        if config is None or origin.config == config.resolve():
            note(f"Using {folder.path}, the newest run{f' of {config}' if config else ''}.")
            return folder.path
    raise ModelError(
        f"There is no run{f' of {config}' if config else ''} under {RUNS}/.\n"
        "Train first, give the run's folder, or give a config with --weights FILE."
    )


def read_saved(path: Path) -> Model | None:
    """A run or an export; None for a file that has nothing to say what it holds."""
    if path.is_dir():
        return read_run(RunFolder(path))
    if not path.exists():
        raise ModelError(f"{path} does not exist.\nCheck the path.")
    if path.suffix.lower() == ".safetensors":
        return read_checkpoint(path).model if holds(path, "checkpoint") else read_safetensors(path)
    if path.suffix.lower() != ".json" and manifest_path(path).exists():
        return read_raw(path)
    return None


def read_run(folder: RunFolder) -> Model:
    if folder.checkpoint.exists():
        checkpoint = read_checkpoint(folder.checkpoint)
        if not folder.scores.exists():
            epochs = checkpoint.metrics.count("\n")
            note(f"{folder.path} has not finished: using its weights so far, after {epochs} whole epochs.")
        return checkpoint.model
    if folder.weights.exists():
        return read_raw(folder.weights)
    if members := SweepFolder(folder.path).members():
        raise ModelError(f"{folder.path} is a sweep.\nGive one of its runs, such as {members[0]}.")
    if folder.holds_run():
        raise ModelError(
            f"{folder.path} has no checkpoint yet, so it has no trained weights.\n"
            "Wait for its first checkpoint, or if it has stopped, train it with --resume."
        )
    raise ModelError(
        f"{folder.path} is not a run folder: it has no {folder.checkpoint.name}.\nGive {MODEL_FORMS}."
    )


def with_weights(config: Config, weights: Path) -> Model:
    if saved := read_saved(weights):
        network = network_of(config, saved.encoding.signature)
        check_same_members(network, saved.network, weights, config.place("train.ensemble"))
        check_same_layers(
            network, saved.network, weights, None, f"Give {weights} as the model, with no config."
        )
        return replace(saved, config=config, network=network)
    dataset = data.load(config.data, goal_of(config))
    network = network_of(config, dataset.encoding.signature)
    tensors = read_bare(weights, network.parameters)
    note(f"{weights} has no manifest, so only its length was checked against the network.")
    return Model(config, dataset.encoding, network, {}, tensors)
