"""The config that `nettrain init` writes. Users' text enters it only through the YAML writer."""

import math
import os
import textwrap
from dataclasses import fields
from pathlib import Path
from typing import Any

from nettrain.config.yaml_text import dump
from nettrain.data.settings import DataSettings, Source
from nettrain.examples import Signature

_COMMENTS = {
    "train": "Paths are relative to this file.",
    "valid": "Rows held out to choose the best epoch. Add `test` for a score that chooses nothing.",
    "label": "What to predict.",
    "id": "Copied to predictions, and not learnt from.",
    "ignore": "Left out.",
}
_STEPS = 10_000  # about what a table's run takes at most, whatever its size


def config_text(settings: DataSettings, signature: Signature, head: str, reason: str, folder: Path) -> str:
    sections = {
        "data": _data(settings, folder),
        "network": [*_layers(signature, head), f"# The head: {reason}.", f"- {head}"],
        "train": _training(signature, settings.valid is not None),
    }
    body = (f"{name}:\n" + textwrap.indent("\n".join(lines), "  ") for name, lines in sections.items())
    return (
        "# Written by `nettrain init`. `nettrain describe` shows how the data is read.\n"
        + "\n\n".join(body)
        + "\n"
    )


def _data(settings: DataSettings, folder: Path) -> list[str]:
    lines = []
    for key, value in sorted(_given(settings, folder).items(), key=lambda item: item[0] not in _COMMENTS):
        lines += [f"# {_COMMENTS[key]}"] if key in _COMMENTS else []
        lines.append(dump({key: value}).rstrip("\n"))
    return lines


def _given(settings: DataSettings | Source, folder: Path) -> dict[str, Any]:
    """The keys that differ from their defaults, as plain values."""

    def plain(value: Any) -> Any:
        if isinstance(value, Source):
            keys = _given(value, folder)
            return keys["file"] if list(keys) == ["file"] else keys
        if isinstance(value, Path):
            relative = os.path.relpath(value.parent.resolve() / value.name, folder.resolve())
            return relative if not relative.startswith("~") else f"./{relative}"
        return list(value) if isinstance(value, tuple) else value

    values = ((key, getattr(settings, key.name)) for key in fields(settings))
    return {key.name: plain(value) for key, value in values if value != key.default}


def _layers(signature: Signature, head: str) -> list[str]:
    width = 128 if signature.rows < 2000 else 256 if signature.rows < 100_000 else 512
    features = ["# The features that `nettrain embed` gives.", "- dense: 128"] * (head == "index_learner")
    if len(signature.shape) == 3:
        return [*_convolutions(signature.shape), *features]
    return [
        "# Softly clips outliers, so that no one value can swamp the rest.",
        "- expr: x / sqrt(1 + sqr(x / 3))",
        "# Wider or more rounds fit more; dropout guards against learning rows by heart.",
        "- repeat:",
        "    times: 3",
        "    layers:",
        f"      - dense: {width}",
        "      - silu",
        *["      - dropout: 0.1"] * (head != "mse"),
        *features,
    ]


def _convolutions(shape: tuple[int, ...]) -> list[str]:
    lines = ["# Each round halves the height and width, and doubles the filters."]
    side, filters = min(shape[:2]), 32
    while True:
        lines += [f"- conv: {{filters: {filters}, bias: false}}", "- batch_norm", "- relu"]
        lines += ["- max_pool: 2"] * (side > 1)
        side, filters = side // 2, min(2 * filters, 256)
        if side <= 4:
            return [*lines, "- dense: 128", "- relu", "- dropout: 0.2"]


def _training(signature: Signature, has_validation: bool) -> list[str]:
    rows = signature.rows
    batch_size = min(max(2 ** round(math.log2(rows) / 2), 16), 1024)
    steps = _STEPS // 4 if len(signature.shape) == 3 else _STEPS
    epochs = min(max(steps // math.ceil(rows / batch_size), 10), 200)
    lines = [f"epochs: {epochs}", f"batch_size: {batch_size}", "learning_rate: 0.003", "weight_decay: 0.05"]
    if has_validation:
        lines += [
            "# Stop after this many epochs without a better validation score.",
            f"patience: {epochs // 2}",
        ]
    return ["# AdamW, with a learning rate that falls along a cosine.", *lines]
