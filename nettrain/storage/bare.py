"""Raw weights with no manifest, whose length alone says whether the members share their frozen weights."""

from pathlib import Path

import numpy as np

from nettrain.config import Config
from nettrain.network import Network
from nettrain.network.pretrained import Pretrained
from nettrain.network.sharing import find_sharing, renamed
from nettrain.storage import raw
from nettrain.storage.formats import Weights, reading
from nettrain.storage.members import network_of


def read_bare_network(
    path: Path, config: Config, network: Network, *, may_be_longer: bool = False
) -> Weights:
    """Reads a raw file for the config's whole `network`, which shares nothing.

    The file may share what the config gives.
    """
    with reading(path):
        size = path.stat().st_size
    published = {at for at, entry in enumerate(config.network) if isinstance(entry.layer, Pretrained)}
    started = range(-1, init.layers or len(config.network)) if (init := config.train.init) else ()
    for given in (published, published.union(started)):
        # With its shape in place of each weight's values, all that could be equal are.
        shapes = {each.name: np.array(each.shape) for each in network.parameters if each.position in given}
        stored = network_of(config, network.signature, sharing=find_sharing(network.members, shapes))
        if raw.byte_count(stored.parameters) == size:
            return renamed(raw.read_bare(path, stored.parameters), stored, network)
    return raw.read_bare(path, network.parameters, may_be_longer=may_be_longer)
