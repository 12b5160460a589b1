"""Chooses the separator that explains a text table's first lines best."""

import re

from nettrain.data.columns.numbers import looks_numeric
from nettrain.data.readers.text.header import JUDGED_CELLS, JUDGED_ROWS, TITLE_LINES, count_names, usual_width
from nettrain.data.readers.text.records import Record
from nettrain.data.source import WHITESPACE

SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)  # Where two suit a file equally, the earlier wins.


def best_separator(splits: dict[str, list[Record]], names: tuple[str, ...]) -> str:
    def regularity(separator: str) -> float:
        widths = [len(record.cells) for record in splits[separator]]
        return widths.count(usual_width(splits[separator])) / max(len(widths), 1)

    def merit(separator: str) -> tuple[float, ...]:
        records = splits[separator]
        width = usual_width(records)
        body = [record for record in records[-JUDGED_ROWS:] if len(record.cells) == width]
        cells = [cell for record in body for cell in record.cells[:JUDGED_CELLS] if cell]
        numeric = sum(map(looks_numeric, cells)) / max(len(cells), 1)
        found = max(
            (count_names(record, names) for record in records[:TITLE_LINES] if record.filled > 1), default=0
        )
        # Spaces also lie inside cells, so they must explain the file much better than a separator does.
        handicap = 0.4 * (separator == WHITESPACE)
        return (
            found,
            width > 1 and regularity(separator) > 0.5,
            width > 1,
            regularity(separator) + numeric - handicap,
        )

    best = max(splits, key=merit)
    if best == "\t" and WHITESPACE in splits and _doubled_for_alignment(splits["\t"]):
        return WHITESPACE
    if best == "," and WHITESPACE in splits and _commas_are_decimal(splits[WHITESPACE]):
        return WHITESPACE
    if len(splits) > 1 and _is_one_column(splits, names):
        return "\t"
    return best


def _doubled_for_alignment(records: list[Record]) -> bool:
    """Rows of different lengths that agree once their empty cells are dropped."""
    widths = {len(record.cells) for record in records}
    words = {sum(len(cell.split()) for cell in record.cells) for record in records}
    return len(widths) > 1 and len(words) == 1 and len({record.filled for record in records}) == 1


def _commas_are_decimal(aligned: list[Record]) -> bool:
    cells = (cell for record in aligned for cell in record.cells if "," in cell)
    regular = len({len(record.cells) for record in aligned}) == 1 and len(aligned[0].cells) > 1
    return regular and all(re.fullmatch(r"[+-]?\d+,\d+", cell) for cell in cells)


def _is_one_column(splits: dict[str, list[Record]], names: tuple[str, ...]) -> bool:
    """Tells whether the one name wanted is a whole line, and that is no title above a wider table."""
    lines = splits["\t"][:TITLE_LINES]
    if len(names) != 1 or not any(len(line.cells) == 1 and count_names(line, names) for line in lines):
        return False
    return not any(
        _starts_table(records[at:], separator, names)
        for separator, records in splits.items()
        for at in range(min(len(records), TITLE_LINES))
    )


def _starts_table(records: list[Record], separator: str, names: tuple[str, ...]) -> bool:
    """A sentence may hold a column's name too, so a table that spaces separate must show numbers."""
    header, *rows = records
    if header.filled < 2 or not count_names(header, names):
        return False
    fitting = [row for row in rows if len(row.cells) == len(header.cells)]
    if separator == WHITESPACE:
        fitting = [row for row in fitting if any(map(looks_numeric, row.cells))]
    return 2 * len(fitting) > len(rows)
