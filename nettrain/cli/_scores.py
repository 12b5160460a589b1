"""Scores as people read them."""

from typing import Any

from nettrain.cli._text import printable, table

MOST_CLASSES_IN_MATRIX = 40
LONGEST_CELL = 80


def score_line(score: dict[str, Any], counts: bool = True) -> str:
    from nettrain.layers.heads.scores import figures

    parts = []
    for figure in figures(score):
        rows = "" if figure.count is None else f"% ({figure.count:,})" if counts else "%"
        parts.append(f"{figure.title} {figure.text}{rows}")
    unit = "steps" if "sequences" in score else "rows"
    return ", ".join([f"{score['rows']:,} {unit}", *parts] if counts else parts)


def summary(score: dict[str, Any]) -> str:
    """A line with the baseline beside it, and then one for each of several heads."""
    whole = {name: value for name, value in score.items() if name != "heads"}
    baseline = f"; baseline: {score_line(score['baseline'], counts=False)}" if "baseline" in score else ""
    heads = (f"\n  {printable(label)}: {summary(own)}" for label, own in score.get("heads", {}).items())
    return score_line(whole) + baseline + "".join(heads)


def details(score: dict[str, Any]) -> str:
    """What `eval` prints, with a paragraph for each of several heads."""
    whole = {name: value for name, value in score.items() if name != "heads"}
    lines = "\n".join([score_line(whole), *further_lines(score)])
    confusion = [confusion_tables(score["confusion"])] if "confusion" in score else []
    heads = (f"{printable(label)}: {details(own)}" for label, own in score.get("heads", {}).items())
    worst = [worst_table(score["worst"])] if score.get("worst") else []
    return "\n\n".join([lines, *confusion, *heads, *worst])


def worst_table(rows: list[dict[str, Any]]) -> str:
    from nettrain.tasks.analysis.worst import cell_text

    names = list(rows[0])
    lines = [[cell_text(value, LONGEST_CELL) for value in row.values()] for row in rows]
    return "The rows of the highest loss:\n" + table([names, *lines], names.index("loss"))


def further_lines(score: dict[str, Any]) -> list[str]:
    """How the positive class fares, and what guessing gets."""

    def listed(**titles: str) -> str:
        return ", ".join(f"{title} {score[name]:.4f}" for name, title in titles.items() if name in score)

    lines = []
    if "positive" in score:
        figures = listed(average_precision="average precision", brier="Brier score")
        lines.append(f"positive class {score['positive']!r}: {figures}")
    if "threshold" in score:
        figures = listed(precision="precision", recall="recall", balanced_accuracy="balanced accuracy")
        lines.append(f"from a probability of {score['threshold']:.4g}: {figures}")
    if by_class := score.get("iou_by_class"):
        lines.append("IoU by class: " + ", ".join(f"{name!r} {iou:.4f}" for name, iou in by_class.items()))
    if "baseline" in score:
        guess = "always the commonest class" if score.keys() & {"mistakes", "iou"} else "always the mean"
        guess = "the seasonal naive forecast" if "mase" in score else guess
        lines.append(f"baseline, {guess}: {score_line(score['baseline'], counts=False)}")
    return lines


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
