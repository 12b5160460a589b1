"""A trained model, and the record that describes it in a checkpoint or a manifest."""

from collections import Counter
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from nettrain.config import Config, from_json, to_json, with_setting
from nettrain.data import Encoding
from nettrain.data.splits.record import SeenRows
from nettrain.errors import ModelError
from nettrain.layers.heads.evaluation import Prior
from nettrain.network import Network
from nettrain.network.sharing import Sharing, find_sharing, renamed
from nettrain.storage.formats import BLEND_VERSION, FORMAT_VERSION, LATEST_VERSION, Json, Weights
from nettrain.storage.members import Member, members_from_json, members_to_json, network_of
from nettrain.storage.plugins import plugins_of, require_plugins
from nettrain.storage.upgrade.encoding import upgraded_encoding


@dataclass(frozen=True)
class Blueprint:
    """All of a model but its weights."""

    config: Config
    encoding: Encoding
    network: Network
    fingerprints: dict[str, str]  # of the rows it was trained with, by split
    members: tuple[Member, ...] = field(default=(), kw_only=True)  # that a blend has kept
    sharing: Sharing = field(default_factory=dict, kw_only=True)  # of frozen weights, as `network` has it
    # The training rows' count of each class, or mean of each target. The first release did not store it.
    prior: Prior = field(default=(), kw_only=True)
    threshold: float | None = field(default=None, kw_only=True)  # the least probability of a positive row
    refitted: bool = field(default=False, kw_only=True)  # whether it has learnt its validation rows too
    distilled: bool = field(default=False, kw_only=True)  # whether it is a student that replaces its teacher
    seen: SeenRows | None = field(default=None, kw_only=True)  # Only a checkpoint holds them.

    def to_json(self) -> Json:
        return {
            "config": to_json(self.config),
            "encoding": self.encoding.to_json(),
            "fingerprints": self.fingerprints,
            **({"members": members_to_json(self.members, self.network)} if self.members else {}),
            **({"sharing": self.sharing} if self.sharing else {}),
            **({"plugins": plugins} if (plugins := plugins_of(self.network)) else {}),
            **({"prior": self.prior} if self.prior else {}),
            **({} if self.threshold is None else {"threshold": self.threshold}),
            **({"refitted": True} if self.refitted else {}),
            **({"distilled": True} if self.distilled else {}),
        }

    @property
    def positive(self) -> int | None:
        """The positive one of two classes, or None for any other model.

        That is the rarer in the training rows, or else the second.
        """
        return self.network.head.positive(self.network.target, self.prior)

    @property
    def format_version(self) -> int:
        """The lowest that can describe it, so that a user's own reader goes on working where it can."""
        if self.sharing or self.encoding.named or self.encoding.signature.target.parts:
            return LATEST_VERSION
        return BLEND_VERSION if self.members else FORMAT_VERSION

    def threshold_for(self, other: "Blueprint") -> float | None:
        """Returns its threshold, for a model of the same two classes of which the other may be the rarer."""
        is_flipped = self.threshold is not None and self.positive != other.positive
        return 1 - (self.threshold or 0) if is_flipped else self.threshold

    def with_members(self, members: tuple[Member, ...]) -> Self:
        """Returns the blueprint of the members that a blend has kept."""
        network = network_of(self.config, self.encoding.signature, members, self.sharing)
        return replace(self, members=members, network=network)

    def with_sharing(self, sharing: Sharing) -> Self:
        if sharing == self.sharing:
            return self
        return replace(self, sharing=sharing).with_members(self.members)

    def sharing_equal(self, weights: Weights) -> tuple[Self, Weights]:
        """Shares the frozen ones among these weights that are equal. Returns them under their new names."""
        sharing = find_sharing(self.network.members, weights)
        if len(self.network.members) == 1 and not self.config.train.is_blend:
            uses = Counter(sharing.values())
            sharing = {own: shared for own, shared in sharing.items() if uses[shared] > 1}
        new = self.with_sharing(sharing)
        return new, weights if new is self else renamed(weights, self.network, new.network)

    def trained(self, weights: Weights) -> "Model":
        return Model(**{key.name: getattr(self, key.name) for key in fields(Blueprint)}, weights=weights)


@dataclass(frozen=True)
class Model(Blueprint):
    weights: Weights
    first_pass: Path | None = field(
        default=None, kw_only=True
    )  # of a refitted or distilled run: its checkpoint

    def simplest(self) -> "Model":
        """A blend that has kept one setting alone is a plain model of that setting."""
        settings = {repr(member.setting) for member in self.members}
        if len(settings) != 1 or self.encoding.features.variants:
            return self
        plain = replace(self, config=with_setting(self.config, self.members[0].setting), members=())
        return plain.deduplicated()

    def deduplicated(self) -> "Model":
        """Returns the model with one copy of each frozen weight."""
        model, weights = self.sharing_equal(self.weights)
        return replace(model, weights=weights)

    def as_network(self, network: Network) -> "Model":
        """`network` has the same layers and shares nothing, but may have other options, such as `frozen`."""
        weights = renamed(self.weights, self.network, network)
        return replace(self, network=network, sharing={}, weights=weights).deduplicated()


def read_blueprint(path: Path, record: Json) -> Blueprint:
    require_plugins(path, record.get("plugins", {}))
    config = from_json(Config, record["config"], str(path))
    encoding = Encoding.from_json(upgraded_encoding(record["encoding"], config))
    members = members_from_json(record.get("members", ()))
    sharing = record.get("sharing", {})
    network = network_of(config, encoding.signature, members, sharing)
    answering: Json = {"prior": tuple(record.get("prior", ())), "threshold": record.get("threshold")}
    answering |= {key: record.get(key, False) for key in ("refitted", "distilled")}
    fingerprints = record["fingerprints"]
    return Blueprint(config, encoding, network, fingerprints, members=members, sharing=sharing, **answering)


def check_finite(path: Path, weights: Weights) -> Weights:
    for name, tensor in weights.items():
        if tensor.size and not (np.isfinite(tensor.min()) and np.isfinite(tensor.max())):
            raise ModelError(
                f"{path} holds a number that is not finite, in {name}.\n"
                "It is damaged, is not little-endian float32, or comes from a training that diverged."
            )
    return weights
