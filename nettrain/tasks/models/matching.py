"""Whether saved weights belong to a network. Equal sizes do not show that."""

from itertools import zip_longest
from pathlib import Path

from nettrain.errors import ModelError
from nettrain.network import Ensemble, Network, Node


def check_same_layers(network: Network, saved: Network, path: Path, entries: int | None, advice: str) -> None:
    """Compares the layers of the first `entries` entries, or of all."""
    for ours, theirs in zip_longest(first_nodes(network, entries), first_nodes(saved, entries)):
        if ours is None or theirs is None or meaning(ours) != meaning(theirs):
            place = (ours or network.nodes[-1]).entry.place
            raise ModelError(
                f"{place}: the weights in {path} belong to another network, "
                f"which has {described(theirs)} where this one has {described(ours)}.\n{advice}"
            )


def check_same_members(network: Network, saved: Network, path: Path, place: str) -> None:
    ours, theirs = len(network.members), len(saved.members)
    if ours != theirs:
        held = f"an ensemble of {theirs}" if theirs > 1 else "one network"
        if any(isinstance(each, Ensemble) and each.folds for each in (network, saved)):
            raise ModelError(
                f"{place}: {path} holds {held}, but this config has {ours}.\nGive it the same train.folds "
                "and train.ensemble, or take the weights from one network."
            )
        raise ModelError(f"{place}: {path} holds {held}, but train.ensemble is {ours}.\nSet it to {theirs}.")


def first_nodes(network: Network, entries: int | None) -> list[Node]:
    return [node for node in network.nodes if entries is None or int(node.path.partition(".")[0]) < entries]


def layers_of(network: Network) -> list[object]:
    return list(map(meaning, network.nodes))


def meaning(node: Node) -> object:
    tensors = [(name, parameter.shape) for name, parameter in node.named_parameters.items()]
    return node.path, node.entry.layer.kind, node.entry.layer.meaning(), node.inputs, tensors


def described(node: Node | None) -> str:
    if node is None:
        return "no more layers"
    details = [f"{name} {value}" for name, value in node.entry.layer.meaning().items()]
    details += [f"{p.name} {' × '.join(map(str, p.shape))}" for p in node.parameters[:1]]
    return f"{node.entry.layer.kind} ({', '.join([*details, 'reading ' + ' and '.join(node.inputs)])})"
