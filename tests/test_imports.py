"""Imports point down the list of folders in docs/architecture.md."""

import ast
import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def levels():
    """From 0 at the top. What the list lacks lies below all that it has."""
    table = (
        (CHECKOUT / "docs/architecture.md")
        .read_text()
        .partition("| In `nettrain/` |")[2]
        .partition("\n\n")[0]
    )
    rows = [re.findall(r"`(\w+)(?:/|\.py)`", line.split("|")[1]) for line in table.splitlines()[2:]]
    return {name: level for level, names in enumerate(rows) for name in names}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and (parts := (node.module or "").split("."))[0] == "nettrain":
            yield from parts[1:2] or (alias.name for alias in node.names)


def test_no_folder_imports_one_above_it():
    level, package = levels(), CHECKOUT / "nettrain"
    assert {path.name for path in package.iterdir() if (path / "__init__.py").exists()} <= level.keys()
    upward = {
        (str(path.relative_to(package)), name)
        for path in package.rglob("*.py")
        if not (own := path.relative_to(package).parts[0].removesuffix(".py")).startswith("__")
        for name in imported(path)
        if level.get(name, len(level)) < level.get(own, len(level))
    }
    assert not upward
