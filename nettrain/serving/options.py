"""The options of each route, which are keys of the JSON body or of the query."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nettrain.errors import InputError, suggestion
from nettrain.serving.rows import SCALARS


class Option(NamedTuple):
    type: str  # as JSON Schema calls it
    help: str


OPTIONS = {
    "predict": {
        "probabilities": Option("boolean", "Add a p_CLASS column for each class"),
        "threshold": Option("number", "Of two classes, call a row the rarer one from this probability"),
    },
    "forecast": {},
    "embed": {
        "layer": Option("string", "The named entry whose outputs are wanted. Default: the head's input")
    },
    "generate": {
        "prompt": Option("string", "The text to go on from"),
        "length": Option("integer", "Tokens to add. Default: 500"),
        "temperature": Option("number", "Divides the logits; 0 takes the likeliest token. Default: 1"),
        "top_k": Option("integer", "Draw only among so many of the likeliest tokens"),
        "top_p": Option("number", "Draw only among the fewest tokens whose probabilities add up to this"),
        "seed": Option("integer", "Fixes the draws. Default: 0"),
    },
}
_TRUTHS = {"true": True, "1": True, "": True, "false": False, "0": False}
_PARSERS: dict[str, Any] = {
    "boolean": lambda text: _TRUTHS[text.lower()],
    "integer": int,
    "number": float,
    "string": str,
}


def parse_options(route: str, given: Mapping[str, Any]) -> dict[str, Any]:
    known, options = OPTIONS[route], {}
    for name, value in given.items():
        if name not in known:
            raise InputError(f"/{route} has no option {name[:60]!r}. {suggestion(name[:60], known)}")
        try:
            if type(value) not in SCALARS:
                raise ValueError
            if value is not None:
                options[name] = _PARSERS[known[name].type](str(value))
        except (ValueError, KeyError):
            raise InputError(f"The option {name} must be of the type {known[name].type}.") from None
    return options
