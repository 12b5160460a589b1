"""Timing a config's training step."""

from collections.abc import Iterable

from nettrain.backends import Device, open_backend
from nettrain.config import ConfigSource, load_config
from nettrain.engine import Engine, Trainer
from nettrain.engine.training.starts import sampler, starting_weights
from nettrain.engine.training.timing import step_seconds, stretch_of
from nettrain.notes import note
from nettrain.ranks import require_alone
from nettrain.storage.formats import Json
from nettrain.tasks.prepare import check_fits, hparams_of
from nettrain.tasks.training.cached_features import with_cached_features
from nettrain.tasks.training.job import new_job


def bench(source: ConfigSource, overrides: Iterable[str] = (), device: Device = "auto") -> Json:
    """Returns what `bench --json` prints."""
    require_alone("nettrain bench")
    config = load_config(source, overrides)
    backend, hparams = open_backend(device, config.precision), hparams_of(config)
    job = with_cached_features(new_job(config), backend)
    network = job.blueprint.network
    if len(network.members) > 1:
        note(f"Timing one of the ensemble's {len(network.members)} members.")
    engine = Engine(network.members[0], backend)
    check_fits(engine.network, hparams, backend, job.dataset.train.examples)
    sample = sampler(job.dataset.train.examples, network.signature)
    engine.load(starting_weights(engine.network, hparams.seed, sample, job.given_weights))
    trainer = Trainer(engine, job.dataset.train.examples, hparams)
    stretch = stretch_of(trainer, config.train.learning_rate, at_least=trainer.block_steps)
    return {
        "device": backend.name,
        "precision": backend.precision,
        "path": trainer.programs[0].path,
        "batch_size": trainer.steps[0].rows,
        "steps_per_epoch": trainer.steps_per_epoch,
        "step_seconds": step_seconds(stretch),
    }
