"""Writes a config as YAML with comments. Every value goes through the YAML library, which quotes it."""

import textwrap
from typing import Any

from nettrain.config.yaml_text import dump, one_line
from nettrain.recipes.recipe import Explained, Keys

_WIDTH = 106  # of a line, before it is indented


def to_yaml(config: Keys) -> str:
    header = "# Written by `nettrain init`. `nettrain describe` shows how the data is read.\n"
    return header + "\n".join(_section(name, section) for name, section in config.items())


def _section(name: str, section: Keys | list[Any]) -> str:
    items = section.items() if isinstance(section, dict) else ((None, entry) for entry in section)
    return f"{name}:\n" + textwrap.indent("".join(_item(*item) for item in items), "  ")


def _item(key: str | None, value: Any) -> str:
    """A key with its value or, without a key, an entry of the network."""
    if isinstance(value, Explained):
        comment = "".join(f"# {line}\n" for line in textwrap.wrap(value.reason, _WIDTH))
        return comment + textwrap.indent(_item(key, value.value), "# " if value.commented_out else "")
    item = value if key is None else {key: value}
    line = one_line(item)[1:-1] if isinstance(item, dict) and len(item) == 1 else one_line(item)
    if key is None:
        return f"- {line}\n" if len(line) <= _WIDTH else dump([item], inline_leaves=True)
    if len(line) <= _WIDTH:
        return f"{line}\n"
    return _section(one_line(key), value) if isinstance(value, dict) else dump(item)
