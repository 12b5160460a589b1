"""Finding and reading a model that was saved: a run folder or an export."""

from dataclasses import replace
from pathlib import Path

from nettrain.errors import InputError, ModelError
from nettrain.notes import note
from nettrain.storage.checkpoint import read_checkpoint
from nettrain.storage.exports import current_manifest, read_raw, read_safetensors
from nettrain.storage.model import Model
from nettrain.storage.run_folder import RUNS, RunFolder, runs_newest_first
from nettrain.storage.sweep_folder import SweepFolder
from nettrain.storage.tensor_file import holds

CONFIG_SUFFIXES = (".yaml", ".yml")
MODEL_FORMS = "a run folder, an exported .bin or .safetensors file, or a .yaml config"


def newest_run(config: Path | None) -> Path:
    if config is not None and not config.is_file():
        raise InputError(f"{config} does not exist.\nGive {MODEL_FORMS}.")
    for folder, origin in runs_newest_first():
        if config is None or origin.config == config.resolve():
            note(f"Using {folder.path}, the newest run{f' of {config}' if config else ''}.")
            return folder.path
    if config is not None and (own := RunFolder(config.parent)).config == config and own.holds_run():
        return own.path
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
    if path.suffix.lower() == ".onnx":
        raise ModelError(f"{path} is for an ONNX runtime; nettrain does not read it.\nGive {MODEL_FORMS}.")
    if path.suffix.lower() == ".safetensors":
        return read_checkpoint(path).model if holds(path, "checkpoint") else read_safetensors(path)
    if path.suffix.lower() != ".json" and current_manifest(path).exists():
        return read_raw(path)
    return None


def read_run(folder: RunFolder) -> Model:
    if folder.student.exists() and (model := read_checkpoint(folder.student).model).distilled:
        return replace(model, first_pass=folder.checkpoint)
    return read_teacher(folder)


def read_teacher(folder: RunFolder) -> Model:
    """The run's model as it was before any `train.distill`."""
    if folder.refit.exists() and (model := read_checkpoint(folder.refit).model).refitted:
        return replace(model, first_pass=folder.checkpoint)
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
