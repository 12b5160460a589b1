"""`train.init`: starting a run from weights that were trained before."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from nettrain import data
from nettrain.config import Config, data_to_load
from nettrain.errors import ModelError
from nettrain.network import Network, Parameter
from nettrain.notes import note, warn
from nettrain.storage.formats import Weights
from nettrain.storage.model import Model
from nettrain.storage.raw import read_bare
from nettrain.tasks.models.matching import check_same_layers, check_same_members
from nettrain.tasks.models.saved import CONFIG_SUFFIXES, newest_run, read_saved

ADVICE = "To take only the first N entries, and so swap the head, write init: {from: PATH, layers: N}."
# Of `data`: a model's own encoding overrules them.
ENCODING_KEYS = ("tokens", "scale", "bins", "z_normalize", "shape", "categorical", "text")


@dataclass(frozen=True)
class Start:
    path: Path
    entries: int | None  # None for the whole network
    model: Model | None  # None for a raw file without a manifest
    may_be_longer: bool

    @classmethod
    def of(cls, config: Config) -> "Start | None":
        init = config.train.init
        if init is None:
            return None
        entries = None if init.layers == len(config.network) else init.layers
        try:
            path = newest_run(init.path) if init.path.suffix.lower() in CONFIG_SUFFIXES else init.path
            model = read_saved(path)
        except ModelError as error:
            raise ModelError(f"{config.place('train.init')}: train.init: {error}") from None
        if model and entries is None and model.config.head.kind != config.head.kind:
            raise ModelError(
                f"{config.place('train.init')}: {path} has the head {model.config.head.kind}, "
                f"but this network has {config.head.kind}.\n{ADVICE}"
            )
        return cls(path, entries, model, may_be_longer=init.layers is not None)

    def weights(self, network: Network, train_fingerprint: str) -> Weights:
        """Those of the network's tensors that come from the start."""
        taken = self._taken(network)
        if self.model is None:  # It holds the first layers of one member, or else all of every member.
            stored = taken if self.entries is None else self._taken(network.members[0])
            tensors = list(read_bare(self.path, stored, may_be_longer=self.may_be_longer).values())
        else:
            if len(self.model.network.members) > 1:
                check_same_members(network, self.model.network, self.path, "train.init")
            if any(p.transposed for p in taken) and self.model.fingerprints.get("train") != train_fingerprint:
                raise ModelError(
                    f"The index table in {self.path} belongs to other training rows than these.\n{ADVICE}"
                )
            for ours, theirs in zip(network.members, cycle(self.model.network.members)):
                check_same_layers(ours, theirs, self.path, self.entries, ADVICE)
            tensors = [self.model.weights[p.name] for p in self._taken(self.model.network)]
        note(f"{len(taken)} of the network's {len(network.parameters)} tensors start from {self.path}.")
        return dict(zip((p.name for p in taken), cycle(tensors)))  # One network starts every member.

    def _taken(self, network: Network) -> list[Parameter]:
        return [p for p in network.parameters if self.entries is None or p.position < self.entries]


def load_data(
    config: Config, start: Start | None, load: Callable[..., data.Dataset] = data.load
) -> data.Dataset:
    """The config's data, encoded as the model that it starts from expects, if there is one."""
    if start is None or start.model is None:
        return load(data_to_load(config), config.head.goal, stepwise=config.stepwise)
    for key in ENCODING_KEYS:
        value, is_blended = getattr(config.data, key), f"data.{key}" in (config.train.blend or {})
        if is_blended or (value and value != getattr(start.model.config.data, key)):
            warn(
                f"{config.place(f'data.{key}')}: data.{key} has no effect on the inputs, "
                f"since {start.path} brings its own encoding of them."
            )
    return load(
        config.data,
        config.head.goal,
        start.model.encoding,
        new_labels=start.entries is not None,
        stepwise=config.stepwise,
    )
