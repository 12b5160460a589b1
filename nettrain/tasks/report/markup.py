"""HTML in which every string is escaped unless these functions made it."""

import base64
from collections.abc import Iterable, Sequence
from html import escape


class Html(str):
    """Markup, as opposed to text."""


def joined(children: Iterable[str]) -> Html:
    return Html("".join(child if isinstance(child, Html) else escape(child) for child in children))


def tag(name: str, /, *children: str, **attributes: str) -> Html:
    written = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{written}>{joined(children)}</{name}>")


def image(content: bytes, media_type: str, description: str) -> Html:
    return Html(f'<img alt="{escape(description)}" src="{data_url(content, media_type)}">')


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> Html:
    """The first row is the heading. After the columns of text come those of figures."""

    def row(kind: str, cells: Sequence[str]) -> Html:
        return tag(
            "tr",
            *(
                tag(kind, cell, class_="text" if n < text_columns else "figure")
                for n, cell in enumerate(cells)
            ),
        )

    return tag(
        "div", tag("table", row("th", rows[0]), *(row("td", cells) for cells in rows[1:])), class_="scroll"
    )
