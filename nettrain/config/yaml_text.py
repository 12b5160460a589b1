"""YAML text to a tree and data to YAML text. PyYAML does the syntax; the types are left to the forms."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from nettrain.config.limits import check_size
from nettrain.config.scalars import NUMBER
from nettrain.config.tree import MAX_DEPTH, Mapping, Node, Scalar, Sequence, shown, too_deep
from nettrain.errors import ConfigError

MAX_BYTES = 1_000_000
QUICKLY_PARSED = 10_000  # characters, which take PyYAML a tenth of a second
STANDARD_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")
}
FALSE_SPACE = re.compile(r"[^#]*?([^\S \t])")  # such as the no-break space of text from a web page
QUOTE_ADVICE = "Put text in 'single quotes' if it starts with a sign such as # ? , * ! | or holds ': '."


def read_file(path: Path) -> Node:
    try:
        with path.open("rb") as file:
            content, size = file.read(MAX_BYTES + 1), os.fstat(file.fileno()).st_size
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Give the path of a YAML config.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(
            f"{path}: this file has {max(size, len(content)):,} bytes; the limit for a config is "
            f"{MAX_BYTES:,} (1 MB). If it is data, `nettrain init` writes a config for it."
        )
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8 text. Save the config as UTF-8.") from None
    return Parser(str(path), path.absolute().parent).parse(text)


class Loader(yaml.composer.Composer, yaml.resolver.BaseResolver):
    """Puts a parser's events together."""

    DEFAULT_SCALAR_TAG = "?"  # type: ignore[misc]  # Tells an untagged scalar from `!!str`.

    def __init__(self, parser: Any) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.BaseResolver.__init__(self)
        self.check_event, self.get_event = parser.check_event, parser.get_event
        self.peek_event = parser.peek_event


class Walked(NamedTuple):
    node: Node
    depth: int


class Parser:
    """Parses one text: a file, whose places have line numbers, or an override's value."""

    def __init__(self, name: str, folder: Path, numbered: bool = True) -> None:
        self.name, self.folder, self.numbered = name, folder, numbered
        self.walked: dict[yaml.Node, Walked] = {}

    def place(self, line_from_0: int) -> str:
        return f"{self.name}:{line_from_0 + 1}" if self.numbered else self.name

    def parse(self, text: str) -> Node:
        try:
            root = self.compose(text)
        except yaml.MarkedYAMLError as error:
            raise self.syntax_error(error, text) from None
        except yaml.reader.ReaderError as error:
            place = self.place(text.count("\n", 0, error.position))
            raise ConfigError(
                f"{place}: found the control character {text[error.position]!r}. Save it as UTF-8."
            ) from None
        except (ValueError, OverflowError):  # PyYAML hands a "\U…" escape to chr() unchecked.
            raise ConfigError(f"{self.name}: a \\U escape is out of range. Use 'single quotes'.") from None
        except RecursionError:
            raise too_deep(self.name) from None
        return self.walk(root, 1).node if root else Scalar(self.place(0), "")

    def compose(self, text: str) -> yaml.Node | None:
        """libyaml is ten times as fast. PyYAML's own parser says better what is wrong."""
        if yaml.__with_libyaml__ and len(text) > QUICKLY_PARSED:
            try:
                check_size(yaml.parse(text, yaml.CBaseLoader), self.place)
                return Loader(yaml.CBaseLoader(text)).get_single_node()
            except (yaml.YAMLError, UnicodeError) as error:
                if "nesting depth" in str(error):  # It looks ahead, and can meet its own limit before ours.
                    raise too_deep(self.name) from None
        check_size(yaml.parse(text, yaml.BaseLoader), self.place)
        return Loader(yaml.BaseLoader(text)).get_single_node()

    def syntax_error(self, error: yaml.MarkedYAMLError, text: str) -> ConfigError:
        # An open quote or bracket, or a key without its colon, is noticed only on some later line.
        opened = any(word in (error.context or "") for word in ("quoted", "flow", "simple key"))
        mark = (opened and error.context_mark) or error.problem_mark
        number = mark.line if mark else 0
        lines = [*text.splitlines(), ""]
        # A false space makes its line into text, and the fault may then show only on a later one.
        number = next((n for n, each in enumerate(lines[: number + 1]) if FALSE_SPACE.match(each)), number)
        line = lines[min(number, len(lines) - 1)]
        if found := FALSE_SPACE.match(line):
            advice = f"The line holds {found[1]!r}, which only looks like a space: type it again."
        elif line.startswith("```"):
            advice = "Remove the Markdown fence around the config."
        elif "\t" in line:
            advice = "YAML does not take tabs here: use spaces."
        elif "escape" in (error.problem or ""):
            advice = "A backslash is an escape in double quotes: use 'single quotes'."
        else:
            advice = f"Check the indentation, and that a space follows each colon and dash.\n{QUOTE_ADVICE}"
        cause = ", ".join(filter(None, (error.context, error.problem)))
        return ConfigError(f"{self.place(number)}: not valid YAML: {cause}.\n    {line[:200]}\n{advice}")

    def walk(self, source: yaml.Node, level: int) -> Walked:
        """Visits an anchor once however often it is used."""
        place = self.place(source.start_mark.line)
        if source not in self.walked and level <= MAX_DEPTH:
            self.walked[source] = self.convert(source, place, level)
        walked = self.walked.get(source)
        if walked is None or level + walked.depth - 1 > MAX_DEPTH:
            raise too_deep(place)
        return walked

    def convert(self, source: yaml.Node, place: str, level: int) -> Walked:
        if source.tag != "?" and source.tag not in STANDARD_TAGS:
            raise ConfigError(f"{place}: the tag {source.tag!r} has no meaning here. {QUOTE_ADVICE}")
        if isinstance(source, yaml.ScalarNode):
            if source.style in ("|", ">") and not source.value:
                raise ConfigError(f"{place}: a bare {source.style} starts a block of text. {QUOTE_ADVICE}")
            quoted = source.tag.endswith(":str") or (source.tag == "?" and bool(source.style))
            return Walked(Scalar(place, source.value, quoted, self.folder), 1)
        is_list = isinstance(source, yaml.SequenceNode)
        children = source.value if is_list else [value for _, value in source.value]
        walked = [self.walk(child, level + 1) for child in children]
        nodes = tuple(each.node for each in walked)
        if is_list:
            node: Node = Sequence(place, nodes)
        else:
            node = mapping(place, [self.walk(key, level + 1).node for key, _ in source.value], nodes)
        return Walked(node, 1 + max((w.depth for w in walked), default=0))


