"""A published network's two files, from the Hugging Face hub or a folder. Neither can hold code."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from nettrain.config import from_json
from nettrain.errors import ConfigError, ModelError
from nettrain.extras import require
from nettrain.network import Node
from nettrain.network.pretrained import ARCHITECTURES, SUPPORTED, Architecture, Repository, Unsupported
from nettrain.network.pretrained.architecture import Values
from nettrain.storage.formats import Weights, reading

CONFIG, WEIGHTS = "config.json", "model.safetensors"
FOLDER_ADVICE = (
    f"put its {CONFIG} and {WEIGHTS} in a folder, and name that in the config: `pretrained: ./FOLDER`"
)


def read_architecture(model: Repository) -> Architecture:
    path = _file(model, CONFIG)
    try:
        with reading(path):
            config = json.loads(path.read_bytes())
        for kind, family in ARCHITECTURES.items():
            if (options := family.described_by(config)) is not None:
                architecture: Architecture = from_json(Architecture, {kind: options}, str(path))
                return architecture
        raise Unsupported(config.get("architecture") or config.get("model_type") or "of no named kind")
    except Unsupported as error:
        raise ModelError(f"{model} has an architecture that nettrain lacks: {error}.\n{SUPPORTED}") from None
    except (ValueError, TypeError, AttributeError, LookupError, ConfigError) as error:
        raise ModelError(f"{path} does not describe a network: {error}\n{SUPPORTED}") from None


def read_weights(model: Repository, architecture: Architecture, nodes: Sequence[Node]) -> list[Weights]:
    """For each of the nodes that the architecture was written out as."""
    path, used = _file(model, WEIGHTS), set[str]()
    try:
        with reading(path), safe_open(path, "numpy") as file:
            names: Any = file.keys()

            def published(name: str) -> Values:
                if name not in names:
                    raise ValueError(f"it lacks the tensor {name}")
                used.add(name)
                return np.asarray(file.get_tensor(name), np.float32)

            parts = [part.convert(published, nodes[0].shape) for part in architecture.parts()]
        if spare := [n for n in sorted(set(names) - used) if not any(w in n for w in architecture.unused)]:
            raise ValueError(f"it also has {spare[0]}")
        for node, part in zip(nodes, parts, strict=True):
            for name, parameter in node.named_parameters.items():
                if part[name].shape != parameter.shape:
                    raise ValueError(
                        f"it gives {parameter.name} the shape {part[name].shape}, not {parameter.shape}"
                    )
                if not np.isfinite(part[name]).all():
                    raise ValueError(f"it gives {parameter.name} a number that is not finite")
    except (SafetensorError, ValueError, TypeError) as error:
        raise ModelError(
            f"{path} does not hold the weights of this {architecture.kind}: {error}.\n"
            f"Download it again, with the {CONFIG} that belongs to it. {SUPPORTED}"
        ) from None
    return [{name: np.ascontiguousarray(each, np.float32) for name, each in part.items()} for part in parts]


def _file(model: Repository, name: str) -> Path:
    if not Path(model).is_absolute():
        return _downloaded(model, name)
    if not (path := Path(model, name)).is_file():
        fault = f"has no {name}" if path.parent.is_dir() else "is not a folder"
        raise ModelError(
            f"{model} {fault}.\nGive a folder with {CONFIG} and {WEIGHTS}, or a name on the Hugging Face "
            f"hub. {SUPPORTED}"
        )
    return path


def _downloaded(model: Repository, name: str) -> Path:
    require("huggingface_hub", f"Downloading {model}")
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(model, name))
    except Exception as error:  # Its HTTP client's errors have no base in common with its own.
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"cannot download {name} of {model} from the Hugging Face hub: {cause}\n"
            f"Check the name and the network. To do without the hub, {FOLDER_ADVICE}."
        ) from None
