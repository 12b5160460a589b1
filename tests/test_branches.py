"""A kind of input is one class, so few conditions elsewhere may ask which kind they have."""

import ast
import re
from pathlib import Path

from nettrain.data.inputs.kinds import INPUTS

PACKAGE = Path(__file__).parents[1] / "nettrain"
# The kinds themselves, the formats of files, the checks of a config, and what lies below all data
NOT_COUNTED = ("data/inputs/", "data/readers/", "data/settings.py", "layers/", "backends/")

# A column's `Words` is another class than the input of that name.
CLASSES = {kind.__name__ for kind in INPUTS.values()} - {"Words"}
READERS = {"StepReader", "SoundSteps", "ImageReader", "SentenceReader"}
ASKS = re.compile(
    r"\b(is_sequence|is_image|is_sound|is_running_text|predicts_itself)\b"
    r"|\.(sequences?|images?|tokens|sound|forecast)\b(?!\()"
    rf"|isinstance\([^,]+, [^)]*(?<!pa\.)\b({'|'.join(CLASSES | READERS)})\b"
)
# Whether the user has written a key is a question about the config.
KEY = re.compile(r"\b(settings|keys)\.(sequence|image|tokens|sound)\b|'[^']*'")


def conditions(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.If | ast.IfExp | ast.While):
            yield node.test
        elif isinstance(node, ast.comprehension):
            yield from node.ifs


def branches_on_a_kind():
    return [
        f"{name}:{condition.lineno}: {text}"
        for path in sorted(PACKAGE.rglob("*.py"))
        if not (name := path.relative_to(PACKAGE).as_posix()).startswith(NOT_COUNTED)
        for condition in conditions(path)
        if ASKS.search(KEY.sub("", text := ast.unparse(condition)))
    ]


def test_few_branches_ask_for_an_inputs_kind():
    found = branches_on_a_kind()
    assert any(each.startswith("data/loaders/__init__.py") for each in found)  # The count sees something.
    assert len(found) < 40, "\n".join(found)
