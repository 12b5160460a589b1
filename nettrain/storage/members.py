"""The members of a model: which networks a config trains, and which of them a blend has kept."""

from collections.abc import Sequence
from dataclasses import dataclass

from nettrain.config import NETWORK, Config, to_json, with_setting
from nettrain.data.inputs.settings import variant_name
from nettrain.errors import ConfigError
from nettrain.network import Ensemble, Network
from nettrain.network.sharing import Sharing, share, shared_parameters
from nettrain.spec import INPUT, Signature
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
    train, settings = config.train, config.train.settings
    folds = (list(range(train.folds)) if train.folds else [None]) * train.ensemble
    shares = shares or dict.fromkeys(range(len(settings)), 1 / len(settings))
    return tuple(
        Member(settings[at], fold, share / len(folds)) for at, share in shares.items() for fold in folds
    )


def network_of(
    config: Config, signature: Signature, members: Sequence[Member] = (), sharing: Sharing | None = None
) -> Network:
    """Builds the network of these members, or of all that the config trains."""
    members = members or members_of(config)
    configs = configs_of(config, members)
    if config.train.views and not signature.images:
        raise ConfigError(
            f"{config.place('train.views')}: train.views mirrors and shifts images, but these rows are not "
            "images. If each is one, set `data.shape: [height, width, channels]`. Otherwise remove the key."
        )
    prefixes = [f"member{number}." for number in range(len(members))] if members[1:] else [""]
    networks = [
        member_network(each, signature, prefix) for each, prefix in zip(configs, prefixes, strict=True)
    ]
    shared = shared_parameters(networks, sharing or {})
    networks = [share(each, shared) for each in networks]
    if len(members) == 1:
        return networks[0]
    folds = [member.fold for member in members if member.fold is not None]
    return Ensemble(networks, [member.weight for member in members], folds)


def member_network(config: Config, signature: Signature, prefix: str = "") -> Network:
    """`config` has no blend."""
    name = variant_name(config.data.scale, config.data.bins)
    if signature.inputs[INPUT].variants and name not in signature.inputs[INPUT].variants:
        raise ConfigError(
            f"{config.place('data')}: the weights are of a blend that encodes its inputs by "
            f"{'; '.join(signature.inputs[INPUT].variants)}. Give data.scale and data.bins as one of those."
        )
    return Network(
        config.network, signature, prefix, config.train.views, signature.inputs[INPUT].variants.get(name, ())
    )


def configs_of(config: Config, members: Sequence[Member]) -> list[Config]:
    settings = {repr(member.setting): member.setting for member in members}
    own = {text: _checked(config, setting) for text, setting in settings.items()}
    return [own[repr(member.setting)] for member in members]


def members_to_json(members: Sequence[Member], network: Network) -> list[Json]:
    def record(member: Member, own: Network) -> Json:
        inputs = {"inputs": [[span.start, span.stop] for span in own.spans]} if own.spans else {}
        return vars(member) | {"network": to_json(own.entries, NETWORK), **inputs}

    return list(map(record, members, network.members))


def members_from_json(records: Sequence[Json]) -> tuple[Member, ...]:
    return tuple(Member(record["setting"], record["fold"], record["weight"]) for record in records)


def _checked(config: Config, setting: Json) -> Config:
    own = with_setting(config, setting)
    ours, theirs = own.head.plain(), config.head.plain()
    if setting and (ours.kind, ours.meaning()) != (theirs.kind, theirs.meaning()):
        is_teacher = setting in config.train.teachers
        key = "train.distill.teachers" if is_teacher else "train.blend"
        raise ConfigError(
            f"{config.place(key)}: {key} changes what the head predicts, so its members could not be "
            f"averaged. Give all of them the same head{', or set that key to []' if is_teacher else ''}."
        )
    return own
