"""The config that `nettrain init` writes. Users' text enters it only through the YAML writer."""

import os
import textwrap
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from nettrain.config.yaml_text import dump
from nettrain.data.settings import DataSettings
from nettrain.recipes.choosing import Choice
from nettrain.recipes.survey.surveying import Survey

_COMMENTS = {
    "train": "Paths are relative to this file.",
    "valid": "Rows held out to judge the training by. Add `test` for a score that chooses nothing.",
    "label": "What to predict.",
    "tags": "What separates the tags of a row.",
    "target": "Trains on ln(1 + y), and predicts y.",
    "time": "Each network is validated on later rows than it learnt from.",
    "group": "Rows that share this column stay in one fold.",
    "categorical": "Codes, not quantities.",
    "files": "The column that gives each row's image or sound.",
    "weight": "How much each training row counts.",
    "id": "Copied to predictions, and not learnt from.",
    "augment": "Random changes to the training rows.",
    "ignore": "Left out.",
    "text": "Free text, learnt from by its words, pairs of words and pieces of words.",
    "sequence": "Whether, and how, the rows are sequences of steps.",
    "tokens": "What the text is cut into.",
    "window": "The most tokens, or steps of a training sound, that the network sees at once.",
    "audio": "How sounds become log-mel steps.",
    "label_tokens": "What a transcript is cut into.",
    "z_normalize": "Each number also gets an input scaled within its own sequence, to show its shape.",
    "bins": "Each number also gets an input for each of so many ranges, to learn sharp steps from.",
}
_LOG_ADVICE = [
    "# The target has a long tail. If errors matter in proportion to it, remove the next line's # mark.",
    "# target: log",
]


def config_text(choice: Choice, found: Survey, folder: Path) -> str:
    sections = {
        "data": _data(choice.data, folder) + _LOG_ADVICE * found.skewed,
        "network": [*choice.layers, f"# The head: {found.reason}.", f"- {choice.head}"],
        "train": choice.training,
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
        lines += (
            [f"# {_COMMENTS[key]}"] if key in _COMMENTS and not (key == "text" and settings.tokens) else []
        )
        lines.append(dump({key: value}).rstrip("\n"))
    return lines


def _given(settings: Any, folder: Path) -> dict[str, Any]:
    """The keys that differ from their defaults, as plain values."""

    def plain(value: Any) -> Any:
        if is_dataclass(value):
            keys = _given(value, folder)
            return keys[main] if list(keys) == [main := getattr(value, "main", "")] else keys
        if isinstance(value, Path):
            relative = os.path.relpath(value.parent.resolve() / value.name, folder.resolve())
            return relative if not relative.startswith("~") else f"./{relative}"
        return list(value) if isinstance(value, tuple) else value

    values = ((key, getattr(settings, key.name)) for key in fields(settings))
    return {key.name: plain(value) for key, value in values if value != key.default}
