"""A head that is tied to the embedding of tokens: one table both reads tokens and scores them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from nettrain.layers import Head, TokenEmbedding
from nettrain.network.entries import Link
from nettrain.plan import Shape
from nettrain.spec import TargetSpec


def tie(links: Sequence[Link], target: TargetSpec) -> tuple[list[Link], str | None]:
    """Returns the links with the embedding told of its tie, and that one's path, if there is a tie."""
    if not (head := _tied_head(links)):
        return list(links), None
    tables = [link for link in links if isinstance(link.entry.layer, TokenEmbedding)]
    if not target.next_token or len(tables) != 1:
        raise head.entry.error(
            "tied needs running text, and one embedding entry whose table the head can share. Leave it out."
        )
    if head.entry.rate_factor or (head.entry.frozen and not tables[0].entry.frozen):
        raise head.entry.error(
            "a tied head's matrix belongs to the embedding. Put frozen or rate_factor on that entry."
        )
    entry = tables[0].entry
    assert isinstance(entry.layer, TokenEmbedding)
    tied = replace(tables[0], entry=replace(entry, layer=replace(entry.layer, tied=True)))
    return [tied if link is tables[0] else link for link in links], tied.path


def check_widths(links: Sequence[Link], embedding: str, shape_of: Callable[[str], Shape]) -> None:
    head = _tied_head(links)
    if head and (given := shape_of(head.inputs[0])[-1]) != (width := shape_of(embedding)[-1]):
        raise head.entry.error(
            f"a tied head needs the embedding's width of {width}, but is given {given}. "
            f"Put dense: {width} before it."
        )


def _tied_head(links: Sequence[Link]) -> Link | None:
    return next(
        (each for each in links if isinstance(each.entry.layer, Head) and each.entry.layer.is_tied), None
    )
