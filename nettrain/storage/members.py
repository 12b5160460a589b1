"""The members of a model: which networks a config trains, and which of them a blend has kept."""

from collections.abc import Sequence
from dataclasses import dataclass

from nettrain.config import Config, to_json, with_setting
from nettrain.config.blend import combinations
from nettrain.errors import ConfigError
from nettrain.examples import Signature
from nettrain.network import Ensemble, Network
from nettrain.storage.formats import Json


@dataclass(frozen=True)
class Member:
    setting: Json  # its values for the keys of `train.blend`
    fold: int | None  # that it was not trained on
    weight: float  # in the average


def members_of(config: Config, shares: dict[int, float] | None = None) -> tuple[Member, ...]:
    """Setting by setting, and within each the folds, once for each of `train.ensemble`.

    `shares` picks settings by their numbers. Without it all count alike.
    """
    train, settings = config.train, combinations(config.train.blend or {})
    folds = (list(range(train.folds)) if train.folds else [None]) * train.ensemble
    shares = shares or dict.fromkeys(range(len(settings)), 1 / len(settings))
    return tuple(
        Member(settings[at], fold, share / len(folds)) for at, share in shares.items() for fold in folds
    )


def network_of(config: Config, signature: Signature, members: Sequence[Member] = ()) -> Network:
    """Of these members, or of all that the config trains."""
    members = members or members_of(config)
    entries = [each.network for each in configs_of(config, members)]
    if (views := config.train.views) and len(signature.shape) != 3:
        raise ConfigError(
            f"{config.place('train.views')}: train.views mirrors and shifts images, but these rows are not "
            "images. If each is one, set `data.shape: [height, width, channels]`. Otherwise remove the key."
        )
    if len(members) == 1:
        return Network(entries[0], signature, views=views)
    networks = [Network(each, signature, f"member{number}.", views) for number, each in enumerate(entries)]
    folds = [member.fold for member in members if member.fold is not None]
    return Ensemble(networks, [member.weight for member in members], folds)


def configs_of(config: Config, members: Sequence[Member]) -> list[Config]:
    settings = {repr(member.setting): member.setting for member in members}
    own = {text: _checked(config, setting) for text, setting in settings.items()}
    return [own[repr(member.setting)] for member in members]


def members_to_json(config: Config, members: Sequence[Member]) -> list[Json]:
    both = zip(members, configs_of(config, members), strict=True)
    return [vars(member) | {"network": to_json(own)["network"]} for member, own in both]


def members_from_json(records: Sequence[Json]) -> tuple[Member, ...]:
    return tuple(Member(record["setting"], record["fold"], record["weight"]) for record in records)


def _checked(config: Config, setting: Json) -> Config:
    own = with_setting(config, setting)
    if setting and (own.head.kind, own.head.meaning()) != (config.head.kind, config.head.meaning()):
        raise ConfigError(
            f"{config.place('train.blend')}: train.blend changes what the head predicts, so its members "
            "could not be averaged. Give all of them the same head."
        )
    return own
