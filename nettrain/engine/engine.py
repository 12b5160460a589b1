from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from nettrain.backends import Backend
from nettrain.backends.base import Readable
from nettrain.network import Network

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Engine:
    """A network's weights on a back end. Trainers, scorers and predictors of one engine share them."""

    network: Network
    backend: Backend

    def load(self, weights: Mapping[str, NDArray[Any]]) -> None:
        for parameter in self.network.parameters:
            values = weights[parameter.name]
            assert values.shape == parameter.shape, (
                f"{parameter.name} is {values.shape}, not {parameter.shape}"
            )
            for tensor in {parameter.tensor, parameter.operand(self.backend.precision)}:
                self.backend.write(tensor, values)

    def weights(self, snapshot: Readable | None = None) -> Arrays:
        tensors = {parameter.name: parameter.tensor for parameter in self.network.parameters}
        return dict(zip(tensors, (snapshot or self.backend).read_all(list(tensors.values())), strict=True))
