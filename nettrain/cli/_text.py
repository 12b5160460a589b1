"""Users' names and tables of figures on a terminal."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """A name could otherwise break a line, or send commands to the terminal."""
    return text if text.isprintable() else repr(text)


def table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """The first columns are text, set to the left. The others are figures, set to the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{'<' if place < text_columns else '>'}{width}" for place, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in cells)
