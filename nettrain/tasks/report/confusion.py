"""A confusion matrix at any size: counts for a few classes, a picture for many."""

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import UNKNOWN_LABEL
from nettrain.layers.heads.confusion import Confusion
from nettrain.tasks.report.charts import heat_map
from nettrain.tasks.report.markup import Html, joined, table, tag

MOST_CLASSES_IN_TABLE = 40
MOST_MISTAKES_LISTED = 20


def confusion_section(confusion: Confusion, split: str) -> Html:
    known = confusion.cells[:, 0] != UNKNOWN_LABEL
    cells, classes = confusion.cells[known], len(confusion.classes)
    caption = "Labels run down and predictions across."
    if unknown := confusion.cells[~known, 2].sum():
        caption += f" Left out: {unknown:,} rows whose label the model does not know."
    matrix = counts_table(confusion) if classes <= MOST_CLASSES_IN_TABLE else heat_map(cells, classes)
    mistakes = commonest_mistakes(cells, confusion.classes) if classes > 2 else ""
    heading = tag("h3", f"Confusion matrix on the {split} data")
    return joined([heading, tag("p", caption), tag("div", matrix, mistakes, class_="row")])


def counts_table(confusion: Confusion) -> Html:
    classes = confusion.classes
    heading = "upright" if max(map(len, classes)) > 3 and len(classes) > 4 else "level"
    rows = [
        tag("tr", tag("td"), *(tag("th", tag("span", name, title=name), class_=heading) for name in classes))
    ]
    for label, counts in zip(classes, confusion.matrix().tolist(), strict=True):
        total = sum(counts)
        cells = (
            cell(count, total, label, predicted) for predicted, count in zip(classes, counts, strict=True)
        )
        rows.append(tag("tr", tag("th", tag("span", label, title=label), scope="row"), *cells))
    return tag("div", tag("table", *rows, class_="confusion"), class_="scroll")


def cell(count: int, total: int, label: str, predicted: str) -> Html:
    if not count:
        return tag("td")
    depth = (count / total) ** 0.5  # Rare mistakes must still show.
    color = "31, 119, 180" if label == predicted else "214, 39, 40"
    tip = f"{label} taken for {predicted}: {count:,} of {total:,}"
    return tag("td", f"{count:,}", title=tip, style=f"background: rgba({color}, {0.6 * depth:.2f})")


def commonest_mistakes(cells: NDArray[np.int64], classes: tuple[str, ...]) -> str:
    wrong = cells[cells[:, 0] != cells[:, 1]]
    commonest = wrong[np.argsort(-wrong[:, 2], kind="stable")[:MOST_MISTAKES_LISTED]].tolist()
    rows = [[classes[label], classes[predicted], f"{count:,}"] for label, predicted, count in commonest]
    return table([["label", "most taken for", "rows"], *rows], text_columns=2) if rows else ""
