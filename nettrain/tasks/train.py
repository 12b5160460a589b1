"""Training a config into a run folder."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from nettrain.backends import Device, open_backend
from nettrain.config import ConfigSource, config_to_yaml, load_config
from nettrain.engine import Engine, Trainer
from nettrain.errors import InputError
from nettrain.examples import Examples
from nettrain.notes import note
from nettrain.storage.formats import Json
from nettrain.storage.model import Model
from nettrain.storage.run_folder import Origin, claim
from nettrain.storage.run_writer import RunWriter
from nettrain.storage.tensorboard import event_log
from nettrain.tasks import resuming
from nettrain.tasks.confusion import Confusion
from nettrain.tasks.epochs import Training
from nettrain.tasks.job import Job, new_job, resumed_job
from nettrain.tasks.prepare import check_fits, recipe_of
from nettrain.tasks.progress import Progress
from nettrain.tasks.scoring import neighbor_scorer, scorer
from nettrain.tasks.signals import Stopped, catching_signals


def train(
    source: ConfigSource,
    overrides: Iterable[str] = (),
    *,
    out: Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: Device = "auto",
    watch: Callable[[Progress], None] = lambda progress: None,
) -> Json:
    """Returns what `train --json` prints. `watch` is called after every block of steps."""
    if overwrite and (resume or out is None):
        raise InputError(
            "--overwrite replaces the run in --out, so it needs --out and cannot go with --resume."
        )
    path = None if isinstance(source, Mapping) else Path(source)
    origin = Origin(path and path.resolve(), tuple(overrides), time.time())
    config = load_config(source, origin.overrides)
    backend = open_backend(device, config.precision)
    if resume and out is None:
        out = resuming.run_to_resume(origin)
    with (
        catching_signals() as signals,
        claim(out, path.stem if path else "run") as folder,
        event_log(folder.path, config.train.tensorboard) as log_event,
    ):
        previous = resuming.checkpoint_to_resume(folder, resume, overwrite)
        job = resumed_job(config, folder.path, previous) if previous else new_job(config)
        heading = folder.heading((resume and folder.origin()) or origin)
        writer = RunWriter(folder, heading + config_to_yaml(job.blueprint.config), log_event)
        engine = Engine(job.blueprint.network, backend)
        training = None if job.progress.finished() else set_up(job, engine, writer)
        with closing(writer), signals.deferring():
            if not (overwrite and folder.holds_run()):
                writer.begin(job.progress.metrics())
            model = training.run(signals, watch) if training else restate(job, writer)
            writer.save_weights(model)
            signals.saved_in = folder.path
        if signals.received:
            raise Stopped(signals.received, folder.path)
        return {"run": str(folder.path), "device": backend.name, **conclude(job, engine, model, writer)}


def set_up(job: Job, engine: Engine, writer: RunWriter) -> Training:
    network, backend, previous = engine.network, engine.backend, job.previous
    recipe = recipe_of(job.blueprint.config)
    check_fits(network, recipe, backend)
    if previous is None:
        engine.load(network.initial_weights(recipe.seed) | job.given_weights)
    elif previous.device == backend.name:
        backend.tuning.update(previous.tuning)
    else:
        note(
            f"The device was {previous.device} and is now {backend.name}, so results will differ by rounding."
        )
    trainer = Trainer(engine, job.dataset.train.examples, recipe)
    best = None
    if previous:
        trainer.restore(previous.state)
        previous.state.clear()  # It is several times the size of the weights.
        best = previous.model.weights if job.progress.kept else None
    valid = job.scored_splits().get("valid")
    validate = held_out_scorer(job, engine, valid.examples) if valid else None
    return Training(job.blueprint, engine, trainer, validate, job.progress, writer, best)


def restate(job: Job, writer: RunWriter) -> Model:
    """A finished run's model. Its checkpoint is written again only for new or moved data files."""
    assert job.previous is not None
    model = job.blueprint.trained(job.previous.model.weights)
    if model.config != job.previous.model.config:
        writer.save(replace(job.previous, model=model))
    return model


def held_out_scorer(job: Job, engine: Engine, examples: Examples) -> Callable[[], Json]:
    config = job.blueprint.config
    if config.head == "index_learner":
        return neighbor_scorer(engine, examples, job.dataset.train.examples)
    return scorer(engine, examples, config.train.top_k)


def conclude(job: Job, engine: Engine, model: Model, writer: RunWriter) -> Json:
    """Scores the kept weights, and stores what a report needs once the data files are gone."""
    progress, splits = job.progress, job.scored_splits()
    if (reason := progress.early_stop()) and progress.epoch < model.config.train.epochs:
        note(f"Training ended after epoch {progress.epoch}: {reason}.")
    if progress.kept:
        metric = model.config.train.metric
        note(f"Keeping the weights of epoch {progress.kept['epoch']}, the best by validation {metric}.")
    assert progress.last is not None
    engine.load(model.weights)
    scores = {"epochs": progress.epoch, "train": progress.last["train"]}
    if "valid" in splits:
        scores["valid"] = (progress.kept or progress.last)["valid"]
    if "test" in splits:
        scores["test"] = held_out_scorer(job, engine, splits["test"].examples)()
    stored = dict(scores)
    if splits and model.config.head == "softmax":
        name = "test" if "test" in splits else "valid"
        confusion = Confusion.measure(engine, splits[name].examples, model.encoding.classes)
        stored["confusion"] = {"split": name, "cells": confusion.cells.tolist()}
    writer.save_scores(stored)
    return scores
