"""Which run a `train` command continues, and whether it may."""

import json
from pathlib import Path

from nettrain.config import Config, differences
from nettrain.errors import ConfigError, DataError, InputError
from nettrain.notes import note
from nettrain.storage.checkpoint import Checkpoint, read_checkpoint
from nettrain.storage.model import Blueprint
from nettrain.storage.run_folder import Origin, RunFolder, runs_newest_first

MAY_CHANGE = (
    "train.epochs",
    "train.learning_rate",
    "train.weight_decay",
    "train.clip_norm",
    "train.patience",
    "train.checkpoint_every",
    "train.precision",
    "train.threshold",
    "train.distill",
    "train.pace",
    "data.test",
    "data.residency",
)
KNOWN_BY_CONTENT = ("data.train", "data.valid", "train.init")
START_AFRESH = "Undo the change, or start a new run: train.init can take this one's weights."


def run_to_resume(origin: Origin) -> Path | None:
    """The newest run that the same command started."""
    runs = [(folder, started) for folder, started in runs_newest_first() if started.config == origin.config]
    for folder, started in runs:
        if started.same_command(origin):
            return folder.path
    if runs:
        note(
            "No run was started with these overrides, so this is a new one. "
            f"To continue {runs[0][0].path} with them, add --out {runs[0][0].path}."
        )
    return None


def checkpoint_to_resume(folder: RunFolder, resume: bool, overwrite: bool) -> Checkpoint | None:
    if overwrite or not folder.holds_run():
        return None
    if not resume:
        raise InputError(
            f"{folder.path} already holds a run.\n"
            "Add --resume to continue it or --overwrite to replace it, or give another --out."
        )
    if folder.checkpoint.exists():
        checkpoint = read_checkpoint(folder.checkpoint)
        return (
            checkpoint if checkpoint.model.config.train.epochs else None
        )  # One of 0 has nothing to go on from.
    if folder.weights.exists():
        raise InputError(
            f"{folder.path} has weights, but its {folder.checkpoint.name} is gone, so it cannot be resumed.\n"
            "Start a new run from it with train.init, or replace it with --overwrite."
        )
    note(f"{folder.path} has no checkpoint yet, so training starts from the beginning.")
    return None


def allowed_changes(run: Path, old: Config, new: Config) -> list[str]:
    """A sentence for each change that a resume allows. Any other is refused."""
    allowed = []
    if new.train.teachers and new.train.teachers != old.train.teachers:
        raise ConfigError(
            f"{new.place('train.distill.teachers')}: cannot resume {run}: it has not trained these "
            f"train.distill.teachers.\n{START_AFRESH}"
        )
    for key, (before, after) in differences(old, new).items():
        change = first_change(key, before, after)
        if key in MAY_CHANGE:
            allowed.append(f"{change}.")
        elif key not in KNOWN_BY_CONTENT or not may_have_moved(key, old, new):
            raise ConfigError(
                f"{new.place(key)}: cannot resume {run}: {change}.\n{START_AFRESH}\n"
                f"On resume only these may change: {', '.join(MAY_CHANGE)}."
            )
    return allowed


def may_have_moved(key: str, old: Config, new: Config) -> bool:
    if key == "train.init":
        return bool(old.train.init and new.train.init and old.train.init.layers == new.train.init.layers)
    if key == "data.valid":
        return all(
            config.data.valid is not None and "valid" not in config.data.fractions for config in (old, new)
        )
    return True


def check_same_data(run: Path, old: Blueprint, new: Blueprint) -> None:
    for name, key in (("train", "data.train"), ("valid", "data.valid"), ("init", "train.init")):
        if old.fingerprints.get(name) != new.fingerprints.get(name):
            fractions = old.config.data.fractions != new.config.data.fractions
            raise DataError(
                f"{new.config.place(key)}: cannot resume {run}: {key} holds other "
                f"{'weights' if name == 'init' else 'rows'} than when the run began"
                f"{', since data.test takes another fraction of them' if fractions else ''}.\n{START_AFRESH}"
            )


def first_change(key: str, before: object, after: object) -> str:
    """Names the innermost key that differs, such as network.0.dense.size."""
    if isinstance(before, list) and isinstance(after, list) and key.startswith("network"):
        if len(before) != len(after):
            return f"{key} had {len(before)} entries and now has {len(after)}"
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict) and before.keys() == after.keys():
        part = next(part for part in before if repr(before[part]) != repr(after[part]))  # 1 is not true.
        return first_change(f"{key}.{part}", before[part], after[part])
    was, now = (
        "unset" if value is None else json.dumps(value, ensure_ascii=False) for value in (before, after)
    )
    return f"{key} was {was} and is now {now}"
