"""Scores as people read them."""

from typing import Any

from nettrain.cli._text import table

MOST_CLASSES_IN_MATRIX = 40


def score_line(score: dict[str, Any], counts: bool = True) -> str:
    def share(count: int) -> str:
        return f"{count / score['rows']:.2%}{f' ({count:,})' if counts else ''}"

    parts = [f"NLL {score['nll']:.4f}"] if "nll" in score else []
    parts += [f"top-{k} mistakes {share(count)}" for k, count in score.get("mistakes", {}).items()]
    if "neighbor_mistakes" in score:
        parts.append(f"neighbor mistakes {share(score['neighbor_mistakes'])}")
    if "auc" in score:
        parts.append(f"AUC {score['auc']:.4f}")
    parts += [f"{name.upper()} {score[name]:.6g}" for name in ("rmse", "mae") if name in score]
    return ", ".join([f"{score['rows']:,} rows", *parts] if counts else parts)


def confusion_tables(confusion: dict[str, Any]) -> str:
    names, matrix = confusion["classes"], confusion["matrix"]
    shares = [
        [name, f"{sum(row):,}", *("-" if share is None else f"{share:.2%}" for share in pair)]
        for name, row, *pair in zip(names, matrix, confusion["precision"], confusion["recall"], strict=True)
    ]
    if len(names) <= MOST_CLASSES_IN_MATRIX:
        counts = [[name, *map(str, row)] for name, row in zip(names, matrix, strict=True)]
        first = "Labels down, predictions across:\n" + table([["", *names], *counts])
    else:
        first = f"A matrix of {len(names):,} classes is too wide to print; --json gives it."
    return f"{first}\n\n{table([['class', 'rows', 'precision', 'recall'], *shares])}"
