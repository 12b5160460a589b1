"""Scores as people read them."""

from typing import Any

from nettrain.cli._text import table

MOST_CLASSES_IN_MATRIX = 40


def score_line(score: dict[str, Any], counts: bool = True) -> str:
    from nettrain.layers.heads.scores import figures

    parts = []
    for figure in figures(score):
        rows = "" if figure.count is None else f"% ({figure.count:,})" if counts else "%"
        parts.append(f"{figure.title} {figure.text}{rows}")
    return ", ".join([f"{score['rows']:,} rows", *parts] if counts else parts)


def confusion_tables(confusion: dict[str, Any]) -> str:
    names, matrix = confusion["classes"], confusion.get("matrix")
    totals = map(sum, matrix) if matrix else confusion["rows"]
    shares = [
        [name, f"{total:,}", *("-" if share is None else f"{share:.2%}" for share in pair)]
        for name, total, *pair in zip(names, totals, confusion["precision"], confusion["recall"], strict=True)
    ]
    if matrix:
        counts = [[name, *map(str, row)] for name, row in zip(names, matrix, strict=True)]
        first = "Labels down, predictions across:\n" + table([["", *names], *counts])
    else:
        first = f"A matrix of {len(names):,} classes is too wide to print; --json gives it."
    return f"{first}\n\n{table([['class', 'rows', 'precision', 'recall'], *shares])}"
