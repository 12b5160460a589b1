"""A trained model, and the record that describes it in a checkpoint or a manifest."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nettrain.config import Config, from_json, to_json
from nettrain.data import Encoding
from nettrain.errors import ModelError
from nettrain.examples import Signature
from nettrain.network import Ensemble, Network
from nettrain.storage.formats import Json, Weights


@dataclass(frozen=True)
class Blueprint:
    """All of a model but its weights."""

    config: Config
    encoding: Encoding
    network: Network
    fingerprints: dict[str, str]  # of the rows it was trained with, by split

    def to_json(self) -> Json:
        return {
            "config": to_json(self.config),
            "encoding": self.encoding.to_json(),
            "fingerprints": self.fingerprints,
        }

    def trained(self, weights: Weights) -> "Model":
        return Model(self.config, self.encoding, self.network, self.fingerprints, weights)


@dataclass(frozen=True)
class Model(Blueprint):
    weights: Weights


def network_of(config: Config, signature: Signature) -> Network:
    size = config.train.ensemble
    return Network(config.network, signature) if size == 1 else Ensemble(config.network, signature, size)


def read_blueprint(path: Path, record: Json) -> Blueprint:
    config = from_json(Config, record["config"], str(path))
    encoding = Encoding.from_json(record["encoding"])
    return Blueprint(config, encoding, network_of(config, encoding.signature), record["fingerprints"])


def check_finite(path: Path, weights: Weights) -> Weights:
    for name, tensor in weights.items():
        if tensor.size and not (np.isfinite(tensor.min()) and np.isfinite(tensor.max())):
            raise ModelError(
                f"{path} holds a number that is not finite, in {name}.\n"
                "It is damaged, is not little-endian float32, or comes from a training that diverged."
            )
    return weights
