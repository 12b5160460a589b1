"""A published network's files, from the Hugging Face hub or a folder. None of them can hold code."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize

from nettrain.config import from_json
from nettrain.data.features.tokenizer import Tokenizer
from nettrain.errors import ConfigError, ModelError
from nettrain.extras import require
from nettrain.network import Node
from nettrain.network.pretrained import (
    ARCHITECTURES,
    SUPPORTED,
    Architecture,
    Pretrained,
    Repository,
    Unsupported,
)
from nettrain.network.pretrained.architecture import Part, Values
from nettrain.network.pretrained.bert import Bert
from nettrain.network.pretrained.language_model import LanguageModel
from nettrain.storage.formats import Weights, reading

Stored = dict[str, Any]  # a tensor's dtype, shape and data

CONFIG, WEIGHTS, INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
TOKENIZER, VOCABULARY = "tokenizer.json", "vocab.txt"
FLOATS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2", "F64": "<f8"}
FOLDER_ADVICE = (
    f"put its {CONFIG} and {WEIGHTS} in a folder, and name that in the config: `pretrained: ./FOLDER`"
)


class Absent(ModelError):
    """The repository or folder has no such file."""


def read_architecture(model: Repository) -> Architecture:
    path = _file(model, CONFIG)
    try:
        with reading(path):
            config = json.loads(path.read_bytes())
        for kind, family in ARCHITECTURES.items():
            if (options := family.described_by(config, partial(_json, model))) is not None:
                architecture: Architecture = from_json(Architecture, {kind: options}, str(path))
                return architecture
        raise Unsupported(config.get("architecture") or config.get("model_type") or "of no named kind")
    except Unsupported as error:
        raise ModelError(f"{model} has an architecture that nettrain lacks: {error}.\n{SUPPORTED}") from None
    except (ValueError, TypeError, AttributeError, LookupError, ConfigError) as error:
        raise ModelError(f"{path} does not describe a network: {error}\n{SUPPORTED}") from None


def read_tokenizer(model: Repository, architecture: Bert | LanguageModel) -> Tokenizer:
    own = _read_tokenizer(model, size := architecture.vocabulary)
    if isinstance(architecture, LanguageModel):
        start, ends = architecture.start_token, architecture.end_tokens
        if start >= size:
            raise ModelError(
                f"{model} starts a text with the token {start:,}, but has only {size:,}.\n"
                f"Correct bos_token_id in its {CONFIG}."
            )
        return Tokenizer(own.to_str(), size, start, start, ends)
    import tokenizers

    if architecture.words and isinstance(own.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel):
        own.pre_tokenizer.add_prefix_space = True  # Without its space, a word looks like the end of another.
    if architecture.lower_case:
        steps = [tokenizers.normalizers.Lowercase(), *([own.normalizer] if own.normalizer else [])]
        own.normalizer = tokenizers.normalizers.Sequence(steps)
    return Tokenizer(own.to_str(), size, architecture.padding_token)


def _read_tokenizer(model: Repository, vocabulary: int) -> Any:
    """Reads tokenizer.json or, as older BERTs publish it, the vocabulary alone."""
    require("tokenizers", f"Cutting text for {model}")
    import tokenizers

    if not (path := _if_present(model, TOKENIZER) or _if_present(model, VOCABULARY)):
        raise ModelError(
            f"{model} has neither {TOKENIZER} nor {VOCABULARY}.\nPut its {TOKENIZER} in a folder with its "
            f"{CONFIG} and {WEIGHTS}, and name that folder."
        )
    options = {} if path.name == TOKENIZER else _json(model, "tokenizer_config.json") or {}
    try:
        if path.name == TOKENIZER:
            own = tokenizers.Tokenizer.from_file(str(path))
        elif "BertTokenizer" not in (kind := options.get("tokenizer_class") or "BertTokenizer"):
            raise ValueError(f"it is for a {kind}, which needs a {TOKENIZER}")
        else:
            own = tokenizers.BertWordPieceTokenizer(
                str(path),
                lowercase=options.get("do_lower_case", True),
                strip_accents=options.get("strip_accents"),
                handle_chinese_chars=options.get("tokenize_chinese_chars", True),
            )
        if (size := own.get_vocab_size()) > vocabulary:
            raise ValueError(f"it has {size:,} tokens, and the network {vocabulary:,}")
    except Exception as error:  # The library raises no class of its own.
        raise ModelError(f"{path} is not this network's tokenizer: {error}.\nDownload it again.") from None
    return own


def read_weights(layer: Pretrained, nodes: Sequence[Node], more: Sequence[Part] = ()) -> list[Weights]:
    """Returns the weights of each node that the entry was written out as, and then those of `more` parts."""
    model, architecture = layer.model, layer.architecture
    assert architecture
    tensors, used = dict[str, Stored](), set[str]()
    for path in _weight_files(model):
        try:
            with reading(path):
                stored = deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
            tensors |= {architecture.own_name(name): tensor for name, tensor in stored}
        except SafetensorError as error:
            raise ModelError(f"{path} is damaged: {error}.\nDownload it again.") from None

    def published(name: str) -> Values:
        if name not in tensors:
            raise ValueError(f"it lacks the tensor {name}")
        if (dtype := tensors[name]["dtype"]) not in FLOATS:
            raise ModelError(
                f"{model} stores {name} as {dtype}, and nettrain reads {', '.join(FLOATS)}.\n"
                "Take a copy that is not quantised."
            )
        used.add(name)
        return _as_float32(tensors[name])

    try:
        parts = [part.convert(published, nodes[0].shape) for part in (*layer.parts(), *more)]
        if spare := [n for n in sorted(set(tensors) - used) if not any(w in n for w in architecture.unused)]:
            raise ValueError(f"it also has {spare[0]}")
        for node, part in zip(nodes, parts, strict=True):
            for name, parameter in node.named_parameters.items():
                if part[name].shape != parameter.shape:
                    raise ValueError(
                        f"it gives {parameter.name} the shape {part[name].shape}, not {parameter.shape}"
                    )
                if not np.isfinite(part[name]).all():
                    raise ValueError(f"it gives {parameter.name} a number that is not finite")
    except (ValueError, TypeError) as error:
        raise ModelError(
            f"{model} does not hold the weights of this {architecture.kind}: {error}.\n"
            f"Download it again, with the {CONFIG} that belongs to it. {SUPPORTED}"
        ) from None
    return [{name: np.ascontiguousarray(each, np.float32) for name, each in part.items()} for part in parts]


def _as_float32(tensor: Stored) -> Values:
    values = np.frombuffer(tensor["data"], FLOATS[tensor["dtype"]]).reshape(tensor["shape"])
    if tensor["dtype"] == "BF16":  # NumPy lacks it. It is the upper half of a float32.
        return (values.astype(np.uint32) << 16).view(np.float32)
    return np.asarray(values, np.float32)


def _weight_files(model: Repository) -> list[Path]:
    """Returns the one file of weights, or else the shards that an index lists."""
    try:
        return [_file(model, WEIGHTS)]
    except ModelError as first:  # Even with no network, the shards may be in the hub's cache.
        try:
            index = _file(model, INDEX)
        except ModelError as second:
            raise (
                second if isinstance(first, Absent) and not isinstance(second, Absent) else first
            ) from None
    try:
        with reading(index):
            shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        if strays := [name for name in shards if Path(name).name != name]:
            raise ValueError(f"{strays[0]} is not a file beside it")
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        raise ModelError(f"{index} does not list the shards: {error}.\nDownload it again.") from None
    return [_file(model, name) for name in shards]


def _json(model: Repository, name: str) -> Any:
    if not (path := _if_present(model, name)):
        return None
    try:
        with reading(path):
            return json.loads(path.read_bytes())
    except ValueError as error:
        raise ModelError(f"{path} is damaged: {error}.\nDownload it again.") from None


def _if_present(model: Repository, name: str) -> Path | None:
    """A hub that cannot be reached is an error, since the file may be there and change the features."""
    try:
        return _file(model, name)
    except Absent:
        return None


def _file(model: Repository, name: str) -> Path:
    if not Path(model).is_absolute():
        return _downloaded(model, name)
    if not (path := Path(model, name)).is_file():
        fault = f"has no {name}" if path.parent.is_dir() else "is not a folder"
        raise Absent(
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
        cause = " ".join(str(error).split())  # What the hub itself says comes last.
        response = getattr(error, "response", getattr(error.__cause__, "response", None))  # as from a mirror
        status = getattr(response, "status_code", None)
        if status is None and _is_known_absent(model, name):
            status = 404
        if status in (401, 403):  # It also answers so for a name that does not exist.
            advice = "Check the name. If it is gated or private, get access on its page, and set HF_TOKEN"
        elif status == 404 and name == WEIGHTS:
            advice = "Check that it has safetensors weights, since .bin files can hold code"
        else:
            advice = "Check the name and the network"
        raise (Absent if status == 404 else ModelError)(
            f"cannot download {name} of {model} from the Hugging Face hub: {cause}\n"
            f"{advice}. To do without the hub, {FOLDER_ADVICE}."
        ) from None


def _is_known_absent(model: Repository, name: str) -> bool:
    """The hub's cache remembers the files that a repository lacked, which serves without a network."""
    import huggingface_hub

    with suppress(ValueError):  # The name is not valid.
        return not isinstance(huggingface_hub.try_to_load_from_cache(model, name), str | None)
    return False
