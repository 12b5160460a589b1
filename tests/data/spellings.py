"""One small table, and the ways in which programs and people save it."""

import gzip
import unicodedata
from datetime import date

TOWNS = ("São Paulo", "Oslo", "St. John's")
TABLE = [["size", "town", "day", "weight", "kind"]] + [
    [
        row * 613.25 - 900,
        TOWNS[row % 3],
        date(2024, row % 12 + 1, row + 4),
        row * row % 17,
        ("cat", "dog")[row % 2],
    ]
    for row in range(20)
]


def spell(table, separator=",", end="\n", number=str, day=str, cell=str):
    def text(value):
        return cell(
            number(value)
            if isinstance(value, float)
            else day(value)
            if isinstance(value, date)
            else str(value)
        )

    return "".join(separator.join(map(text, row)) + end for row in table)


def quoted(text):
    return f'"{text}"'


def with_header(table, change):
    return [list(map(change, table[0])), *table[1:]]


def continental(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "semicolons and decimal commas": lambda t: spell(
        t, ";", number=lambda value: str(value).replace(".", ",")
    ),
    "thousands points": lambda t: spell(t, ";", number=continental),
    "thousands commas and dollars": lambda t: spell(t, number=lambda value: f'"${value:,.2f}"'),
    "quoted decimal commas": lambda t: spell(t, number=lambda value: quoted(value).replace(".", ",")),
    "exponents": lambda t: spell(t, number=lambda value: f"{value:.8E}"),
    "tabs": lambda t: spell(t, "\t"),
    "pipes": lambda t: spell(t, "|"),
    "aligned": lambda t: spell(t, " ", cell=lambda text: (quoted(text) if " " in text else text).rjust(14)),
    "comma and space": lambda t: spell(t, ", "),
    "padded": lambda t: spell(t, cell=lambda text: f" {text}\u00a0"),
    "quoted": lambda t: spell(t, cell=quoted),
    "quoted after a space": lambda t: spell(t, ", ", cell=quoted),
    "BOM": lambda t: "\ufeff" + spell(t, cell=quoted),
    "CRLF": lambda t: spell(t, end="\r\n"),
    "CR": lambda t: spell(t, end="\r"),
    "CR CR LF": lambda t: spell(t, end="\r\r\n"),
    "no last line end": lambda t: spell(t).rstrip(),
    "titles": lambda t: 'Pets, by "size"\nExported:,2024-01-01\n\n' + spell(t),
    "padded titles": lambda t: "kind,,,,\n,,,,\n" + spell(t),
    "a title that is the label's name": lambda t: "Kind\n" + spell(t),
    "a title with an open quote": lambda t: '"Pets\n' + spell(t),
    "Excel's separator line": lambda t: "sep=;\n" + spell(t, ";"),
    "blank lines": lambda t: "\n" + spell(t, end="\n\n") + "  \n",
    "blank rows": lambda t: spell(t[:5]) + ",,,,\n" + spell(t[5:]) + ",,,,\n" * 30,
    "trailing separators": lambda t: spell(t, end=",,\n"),
    "trailing separators in the rows alone": lambda t: spell(t[:1]) + spell(t[1:], end=",\n"),
    "a trailing separator in the header alone": lambda t: spell(t[:1], end=",\n") + spell(t[1:]),
    "header in capitals": lambda t: spell(with_header(t, str.upper)),
    "header with spaces": lambda t: spell(with_header(t, " {} ".format)),
    "pandas' index": lambda t: spell([[number - 1 if number else "", *row] for number, row in enumerate(t)]),
    "R's row names": lambda t: spell([t[0], *([f"pet {number}", *row] for number, row in enumerate(t[1:]))]),
    "separate accents": lambda t: unicodedata.normalize("NFD", spell(t)),
    "day first": lambda t: spell(t, day=lambda day: f"{day:%d.%m.%Y}"),
    "month first": lambda t: spell(t, day=lambda day: f"{day.month}/{day.day}/{day.year}"),
    "month names": lambda t: spell(t, day=lambda day: f'"{day:%b %d, %Y}"'),
    "gzip": lambda t: gzip.compress(spell(t).encode()),
}
