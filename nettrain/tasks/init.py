"""`nettrain init`: a first config for a data file."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from nettrain.backends import why_no_gpu
from nettrain.config import TrainSettings, from_json, load_config
from nettrain.data.keys import ColumnKey
from nettrain.data.settings import DataSettings
from nettrain.errors import InputError, RunError
from nettrain.recipes.drafting import draft
from nettrain.recipes.heads import goal_of
from nettrain.recipes.recipe import Effort as Effort
from nettrain.recipes.recipe import plain
from nettrain.recipes.writing import to_yaml
from nettrain.storage.atomic import write_text
from nettrain.tasks.in_memory import with_data_saved


def init(
    data: Path,
    label: Sequence[ColumnKey] = (),
    overrides: Sequence[str] = (),
    *,
    output: Path | None = None,
    head: str | None = None,
    labels: Path | None = None,
    effort: Effort = "normal",
    time_limit: float | None = None,
) -> Path:
    """Writes the config only once its data has loaded, and returns its path."""
    output = output or Path(
        f"{Path(os.path.abspath(data)).name.lstrip('.').partition('.')[0] or 'config'}.yaml"
    )
    _refuse_existing(output)
    files = {"inputs": str(data), "labels": str(labels)} if labels else {"file": str(data)}
    settings = _settings({"train": files}, label, overrides, head)
    text = to_yaml(draft(settings, head, effort, _has_gpu(), output.parent, (), _checked(time_limit)))
    _refuse_existing(output)
    write_text(output, text)
    return output


def config_for(
    data: Mapping[str, Any],
    head: str | None,
    effort: Effort,
    label: Sequence[ColumnKey] = (),
    overrides: Sequence[str] = (),
    keep: Collection[str] = (),
    time_limit: float | None = None,
) -> dict[str, Any]:
    """Rows in memory are looked at as the file that `train` will make of them, and stay in the config."""
    if effort not in get_args(Effort):
        raise InputError(f"effort must be one of {', '.join(get_args(Effort))}, but found {effort!r}.")
    with TemporaryDirectory(prefix="nettrain-") as folder:
        saved = with_data_saved({"data": data}, Path(folder))["data"]
        settings = _settings(saved, label, overrides, head)
        drafted = draft(settings, head, effort, _has_gpu(), Path(), keep, _checked(time_limit))
        config: dict[str, Any] = plain(drafted)
        in_memory = {
            name: data[name] for name in ("train", "valid", "test") if folder in repr(saved.get(name))
        }
    return config | {"data": config["data"] | in_memory}


def with_horizon(overrides: Sequence[str], horizon: int | None) -> tuple[str, ...]:
    return tuple(overrides) if horizon is None else (f"data.forecast.horizon={horizon}", *overrides)


def _checked(time_limit: float | None) -> float | None:
    train: TrainSettings = from_json(TrainSettings, {"time_limit": time_limit}, "--time-limit")
    return train.time_limit


def _has_gpu() -> bool:
    try:
        return why_no_gpu() is None
    except RunError:
        return False  # A driver that fails is for `train` to report.


def _refuse_existing(output: Path) -> None:
    if os.path.lexists(output):
        raise InputError(f"{output} exists, and init never replaces a file. Give another name with -o.")


def _settings(
    data: Mapping[str, Any], label: Sequence[ColumnKey], overrides: Sequence[str], head: str | None
) -> DataSettings:
    if others := [override for override in overrides if not override.startswith("data.")]:
        raise InputError(
            f"init takes only `data` keys, not {others[0]!r}. Edit the rest in the config that it writes."
        )
    # An unknown head is a fault of the option, and not of a config.
    if goal_of(head) == "future" and not any(each.startswith("data.forecast") for each in overrides):
        raise InputError("--head forecast needs to know how many steps ahead. Give --horizon.")
    # With no head in the network, the `data` keys of every head pass.
    settings = load_config({"data": data, "network": [head or "relu"]}, overrides).data
    return replace(settings, label=label[0] if len(label) == 1 else tuple(label)) if label else settings
