"""Writes a config as YAML with comments. Every value goes through the YAML library, which quotes it."""

import textwrap
from typing import Any

from nettrain.config.yaml_text import dump, one_line
from nettrain.recipes.recipe import Explained, Keys

_WIDTH = 106  # of a line, before it is indented


def to_yaml(config: Keys) -> str:
    sections = []
    for name, section in config.items():
        items = section.items() if isinstance(section, dict) else ((None, entry) for entry in section)
        sections.append(f"{name}:\n" + textwrap.indent("".join(_item(*item) for item in items), "  "))
    header = "# Written by `nettrain init`. `nettrain describe` shows how the data is read.\n"
    return header + "\n".join(sections)


def _item(key: str | None, value: Any) -> str:
    """A key with its value or, without a key, an entry of the network."""
    if isinstance(value, Explained):
        comment = "".join(f"# {line}\n" for line in textwrap.wrap(value.reason, _WIDTH))
        return comment + textwrap.indent(_item(key, value.value), "# " * value.commented_out)
    item = {key: value} if key else value
    line = one_line(item)[1:-1] if isinstance(item, dict) and len(item) == 1 else one_line(item)
    if len(line) > _WIDTH:
        return dump(item if key else [item], inline_leaves=key is None)
    return f"{line}\n" if key else f"- {line}\n"
