"""Raw weights: little-endian float32, tensor after tensor, with no header."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nettrain.errors import ModelError
from nettrain.network import Network, Parameter
from nettrain.network.sharing import own_parameters
from nettrain.storage.formats import Json, Weights, reading
from nettrain.storage.model import check_finite

FLOAT = np.dtype("<f4")
BAND = 16  # Columns transposed at a time: a cache line's worth, and no second copy of a large table.


def stored_shape(parameter: Parameter) -> tuple[int, ...]:
    return parameter.shape[::-1] if parameter.transposed else parameter.shape


def number_count(parameters: Sequence[Parameter]) -> int:
    return sum(math.prod(parameter.shape) for parameter in parameters)


def byte_count(parameters: Sequence[Parameter]) -> int:
    return FLOAT.itemsize * number_count(parameters)


def layout(parameters: Sequence[Parameter]) -> list[Json]:
    """The name, shape and byte offset of each tensor."""
    tensors, offset = [], 0
    for parameter in parameters:
        tensors.append({"name": parameter.name, "shape": list(stored_shape(parameter)), "offset": offset})
        offset += byte_count([parameter])
    return tensors


def listing(network: Network) -> list[Json]:
    """The layout, with each member's tensors under its own names. Those that are `shared` have one offset."""
    stored = {place["name"]: place for place in layout(network.parameters)}
    return [
        stored[each.name] | ({"name": member.prefix + name, "shared": each.name} if each.shared else {})
        for member in network.members
        for name, each in own_parameters(member).items()
    ]


def pieces(parameters: Sequence[Parameter], weights: Weights) -> Iterator[NDArray[np.float32]]:
    """The file's contents, in order."""
    for parameter in parameters:
        tensor = weights[parameter.name]
        if parameter.transposed:
            for first in range(0, tensor.shape[1], BAND):
                yield np.ascontiguousarray(tensor[:, first : first + BAND].T, FLOAT)
        else:
            yield np.ascontiguousarray(tensor, FLOAT)


def read_numbers(
    path: Path, parameters: Sequence[Parameter], *, may_be_longer: bool = False
) -> NDArray[np.float32]:
    with reading(path):
        found, needed = path.stat().st_size, byte_count(parameters)
        if found < needed or found % FLOAT.itemsize or (found > needed and not may_be_longer):
            raise ModelError(
                f"{path} has {found:,} bytes, but the network needs {needed:,} ({needed // 4:,} floats).\n"
                "The file is cut short or padded, or belongs to another network: "
                "`nettrain describe CONFIG` shows the layout."
            )
        return np.fromfile(path, FLOAT, needed // FLOAT.itemsize)


def split(path: Path, numbers: NDArray[np.float32], parameters: Sequence[Parameter]) -> Weights:
    weights = {}
    for parameter, place in zip(parameters, layout(parameters), strict=True):
        start = place["offset"] // FLOAT.itemsize
        tensor = numbers[start : start + math.prod(parameter.shape)].reshape(place["shape"])
        weights[parameter.name] = tensor.T if parameter.transposed else tensor
    return check_finite(path, weights)


def read_bare(path: Path, parameters: Sequence[Parameter], *, may_be_longer: bool = False) -> Weights:
    """Reads a file without a manifest, of which only the length can be checked."""
    return split(path, read_numbers(path, parameters, may_be_longer=may_be_longer), parameters)
