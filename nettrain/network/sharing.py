"""Frozen weights that are needed in several places are one parameter, which is held and stored once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.network.network import Network, Parameter
from nettrain.network.pretrained import Pretrained

SHARED = "shared."  # starts the name of such a parameter, in place of a member's prefix

# From a frozen parameter's own name, less any member's prefix, to that of the shared one in its place
Sharing = Mapping[str, str]


def own_parameters(member: Network) -> dict[str, Parameter]:
    """Returns a member's parameters, by the names that they would have with no prefix and no sharing."""
    return {f"{path}.{name}": each for path, own in _by_path(member).items() for name, each in own.items()}


def _by_path(member: Network) -> dict[str, dict[str, Parameter]]:
    return member.embeddings | {node.path: node.named_parameters for node in member.nodes}


def _frozen(member: Network) -> dict[str, Parameter]:
    """A plugin's layer is left out, since it may move its own weights."""
    moving = {parameter for node in member.nodes if node.entry.layer.plugin for parameter in node.parameters}
    return {name: each for name, each in own_parameters(member).items() if each.frozen and each not in moving}


def find_sharing(members: Sequence[Network], weights: Mapping[str, NDArray[Any]]) -> dict[str, str]:
    """Shares a weight if every member that keeps it frozen is given the same values for it.

    Entries of the same `pretrained` network, such as one for each of several photos, share theirs too.
    """
    copies: dict[str, list[NDArray[Any] | None]] = defaultdict(list)
    roles: dict[str, object] = {}
    for member in members:
        for name, parameter in _frozen(member).items():
            copies[name].append(weights.get(parameter.name))
            layer = member.entries[parameter.position].layer
            roles[name] = (layer, name.partition(".")[2]) if isinstance(layer, Pretrained) else name
    sharing, firsts = {}, dict[object, str]()
    for name, (values, *others) in copies.items():
        if values is not None and all(_equal(values, other) for other in others):
            first = firsts.setdefault(roles[name], name)
            sharing[name] = SHARED + (first if _equal(values, copies[first][0]) else name)
    return sharing


def _equal(values: NDArray[Any], other: NDArray[Any] | None) -> bool:
    return values is other or (other is not None and np.array_equal(values, other))


def shared_parameters(members: Sequence[Network], sharing: Sharing) -> dict[str, Parameter]:
    """Returns, for each own name that is shared, the parameter to put in its place."""
    frozen = {name: each for member in members for name, each in _frozen(member).items()} if sharing else {}
    made: dict[str, Parameter] = {}
    return {
        name: made.setdefault(sharing[name], replace(own, name=sharing[name], shared=True))
        for name, own in frozen.items()
        if name in sharing
    }


def share(member: Network, shared: Mapping[str, Parameter]) -> Network:
    """Puts those parameters in the place of a new network's own, wherever it keeps them frozen."""
    swaps = {own: shared[name] for name, own in _frozen(member).items() if name in shared} if shared else {}
    for parameters in _by_path(member).values():
        parameters.update({name: swaps[own] for name, own in parameters.items() if own in swaps})
    member.parameters = list(dict.fromkeys(swaps.get(own, own) for own in member.parameters))
    return member


def shared_of(network: Network) -> dict[str, Parameter]:
    """What `share` needs to make another network share with this one."""
    return {name: p for member in network.members for name, p in own_parameters(member).items() if p.shared}


def renamed(weights: Mapping[str, NDArray[Any]], old: Network, new: Network) -> dict[str, NDArray[Any]]:
    """Weights of `old`, under the names that they have in `new`, which differs at most in what it shares."""
    pairs = (
        pair
        for members in zip(old.members, new.members, strict=True)
        for pair in zip(*(own_parameters(member).values() for member in members), strict=True)
    )
    return {ours.name: weights[theirs.name] for theirs, ours in pairs if theirs.name in weights}
