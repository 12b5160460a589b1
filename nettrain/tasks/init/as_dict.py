"""`init` for Python: data that may be in memory, and the config as a dict."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from nettrain.config.blend import AnyValue
from nettrain.config.yaml_text import Parser
from nettrain.data.keys import ColumnKey
from nettrain.errors import InputError
from nettrain.tasks.in_memory import with_data_saved
from nettrain.tasks.init.command import text_for
from nettrain.tasks.init.tables import Effort


def config_for(
    data: Mapping[str, Any],
    head: str | None,
    effort: Effort,
    label: Sequence[ColumnKey] = (),
    overrides: Sequence[str] = (),
    keep: Collection[str] = (),
) -> dict[str, Any]:
    """Rows in memory are looked at as the file that `train` will make of them, and stay in the config."""
    if effort not in get_args(Effort):
        raise InputError(f"effort must be one of {', '.join(get_args(Effort))}, but found {effort!r}.")
    with TemporaryDirectory(prefix="nettrain-") as folder:
        saved = with_data_saved({"data": data}, Path(folder))["data"]
        text = text_for(saved, label, overrides, head, effort, Path(), keep)
        in_memory = {
            name: data[name] for name in ("train", "valid", "test") if folder in repr(saved.get(name))
        }
    config: dict[str, Any] = AnyValue().read(Parser("init", Path()).parse(text), "")
    return config | {"data": config["data"] | in_memory}
