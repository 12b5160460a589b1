"""Forms of single values. The key's type decides what a word means, so `no` can be text."""

import math
import os
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar

from nettrain.config.form import Form, Schema
from nettrain.config.tree import Node, Scalar, is_blank, is_null
from nettrain.errors import suggestion

DIGITS = "[0-9]+(?:_[0-9]+)*"
NUMBER = re.compile(rf"[-+]?(?:{DIGITS}(?:\.(?:{DIGITS})?)?|\.{DIGITS})(?:[eE][-+]?[0-9]{{1,4}})?")
TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class ScalarForm(Form):
    python_type: ClassVar[type]
    json_type: ClassVar[str]
    own_spelling: ClassVar[re.Pattern[str] | None] = None  # None: any text, quoted too
    rank = 0

    def fits(self, node: Node) -> bool:
        if not isinstance(node, Scalar):
            return False
        return not self.own_spelling or (not node.quoted and bool(self.own_spelling.fullmatch(node.text)))

    def read(self, node: Node, name: str) -> Any:
        if not isinstance(node, Scalar) or is_blank(node):
            raise self.refusal(node, name)
        value = self.parse(node)
        if value is None:
            raise self.refusal(node, name, self.advice(node.text))
        return value

    def parse(self, node: Scalar) -> Any:
        """The value, or None if the text is not one."""
        return node.text

    def advice(self, text: str) -> str:
        return ""

    def holds(self, value: Any) -> bool:
        return isinstance(value, self.python_type)

    def schema(self, definitions: Schema) -> Schema:
        return {"type": self.json_type}


class Boolean(ScalarForm):
    expected = "true or false"
    python_type, json_type = bool, "boolean"
    own_spelling = re.compile("true|True|TRUE|false|False|FALSE")

    def parse(self, node: Scalar) -> bool | None:
        return TRUTH.get(node.text.lower())


class Number(ScalarForm):
    expected = "a number"
    python_type: ClassVar[type] = float
    json_type = "number"
    # `20%` and `0,2` are meant as numbers: they get `advice`, and are not taken for a file's name.
    own_spelling = re.compile(rf"(?![-+]?0[0-9]){NUMBER.pattern}(?:,[0-9]+)? ?%?")

    def parse(self, node: Scalar) -> float | None:
        text = node.text.strip().replace("−", "-")
        return float(text) if NUMBER.fullmatch(text) and math.isfinite(float(text)) else None

    def advice(self, text: str) -> str:
        if "," in text:
            return "Write a decimal point and no thousands separator; a list goes in [brackets]."
        return "Write a percentage as a fraction, such as 0.1." if "%" in text else ""


class WholeNumber(Number):
    expected = "a whole number"
    python_type, json_type = int, "integer"
    own_spelling = re.compile("-?(?:0|[1-9][0-9]*)")

    def parse(self, node: Scalar) -> int | None:
        if super().parse(node) is None or re.fullmatch(r"[0-9]+\.000", node.text):  # 1.000 may be 1,000.
            return None
        exact = Decimal(node.text.strip().replace("−", "-"))
        return int(exact) if exact == int(exact) else None


class Text(ScalarForm):
    expected = "text"
    python_type, json_type = str, "string"
    rank = 1

    def schema(self, definitions: Schema) -> Schema:
        return {"type": ["string", "number", "boolean"]}  # An editor takes `010` and `no` for those.


class FilePath(ScalarForm):
    expected = "a path"
    python_type: ClassVar[type] = Path
    json_type = "string"
    rank = 1

    def fits(self, node: Node) -> bool:
        """Takes any text but a number. Even in quotes, `0.1` is more likely a fraction than a file."""
        return isinstance(node, Scalar) and not NUMBER.fullmatch(node.text)

    def parse(self, node: Scalar) -> Path | None:
        if not node.text or is_null(node) or re.search("[\0-\x1f]", node.text):
            return None
        path = node.folder / os.path.expanduser(node.text)
        # A linked file keeps its own name, whose suffix tells the format.
        return Path(os.path.normpath(Path(os.path.realpath(path.parent), path.name)))

    def advice(self, text: str) -> str:
        return "" if text.isprintable() else "A backslash is an escape in double quotes: use 'single quotes'."

    def write(self, value: Path) -> str:
        return str(value)


class NameOrFolder(FilePath):
    """OWNER/NAME is a name on the Hugging Face hub, unless there is such a folder. It is held as text."""

    expected = "a name on the Hugging Face hub or a folder"
    python_type: ClassVar[type] = str

    def parse(self, node: Scalar) -> Any:
        path = super().parse(node)
        is_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", node.text)
        return path and (node.text if is_name and not os.path.isdir(path) else str(path))


class Choice(ScalarForm):
    """One of some values. They are asked for at each use, since a plugin can add to them."""

    def __init__(self, values: Callable[[], Iterable[Any]]) -> None:
        self._values = values

    @property
    def values(self) -> dict[str, Any]:
        return {str(value): value for value in self._values()}

    @property
    def expected(self) -> str:  # type: ignore[override]
        return "one of " + ", ".join(v if v.isalnum() else repr(v) for v in self.values)

    def fits(self, node: Node) -> bool:
        return isinstance(node, Scalar) and node.text in self.values

    def parse(self, node: Scalar) -> Any:
        return self.values.get(node.text)

    def advice(self, text: str) -> str:
        nearest = suggestion(text.lower(), self.values)
        return nearest if nearest.endswith("?") else ""

    def holds(self, value: Any) -> bool:
        return value in self.values.values()

    def schema(self, definitions: Schema) -> Schema:
        return {"enum": list(self.values.values())}


class ScoreName(Choice):
    """`SCORE`, or `LABEL.SCORE` for one of several heads."""

    def fits(self, node: Node) -> bool:
        return isinstance(node, Scalar) and self.holds(node.text)

    def parse(self, node: Scalar) -> Any:
        return node.text if self.holds(node.text) else None

    def holds(self, value: Any) -> bool:
        return isinstance(value, str) and value.rpartition(".")[2] in self.values

    def schema(self, definitions: Schema) -> Schema:
        labelled = {"type": "string", "pattern": rf"\.({'|'.join(self.values)})$"}
        return {"anyOf": [super().schema(definitions), labelled]}
