"""What becomes of a sequence's steps on their way through a network, and what must hold of them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import Examples
from nettrain.layers import Head
from nettrain.layers.flatten import Flatten
from nettrain.layers.sequences import TokenEmbedding
from nettrain.network.entries import Entry, Link, head_of, wire
from nettrain.plan import Shape
from nettrain.spec import INPUT, Signature


@dataclass(frozen=True)
class Lengths:
    """How the lengths of a layer's outputs follow from those of one of the data's inputs."""

    source: str
    changes: tuple[tuple[int, int], ...] = ()  # each a window's stride, and the steps that it loses


class Steps:
    """Traces the steps of the inputs that are `sequences` through the layers."""

    def __init__(self, links: Sequence[Link], sequences: Collection[str]) -> None:
        self._links = links
        self._flattens = [link for link in links if isinstance(link.entry.layer, Flatten)]
        self.at = {name: Lengths(name) for name in sequences}  # each path at which such steps still exist
        for link in links:
            layer = link.entry.layer
            if (before := self.at.get(link.inputs[0])) and not layer.ends_sequence:
                span = layer.span()
                own = [(span.stride, span.lost)] if span and not span.keeps_length else []
                self.at[link.path] = Lengths(before.source, (*before.changes, *own))

    def flattened(self, source: str) -> Link | None:
        """The first layer that ties the network to the length of that input."""
        return next((link for link in self._flattens if self._source(link.inputs[0]) == source), None)

    def lengths(self, path: str, examples: Examples) -> NDArray[np.int32] | None:
        """Returns the lengths of a layer's outputs for these rows. None if it has no steps of the data."""
        if path not in self.at:
            return None
        lengths = examples.sequences[self.at[path].source].lengths
        for stride, lost in self.at[path].changes:
            lengths = np.maximum((lengths - lost - 1) // stride + 1, 1)
        return lengths

    def check(self, signature: Signature, shape_of: Callable[[str], Shape]) -> None:
        heads = [link for link in self._links if isinstance(link.entry.layer, Head)]
        for link in heads:
            self._check_head(link, signature, len(shape_of(link.inputs[0])) == 2, is_alone=not heads[1:])
        for link in self._links:
            self._check_link(link, signature)
        for name, spec in signature.inputs.items():
            if spec.ragged and (tied := self.flattened(name)):
                raise tied.entry.error(
                    "flatten needs sequences of one length, but those of the data differ. Use global_pool "
                    "instead."
                )

    def _check_head(self, link: Link, signature: Signature, has_sequence: bool, is_alone: bool) -> None:
        head, steps, stepwise = link.entry.layer, self.at.get(link.inputs[0]), signature.target.stepwise
        assert isinstance(head, Head)
        if head.ends_sequence and not steps:
            raise link.entry.error(
                f"{head.kind} needs a sequence of the data's own. Give it sounds or other sequences, "
                "with no global_pool or flatten before it."
            )
        source = head.follows_steps_of if is_alone else None
        if source and steps != Lengths(source):
            raise link.entry.error(
                f"{head.kind} answers for each step of `{source}`, but receives other steps. Keep the "
                "length, with no stride or pool and with padding same or causal, or flatten them."
            )
        answers_steps = signature.target.horizon or (stepwise and head.labels_each_step)
        if has_sequence and not (source or head.ends_sequence or answers_steps):
            raise link.entry.error(
                f"{head.kind} receives a sequence, but here it needs one row for each example. "
                "Put global_pool or flatten before it."
            )
        if stepwise and not has_sequence:
            raise link.entry.error(
                f"the data has a label for each step, but {head.kind} receives one row for each "
                "sequence. Leave out the global_pool or flatten before it."
            )

    def _source(self, path: str) -> str | None:
        return self.at[path].source if path in self.at else None

    def _check_link(self, link: Link, signature: Signature) -> None:
        layer, own = link.entry.layer, self.at.get(link.path)
        if len({self.at.get(path) for path in link.inputs}) > 1 and not layer.picks_steps:
            is_one_input = len(set(map(self._source, link.inputs))) == 1
            raise link.entry.error(
                f"{layer.kind} joins sequences whose lengths can differ. "
                + (
                    "Take them through the same strides, pools and padding."
                    if is_one_input
                    else "Put global_pool after each input's own layers."
                )
            )
        if not own or own.source != INPUT:
            return
        if signature.target.next_token and (advice := layer.looks_ahead()):
            raise link.entry.error(
                f"this {layer.kind} entry lets a step see later ones, so it could read the very token that "
                f"it is to predict. {advice}"
            )
        if signature.target.stepwise and own.changes:
            raise link.entry.error(
                f"this {layer.kind} entry changes the number of steps, but the head answers for each step of "
                "the data. Keep the length, with no stride or pool and with padding same or causal, or put "
                "global_pool before the head."
            )


def answers_each_step(entries: Sequence[Entry], inputs: Collection[str] = ()) -> bool:
    """Whether the head would, if INPUT were a sequence. `inputs` are the names of the others."""
    *layers, head = wire(entries, inputs)[0]
    return head.inputs[0] in Steps(layers, [INPUT]).at and head_of(entries).labels_each_step


def check_input(link: Link, signature: Signature) -> None:
    """Checks that a layer can read those of the data's inputs that it names."""
    layer = link.entry.layer
    for name, spec in ((name, signature.inputs[name]) for name in link.inputs if name in signature.inputs):
        if spec.tokens and not (isinstance(layer, TokenEmbedding) or layer.picks_steps):
            raise link.entry.error(
                f"{layer.kind} needs numbers, but the data gives tokens. Start with one such as "
                "embedding: 64."
            )
        if spec.shape == (0,) and not spec.embeddings:
            others = " or ".join(each for each in signature.inputs if each != name)
            raise link.entry.error(
                f"{layer.kind} reads `{name}`, but the table has no columns besides those of data.inputs. "
                f"Let it read {others}, with `from`."
            )
