"""`train.init`: starting a run from weights that were trained before."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import cycle, groupby
from pathlib import Path

from nettrain import data
from nettrain.config import Config, data_to_load
from nettrain.data.splits.record import SeenRows, SplitRecord
from nettrain.errors import DataError, ModelError
from nettrain.network import Network, Parameter
from nettrain.network.sharing import own_parameters
from nettrain.notes import note, warn, without_notes
from nettrain.storage.bare import read_bare_network
from nettrain.storage.formats import Weights
from nettrain.storage.members import Member, members_of
from nettrain.storage.model import Model
from nettrain.storage.raw import read_bare
from nettrain.storage.run_folder import RunFolder
from nettrain.tasks.models.matching import check_same_layers, check_same_members, layers_of
from nettrain.tasks.models.saved import CONFIG_SUFFIXES, newest_run, read_saved, read_teacher

ADVICE = "To take only the first N entries, and so swap the head, write init: {from: PATH, layers: N}."
# Of `data`: a model's own encoding overrules them.
ENCODING_KEYS = ("tokens", "scale", "bins", "z_normalize", "shape", "categorical", "text")


@dataclass(frozen=True)
class Start:
    path: Path
    entries: int | None  # None for the whole network
    model: Model | None  # None for a raw file without a manifest
    may_be_longer: bool
    seen: SeenRows | None  # the rows that it knows, which the new run must not be scored on

    @classmethod
    def of(cls, config: Config) -> "Start | None":
        init = config.train.init
        if init is None:
            return None
        entries = None if init.layers == len(config.network) else init.layers
        try:
            path = newest_run(init.path) if init.path.suffix.lower() in CONFIG_SUFFIXES else init.path
            model = read_saved(path)
            if model and model.distilled and path.is_dir() and not _starts_alike(config, model, entries):
                model = read_teacher(RunFolder(path))
        except ModelError as error:
            raise ModelError(f"{config.place('train.init')}: train.init: {error}") from None
        if model and entries is None and model.config.head.kind != config.head.kind:
            raise ModelError(
                f"{config.place('train.init')}: {path} has the head {model.config.head.kind}, "
                f"but this network has {config.head.kind}.\n{ADVICE}"
            )
        return cls(
            path, entries, model, init.layers is not None, _seen_rows(model, config, path) if model else None
        )

    def weights(self, config: Config, network: Network, train_fingerprint: str) -> Weights:
        """Returns those of the network's tensors that come from the start."""
        taken = self._taken(network)
        if self.model is None and self.entries is None:
            weights = read_bare_network(self.path, config, network, may_be_longer=self.may_be_longer)
        elif self.model is None:  # It holds the first layers of one member.
            stored = self._taken(network.members[0])
            tensors = read_bare(self.path, stored, may_be_longer=self.may_be_longer).values()
            weights = dict(zip((p.name for p in taken), cycle(tensors)))
        else:
            if any(p.transposed for p in taken) and self.model.fingerprints.get("train") != train_fingerprint:
                raise ModelError(
                    f"The index table in {self.path} belongs to other training rows than these.\n{ADVICE}"
                )
            weights = {}
            for ours, theirs in self._pairs(self.model, config, network):
                check_same_layers(ours, theirs, self.path, self.entries, ADVICE)
                both = zip(self._taken(ours), self._taken(theirs), strict=True)
                weights |= {own.name: self.model.weights[other.name] for own, other in both}
        note(f"{len(weights)} of the network's {len(network.parameters)} tensors start from {self.path}.")
        return weights

    def _pairs(self, model: Model, config: Config, network: Network) -> list[tuple[Network, Network]]:
        """Each of our members, with the one that it starts from. One network starts every member.

        A blend has dropped some settings. These start from a kept one with the same layers, or else afresh.
        """
        ours, theirs = network.members, model.network.members
        if len(theirs) > 1 and config.train.is_blend:
            own, kept = (
                _by_setting(members_of(config), ours),
                _by_setting(model.members or members_of(model.config), theirs),
            )
            pairs: list[tuple[Network, Network]] = []
            for setting, members in own.items():
                candidates = [*filter(None, [kept.get(setting)]), *kept.values()]
                alike = (each for each in candidates if layers_of(each[0]) == layers_of(members[0]))
                if len(found := next(alike, ())) == len(members):
                    pairs += zip(members, found, strict=True)
            if pairs:
                return pairs
        if len(theirs) > 1:
            check_same_members(network, model.network, self.path, "train.init")
        return list(zip(ours, cycle(theirs)))

    def _taken(self, network: Network) -> list[Parameter]:
        parameters = (p for member in network.members for p in own_parameters(member).values())
        return [p for p in parameters if self.entries is None or p.position < self.entries]


def _starts_alike(config: Config, model: Model, entries: int | None) -> bool:
    """A distilled run has two networks to start from, and the config's layers tell which is meant."""
    ours, theirs = (
        [(entry.layer.kind, entry.layer.meaning()) for entry in each.network[:entries]]
        for each in (config, model.config)
    )
    return ours == theirs


def _by_setting(members: Sequence[Member], networks: Sequence[Network]) -> dict[str, list[Network]]:
    grouped = groupby(zip(members, networks, strict=True), lambda pair: repr(pair[0].setting))
    return {setting: [network for _, network in pairs] for setting, pairs in grouped}


def _seen_rows(model: Model, config: Config, path: Path) -> SeenRows | None:
    """A checkpoint holds them. For an export, its training file is read again."""
    if not model.config.head.learns_labels or model.config.data.is_running_text:
        return None
    if not (seen := model.seen or _read_seen_rows(model)):
        if config.data.fractions or config.train.folds:
            warn(
                f"{path} does not say which rows it has learnt, and its training file has changed or is "
                "gone. If some are in data.train, the held-out scores will flatter: give its run folder."
            )
        return None
    return seen if config.train.folds == model.config.train.folds else seen.without_folds()


def _read_seen_rows(model: Model) -> SeenRows | None:
    config = model.config
    fractions = config.data.fractions
    settings = replace(config.data, valid=fractions.get("valid"), test=fractions.get("test"))
    with without_notes(), suppress(DataError):
        dataset = data.load(
            settings, config.head.goal, model.encoding, stepwise=config.stepwise, refit=model.refitted
        )
        if dataset.train.fingerprint == model.fingerprints.get("train"):
            return dataset.seen_rows(config.train.folds)
    return None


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
        replace(start.model.encoding, split=SplitRecord.new(start.seen)),
        new_labels=start.entries is not None,
        stepwise=config.stepwise,
    )
