"""What becomes of the data's steps on their way through a network, and what must hold of them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import Signature
from nettrain.layers import Supervised
from nettrain.layers.flatten import Flatten
from nettrain.layers.sequences import TokenEmbedding
from nettrain.network.entries import INPUT, Entry, Link, wire

# Each change to a row's length so far, as a span's stride and the steps that it loses.
Changes = tuple[tuple[int, int], ...]


def answers_each_step(entries: Sequence[Entry]) -> bool:
    """Whether the head would, if the data were a sequence."""
    *layers, head = wire(entries)[0]
    return head.inputs[0] in _length_changes(layers) and not head.entry.layer.ends_sequence


def flattens(links: Sequence[Link]) -> Link | None:
    """The first layer that ties the network to the length of the data's sequences."""
    changes = _length_changes(links)
    tied = (link for link in links if isinstance(link.entry.layer, Flatten) and link.inputs[0] in changes)
    return next(tied, None)


def lengths_at(links: Sequence[Link], path: str, lengths: NDArray[np.int32]) -> NDArray[np.int32] | None:
    """Of a layer's outputs, for data of these lengths. None if it has no steps of the data."""
    if (changes := _length_changes(links).get(path)) is None:
        return None
    for stride, lost in changes:
        lengths = np.maximum((lengths - lost - 1) // stride + 1, 1)
    return lengths


def check_tokens(link: Link, signature: Signature) -> None:
    layer = link.entry.layer
    if signature.tokens and INPUT in link.inputs and not isinstance(layer, TokenEmbedding):
        raise link.entry.error(
            f"{layer.kind} needs numbers, but the data gives tokens. Start with one such as embedding: 64."
        )


def check_steps(links: Sequence[Link], signature: Signature, head_has_sequence: bool) -> None:
    head = links[-1].entry
    takes_one = head.layer.ends_sequence or (signature.stepwise and isinstance(head.layer, Supervised))
    if head_has_sequence and not takes_one:
        raise head.error(
            f"{head.layer.kind} receives a sequence, but here it needs one row for each example. "
            "Put global_pool or flatten before it."
        )
    if not signature.is_sequence:
        return
    changes = _length_changes(links)
    for link in links:
        _check_link(link, changes, signature)
    if signature.ragged and (tied := flattens(links)):
        raise tied.entry.error(
            "flatten needs sequences of one length, but those of the data differ. Use global_pool instead."
        )
    if signature.stepwise and not head_has_sequence:
        raise head.error(
            f"the data has a label for each step, but {head.layer.kind} receives one row for each sequence. "
            "Leave out the global_pool or flatten before it."
        )


def _check_link(link: Link, changes: dict[str, Changes], signature: Signature) -> None:
    layer, own = link.entry.layer, changes.get(link.path)
    if len({changes.get(path) for path in link.inputs}) > 1:
        raise link.entry.error(
            f"{layer.kind} joins sequences whose lengths can differ. Take them through the same strides, "
            "pools and padding."
        )
    if signature.next_token and own is not None and (advice := layer.looks_ahead()):
        raise link.entry.error(
            f"this {layer.kind} entry lets a step see later ones, so it could read the very token that it "
            f"is to predict. {advice}"
        )
    if signature.stepwise and own:
        raise link.entry.error(
            f"this {layer.kind} entry changes the number of steps, but the head answers for each step of "
            "the data. Keep the length, with no stride or pool and with padding same or causal, or put "
            "global_pool before the head."
        )


def _length_changes(links: Sequence[Link]) -> dict[str, Changes]:
    """For each path at which the data's steps still exist."""
    changes: dict[str, Changes] = {INPUT: ()}
    for link in links:
        layer = link.entry.layer
        if link.inputs[0] in changes and not layer.ends_sequence:
            span = layer.span()
            own = [(span.stride, span.lost)] if span and not span.keeps_length else []
            changes[link.path] = (*changes[link.inputs[0]], *own)
    return changes