def mapping(place: str, keys: list[Node], values: tuple[Node, ...]) -> Mapping:
    own = Mapping(place, {}, {})
    merged: list[Node] = []
    for key, value in zip(keys, values, strict=True):
        if not isinstance(key, Scalar) or not (key.text or key.quoted):
            raise ConfigError(f"{key.place}: expected a key, but found {shown(key)}. {QUOTE_ADVICE}")
        if key.text == "<<" and not key.quoted:
            merged += list(value.items) if isinstance(value, Sequence) else [value]
        elif key.text in own.values:
            raise ConfigError(
                f"{key.place}: the key {key.text!r} is repeated; it was first set at "
                f"{own.key_places[key.text]}. Keep one of them."
            )
        else:
            own.values[key.text], own.key_places[key.text] = value, key.place
    for other in merged:
        if not isinstance(other, Mapping):
            raise ConfigError(f"{other.place}: `<<` merges in a mapping, but found {shown(other)}.")
        for name, value in other.values.items():
            own.values.setdefault(name, value)
            own.key_places.setdefault(name, other.key_places[name])
    return own


class Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Writes text, and also quotes `3e-3`, which is text to PyYAML but a number to us."""
        needs_quotes = NUMBER.fullmatch(text) or not text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if needs_quotes else None)

    def represent_items(self, items: list[Any]) -> yaml.SequenceNode:
        on_one_line = not any(isinstance(item, dict | list) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, on_one_line or None)


Dumper.add_representer(str, Dumper.represent_text)
Dumper.add_representer(list, Dumper.represent_items)


def dump(data: Any, inline_leaves: bool = False) -> str:
    style = None if inline_leaves else False
    return yaml.dump(
        data, Dumper=Dumper, sort_keys=False, allow_unicode=True, default_flow_style=style, width=110
    )


def one_line(data: Any) -> str:
    """Returns YAML on one line, as an override would give it."""
    text = yaml.dump(
        [data], Dumper=Dumper, sort_keys=False, allow_unicode=True, default_flow_style=True, width=MAX_BYTES
    )
    return text.strip()[1:-1]
