"""What a config amounts to, without training: the data as understood, the layers and the memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from nettrain.backends.cpu import CpuBackend
from nettrain.config import Config, to_json
from nettrain.config.yaml_text import one_line
from nettrain.data import Dataset
from nettrain.engine import training_bytes
from nettrain.layers import LAYERS
from nettrain.machine import memory_limit
from nettrain.network import Entry, Network, Parameter
from nettrain.notes import warn
from nettrain.storage import raw
from nettrain.storage.formats import Json
from nettrain.tasks.prepare import check_fits, hparams_of
from nettrain.tasks.training.job import new_job

BEYOND_ANY_GPU = 1 << 40  # bytes


@dataclass(frozen=True)
class Description:
    dataset: Dataset
    network: Network
    training_bytes: int
    is_blend: bool  # Its network then has every member that is tried.

    def to_json(self) -> Json:
        return {
            "data": self.dataset.to_json(),
            "parameters": raw.number_count(self.network.parameters),
            "layers": layers_of(self.network),
            "training_bytes": self.training_bytes,
        }


def describe(config: Config) -> Description:
    """Makes the checks that training makes before its first step, but is more lenient about memory."""
    job = new_job(config)
    network, hparams, examples = job.blueprint.network, hparams_of(config), job.dataset.train.examples
    needed, limit = training_bytes(network, hparams, examples), memory_limit()
    if needed > max(limit, BEYOND_ANY_GPU):
        check_fits(network, hparams, CpuBackend(), examples)
    elif needed > limit:  # No error: it may be meant for another machine.
        warn(
            f"Training needs about {needed / 1e9:,.2f} GB, and this machine's CPU has {limit / 1e9:,.2f} GB."
        )
    return Description(job.dataset, network, needed, config.train.is_blend)


def layers_of(network: Network) -> list[Json]:
    """One for each layer, with `repeat` written out, after one for the input's embeddings if it has any."""
    tensors = {tensor["name"]: tensor for tensor in raw.layout(network.parameters)}

    def layer(path: str, kind: str, options: Json, parameters: Sequence[Parameter]) -> Json:
        return {
            "entry": path,
            "kind": kind,
            "options": options,
            "shape": list(network.shape_of(path)),
            "parameters": raw.number_count(parameters),
            "tensors": [tensors[parameter.name] for parameter in parameters],
        }

    layers = [
        layer(name, "embedding", {}, list(own.values())) for name, own in network.embeddings.items() if own
    ]
    return layers + [
        layer(n.path, n.entry.layer.kind, options_of(n.entry), n.parameters) for n in network.nodes
    ]


def options_of(entry: Entry) -> Json:
    if entry.layer.kind not in LAYERS:  # Only a pretrained network has it, and no config.
        return {}
    written = to_json(entry)
    return written[entry.layer.kind] if isinstance(written, dict) else {}


def layer_table(network: Network) -> list[list[str]]:
    """Returns the layers as a table of text, with a heading row. The last three columns are figures."""
    rows = [["entry", "layer", "options", "output", "parameters", "byte offset"]]
    for name, shape in network.input_shapes.items():
        if not network.embeddings[name] and shape != (0,):
            rows.append([name, "", "", shape_text(shape), "", ""])
    for layer in layers_of(network):
        options = {key: value for key, value in layer["options"].items() if value not in (None, {})}
        text = one_line(options)[1:-1]
        sizes = (
            [f"{layer['parameters']:,}", f"{layer['tensors'][0]['offset']:,}"]
            if layer["tensors"]
            else ["", ""]
        )
        rows.append([layer["entry"], layer["kind"], text, shape_text(layer["shape"]), *sizes])
    return rows


def shape_text(shape: Sequence[int]) -> str:
    return " × ".join(map(str, shape))
