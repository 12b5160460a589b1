"""Checking a config's network on a few of its training rows."""

from collections.abc import Iterable, Iterator

from nettrain import data
from nettrain.backends import Device, open_backend
from nettrain.backends.cpu import CpuBackend
from nettrain.config import ConfigSource, load_config
from nettrain.engine.checking import Finding, check_backend, check_gradients
from nettrain.network import Network
from nettrain.notes import note
from nettrain.tasks.models.neighbors import with_known_goal
from nettrain.tasks.models.pretrained import with_architectures
from nettrain.tasks.prepare import check_fits, hparams_of


def check(
    source: ConfigSource, overrides: Iterable[str] = (), device: Device = "auto"
) -> Iterator[tuple[str, list[Finding]]]:
    """Each check's title and findings, as soon as it is done."""
    config = with_known_goal(with_architectures(load_config(source, overrides)))
    backend, hparams = open_backend(device, config.precision), hparams_of(config)
    dataset = data.load(config.data, config.head.goal, stepwise=config.stepwise)
    network, examples = Network(config.network, dataset.encoding.signature), dataset.train.examples
    for side in (backend, CpuBackend()):
        check_fits(network, hparams, side, examples)
    yield "Gradients against finite differences, in float64", check_gradients(network, examples)
    if not backend.traits.accelerator:
        note("Without a GPU, only the gradients are checked.")
    else:
        findings = check_backend(network, examples, hparams, backend, config.train.learning_rate)
        yield f"Training on the GPU in {backend.precision} against the CPU", findings
