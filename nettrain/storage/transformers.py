"""A language model as a folder that the classes of Hugging Face's transformers load."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from nettrain.data.inputs.running_text import RunningPieces
from nettrain.errors import InputError
from nettrain.network.pretrained import Pretrained
from nettrain.network.pretrained.architecture import Values
from nettrain.network.pretrained.language_model import OUTPUT, LanguageModel
from nettrain.storage.atomic import replacing, write_text
from nettrain.storage.hub import CONFIG, TOKENIZER, WEIGHTS
from nettrain.storage.model import Model
from nettrain.version import VERSION

TOKENIZER_CONFIG = "tokenizer_config.json"
MARK = "nettrain_version"  # a key of config.json, by which an earlier export is told from other files


def language_model_of(model: Model) -> LanguageModel | None:
    """The published architecture that it starts with, if any."""
    first = model.config.network[0].layer
    architecture = first.architecture if isinstance(first, Pretrained) else None
    return architecture if isinstance(architecture, LanguageModel) else None


def write_folder(model: Model, architecture: LanguageModel, folder: Path) -> list[Path]:
    """Returns the files written."""
    model, files = (
        model.simplest(),
        [folder / name for name in (CONFIG, WEIGHTS, TOKENIZER, TOKENIZER_CONFIG)],
    )
    tensors, text = _published_tensors(model, architecture), model.encoding.input
    assert isinstance(text, RunningPieces)
    if (taken := next(filter(Path.exists, files), None)) and not _is_export(files[0]):
        raise InputError(f"The export would replace {taken}, which no export wrote.\nGive -o another folder.")
    tokenizer, config = text.tokenizer, architecture.published_config()
    config |= {"tie_word_embeddings": OUTPUT not in tensors, "dtype": "float32", MARK: VERSION}
    write_text(files[0], json.dumps(config, indent=2))
    with replacing(files[1]) as path:
        save_file(
            {name: np.ascontiguousarray(each) for name, each in tensors.items()}, path, {"format": "pt"}
        )
    write_text(files[2], tokenizer.json)
    options = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": architecture.positions}
    marks = zip(("bos_token", "eos_token"), (tokenizer.start, *tokenizer.ends), strict=False)
    options |= {key: text.vocabulary[token] for key, token in marks if token < tokenizer.size}
    write_text(files[3], json.dumps(options, indent=2))
    return files


def _published_tensors(model: Model, architecture: LanguageModel) -> dict[str, Values]:
    (*body, head), parts = model.network.nodes, architecture.parts()
    extras = {
        "is an ensemble": len(model.network.members) > 1,
        "has further layers": len(body) != len(parts),
        "has a bias in its head": "bias" in head.named_parameters,
    }
    if extra := next(filter(extras.get, extras), None):
        raise InputError(
            f"This model {extra}, which {architecture.class_name} has no place for.\n"
            "Export it as a .safetensors or .onnx file."
        )
    weights = [{name: model.weights[p.name] for name, p in n.named_parameters.items()} for n in (*body, head)]
    tensors = {
        architecture.prefix + name: values
        for part, own in zip(parts, weights, strict=False)
        for name, values in part.publish(own).items()
    }
    return tensors | (architecture.output_part(head.entry.layer).publish(weights[-1]) if weights[-1] else {})


def _is_export(config: Path) -> bool:
    try:
        return MARK in json.loads(config.read_bytes())
    except (OSError, ValueError, TypeError):
        return False
