"""A stored model names the plugins that it needs, so that an error can. They are never loaded from there."""

from collections.abc import Mapping
from pathlib import Path

from nettrain.errors import ModelError
from nettrain.layers import LAYERS
from nettrain.network import Network


def plugins_of(network: Network) -> dict[str, str]:
    """Returns, for each kind of layer that a plugin defines, the name of that module."""
    layers = (node.entry.layer for member in network.members for node in member.nodes)
    return {layer.kind: layer.plugin for layer in layers if layer.plugin}


def require_plugins(path: Path, plugins: Mapping[str, str]) -> None:
    """Any plugin that defines the kind will do, so the file may have been renamed."""
    missing = {kind: name for kind, name in plugins.items() if kind not in LAYERS or not LAYERS[kind].plugin}
    if missing:
        needs = " and ".join(f"{kind!r} from the plugin {name!r}" for kind, name in missing.items())
        raise ModelError(
            f"{path} needs {needs}.\nStart with `nettrain --plugin FILE.py`, or in Python call "
            "nettrain.plugins.load. A model never loads code by itself."
        )
