"""The releases gave each member a copy of the frozen weights. Reading such a checkpoint keeps one."""

from dataclasses import replace

from nettrain.network.sharing import find_sharing, own_parameters, renamed
from nettrain.storage.formats import Tensors
from nettrain.storage.members import network_of
from nettrain.storage.model import Model


def without_copies(model: Model, state: Tensors) -> tuple[Model, Tensors]:
    """The trainer's state gains the shared weights, under their own names."""
    train = model.config.train
    if not (train.folds or train.blend):
        model = model.deduplicated()
        return model, state | {name: model.weights[name] for name in model.network.shared}
    # The state has settings that the model lacks, each as `SETTING/NAME` with a first axis for its members.
    members, size = (
        network_of(model.config, model.encoding.signature).members,
        (train.folds or 1) * train.ensemble,
    )
    in_state = {at: member for at, member in enumerate(members) if f"{at // size}/best" in state}
    copies = {
        (name, member.prefix + name): state[f"{at // size}/{name}"][at % size]
        for at, member in in_state.items()
        for name, parameter in own_parameters(member).items()
        if parameter.frozen
    }
    sharing = find_sharing(list(in_state.values()), {name: each for (_, name), each in copies.items()})
    shared = {sharing[name]: each for (name, _), each in copies.items() if name in sharing}
    new = model.with_sharing(sharing)
    return replace(new, weights=renamed(model.weights, model.network, new.network)), state | shared
