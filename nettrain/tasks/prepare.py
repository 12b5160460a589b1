"""From a config to what the engine takes."""

from dataclasses import replace
from pathlib import Path

from nettrain.backends import Backend, Device, open_backend
from nettrain.config import Config
from nettrain.data import Data
from nettrain.data.forecasting.reading import Continuation
from nettrain.data.source import Source
from nettrain.engine import Engine, Hyperparameters, training_bytes
from nettrain.errors import ConfigError
from nettrain.examples import Examples
from nettrain.machine import thread_count
from nettrain.network import Network
from nettrain.storage.model import Model
from nettrain.storage.raw import number_count

LITTLE_WORK = 2e10  # multiplications, which take one core about half a second


def hparams_of(config: Config) -> Hyperparameters:
    train = config.train
    return Hyperparameters(
        optimizer=train.optimizer,
        batch_size=train.batch_size,
        seed=train.seed,
        shuffle=train.shuffle,
        weight_decay=train.weight_decay,
        clip_norm=train.clip_norm,
        average=train.average,
        sparse_embeddings=train.embedding_updates == "sparse",
        text_rate_factor=train.text_rate_factor,
        top_k=train.top_k,
        augments=config.data.augments,
        accumulate=train.accumulate,
    )


def check_fits(
    network: Network, hparams: Hyperparameters, backend: Backend, examples: Examples | None = None
) -> None:
    """Refuses a network that cannot fit, before any of it is allocated."""
    needed, free = training_bytes(network, hparams, examples, backend.traits), backend.free_memory()
    if needed > free:
        parameters = number_count(network.parameters)
        largest = max(network.nodes, key=lambda node: number_count(node.parameters))
        raise ConfigError(
            f"{largest.entry.place}: training this network of {parameters:,} parameters "
            f"needs about {needed / 1e9:,.2f} GB of memory, but {free / 1e9:,.2f} GB is free on the "
            f"{'GPU' if backend.traits.accelerator else 'CPU'}.\nMake its layers or train.batch_size "
            "smaller, or raise train.accumulate."
        )


def as_configured(model: Model, data: Data) -> Data:
    """Gives the data the model's way of reading. For a forecaster, it goes on from the training file."""
    data, settings = as_configured_file(model, data), model.config.data
    return Continuation(settings.train, data) if settings.forecast else data


def as_configured_file(model: Model, data: Data) -> Data:
    """A file that the model's config names keeps the keys that were set for it alone."""
    source = Source(data) if isinstance(data, Path) else data
    if not isinstance(source, Source):
        return data
    named = [own for own in model.config.data.sources if source.path.resolve() == own.path.resolve()]
    if not named:
        return data
    # One workbook may hold several splits, or a further sheet that the command names.
    sheets = {own.sheet for own in named}
    sheet = model.encoding.reading.sheet or (sheets.pop() if len(sheets) == 1 else None)
    return replace(replace(source, **named[0].overrides()), sheet=sheet)


def inference_backend(device: Device | Backend, urgent: bool = False) -> Backend:
    """A command opens its back end before its model, so that the first note is the one about the device."""
    return open_backend(device, "float32", urgent=urgent) if isinstance(device, str) else device


def inference_engine(model: Model, device: Device | Backend) -> Engine:
    engine = Engine(model.network, inference_backend(device))
    engine.load(model.weights)
    return engine


def backend_for_file(model: Model, data: Path, device: Device) -> Backend:
    """Under `auto`, a small job stays on the CPU, which has finished it before a GPU would have started.

    A row's work grows with the weights and the features. A table's cell takes two bytes or more. Pictures and
    steps use each weight many times, so there each byte counts as a row, though a file may hold just one.
    """
    if not data.is_file():
        return inference_backend(device, urgent=True)
    network = model.network
    size = sum(max(number_count(each.parameters), each.numbers_per_row) for each in network.members)
    is_flat = all(len(spec.shape) == 1 for spec in network.signature.inputs.values())
    cells = len(model.encoding.columns or ()) if is_flat else 0
    work = size * data.stat().st_size / (2 * cells or 1)
    if device == "auto" and work <= LITTLE_WORK * thread_count():
        device = "cpu"
    return inference_backend(device, urgent=not cells or work <= LITTLE_WORK)
