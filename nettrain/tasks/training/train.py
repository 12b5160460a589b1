"""Training a config into a run folder."""

import time
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from nettrain import data
from nettrain.backends import Backend, Device, allow_queues, open_backend
from nettrain.config import Config, ConfigSource, config_to_yaml, load_config
from nettrain.engine import Engine, Trainer
from nettrain.engine.training.epoch_ends import EpochEnds
from nettrain.engine.training.parallel import join_ranks
from nettrain.engine.training.starts import sampler, starting_weights
from nettrain.errors import InputError
from nettrain.notes import note
from nettrain.ranks import world
from nettrain.storage.checkpoint import Checkpoint
from nettrain.storage.formats import Json
from nettrain.storage.model import Model
from nettrain.storage.raw import byte_count
from nettrain.storage.run_folder import Origin, RunFolder, claim
from nettrain.storage.run_writer import RefitWriter, RunWriter, StudentWriter
from nettrain.storage.tensorboard import event_log
from nettrain.tasks.distilling.distill import distill
from nettrain.tasks.distilling.teacher import teacher_of
from nettrain.tasks.prepare import check_fits, hparams_of
from nettrain.tasks.scoring import neighbor_scorer
from nettrain.tasks.training import pacer, resuming
from nettrain.tasks.training.bands import with_honest_bands
from nettrain.tasks.training.cached_features import with_cached_features
from nettrain.tasks.training.conclusion import conclude, scorer_of
from nettrain.tasks.training.epochs import Training
from nettrain.tasks.training.folds import set_up_folds, validated_outputs
from nettrain.tasks.training.job import Job, Load, new_job, resumed_job
from nettrain.tasks.training.progress import Progress
from nettrain.tasks.training.refit import as_refitted, refit_job
from nettrain.tasks.training.signals import Signals, Stopped, catching_signals
from nettrain.tasks.training.threshold import with_threshold
from nettrain.tasks.training.time_limit import TimeLimit

MOST_SNAPSHOT_BYTES = 4 << 20  # of weights, which then cross to the host after every epoch


def train(
    source: ConfigSource,
    overrides: Iterable[str] = (),
    *,
    out: Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: Device = "auto",
    watch: Callable[[Progress], None] = lambda progress: None,
    started: float | None = None,
) -> Json:
    """Returns what `train --json` prints. `watch` is called after every block of steps.

    A time limit counts from when the command `started`, by the monotonic clock, or else from now.
    """
    overrides, started = tuple(overrides), pacer.clock() if started is None else started
    join_ranks(repr((None if isinstance(source, Mapping) else source, overrides, out)))
    if overwrite and (resume or out is None):
        raise InputError(
            "--overwrite replaces the run in --out, so it needs --out and cannot go with --resume."
        )
    path = None if isinstance(source, Mapping) else Path(source)
    origin = Origin(path and path.resolve(), tuple(overrides), time.time())
    limit, config = TimeLimit.taken_from(load_config(source, origin.overrides), started)
    allow_queues(config.train.ensemble)
    backend = open_backend(device, config.precision)
    if resume and out is None:
        out = resuming.run_to_resume(origin)
    with catching_signals() as signals:
        order = Order(
            config, origin, claim(out, path.stem if path else "run"), resume, overwrite, limit=limit
        )
        with closing(turns(order, backend, signals, watch)) as run:
            while True:
                try:
                    next(run)
                except StopIteration as end:
                    if end.value is None:
                        raise Stopped(signals.received or 0, signals.saved_in) from None
                    return dict(end.value)


@dataclass(frozen=True)
class Order:
    """What to train, and where."""

    config: Config
    origin: Origin
    claim: AbstractContextManager[RunFolder]
    resume: bool = False
    overwrite: bool = False
    load: Load = data.load
    limit: TimeLimit | None = None


def turns(
    order: Order, backend: Backend, signals: Signals, watch: Callable[[Progress], None]
) -> Generator[Training | None, None, Json | None]:
    """A run from start to end, in turns: first its set-up, which it yields, then a block of steps each.

    Returns its scores, or None if a signal came and it was saved.
    """
    config, load = order.config, order.load
    log_event = event_log(config.train.tensorboard)
    with order.claim as folder:
        previous = resuming.checkpoint_to_resume(folder, order.resume, order.overwrite)
        job = resumed_job(config, folder.path, previous, load) if previous else new_job(config, load)
        heading = folder.heading((order.resume and folder.origin()) or order.origin)
        writer = RunWriter(folder, heading + config_to_yaml(job.blueprint.config), log_event)
        engine, training, allowance = Engine(job.blueprint.network, backend), None, None
        loaded = pacer.clock()
        if not job.progress.finished():
            check_fits(engine.network, hparams_of(config), backend, job.dataset.train.examples)
            job = with_cached_features(job, backend)
            training = set_up(job, engine, writer)
        if order.limit:
            allowance = order.limit.shared_out(job, loaded)
        if training and allowance:
            training.pacer = allowance.first_pass
        with closing(writer), signals.deferring():
            if not (order.overwrite and folder.holds_run()):
                writer.begin(job.progress.metrics())
            yield training
            validated = (yield from training.run(signals, watch)) if training else restate(job, writer)
            outputs, training = validated_outputs(job, training), None
            if job.progress.finished():
                validated = with_threshold(job, engine, validated, writer, outputs)
                validated = with_honest_bands(job, engine, validated, writer, outputs)
            final, model = job, validated
            if config.train.refit and not signals.received:
                final, model = yield from refit(config, job, validated, folder, backend, signals, watch)
            distilled, settled = None, job.progress.paced(job.blueprint.config)
            if allowance and not allowance.has_student:
                settled = settled.with_train(distill=None)
            if not settled.train.distill:
                folder.student.unlink(missing_ok=True)
            elif not signals.received:
                teacher = teacher_of(settled, (job, validated), (final, model), outputs, folder, backend)
                lesson = distill(teacher, StudentWriter(folder), backend, signals, watch, allowance)
                student, distilled, settled = yield from lesson
                if student:
                    model, validated, outputs = student, teacher.validated, teacher.outputs
            writer.record(heading + config_to_yaml(settled))
            writer.save_weights(model)
            signals.saved_in = folder.path
        if signals.received:
            return None
        scores = conclude(job, validated, outputs, final, model, backend, writer, distilled)
        return {"run": str(folder.path), "device": backend.name, **scores}


def refit(
    config: Config,
    first: Job,
    validated: Model,
    folder: RunFolder,
    backend: Backend,
    signals: Signals,
    watch: Callable[[Progress], None],
) -> Generator[None, None, tuple[Job, Model]]:
    """Returns the second pass and its model. If a signal stops it, the first pass's model stays the run's."""
    writer = RefitWriter(folder)
    job = refit_job(config, first, validated, writer)
    if job.previous and job.progress.finished():
        model = as_refitted(validated, replace(job.previous.model, fingerprints=job.blueprint.fingerprints))
        if model.to_json() != job.previous.model.to_json():
            writer.save(replace(job.previous, model=model))
        return job, model
    job = with_cached_features(job, backend)
    training = set_up(job, Engine(job.blueprint.network, backend), writer)
    training.finish = partial(as_refitted, validated)
    model = yield from training.run(signals, watch)
    return (job, model) if job.progress.finished() else (first, validated)


def set_up(job: Job, engine: Engine, writer: RunWriter) -> Training:
    network, backend, previous = engine.network, engine.backend, job.previous
    hparams = hparams_of(job.blueprint.config)
    if previous and previous.device == backend.name:
        backend.tuning.clear()
        backend.tuning.update(previous.tuning)
    elif previous:
        note(
            f"The device was {previous.device} and is now {backend.name}, so results will differ by rounding."
        )
    if job.layout:
        return set_up_folds(job, engine, writer)
    if previous is None:
        sample = sampler(job.dataset.train.examples, network.signature)
        engine.load(starting_weights(network, hparams.seed, sample, job.given_weights))
    trainer = Trainer(engine, job.dataset.train.examples, hparams, world())
    best = None
    if previous:
        trainer.restore(previous.state)
        previous.state.clear()  # It is several times the size of the weights.
        best = previous.model.weights if job.progress.kept else None
    training = Training(job.blueprint, engine, trainer, None, job.progress, writer, best)
    config, valid, built = job.blueprint.config, job.scored_splits().get("valid"), None
    if valid and config.head.scored_by_neighbors:
        training.validate = neighbor_scorer(engine, valid.examples, job.dataset.train.examples)
    elif valid:
        built = scorer_of(job, engine, "valid")
        training.validate = built.score
    if trainer.roster.is_one_network and not world() and has_quick_epochs(trainer) and (built or not valid):
        training.epoch_ends = EpochEnds(trainer, built, with_weights=config.keep == "best")
    backend.finish_compiling()  # Or it would count as the first epoch's time.
    return training


def has_quick_epochs(trainer: Trainer) -> bool:
    """Whether a GPU would idle for much of the time, if it had to wait for the host between epochs."""
    is_small = byte_count(trainer.engine.network.parameters) <= MOST_SNAPSHOT_BYTES
    return (
        trainer.engine.backend.traits.accelerator
        and is_small
        and trainer.block_steps >= trainer.steps_per_epoch
    )


def restate(job: Job, writer: RunWriter) -> Model:
    """A finished run's model. Its checkpoint is written again only for new or moved data files."""
    if job.previous is None:  # It has no epochs, and keeps the weights that it was given.
        model = job.blueprint.trained(job.given_weights)
        writer.save(Checkpoint(model, {}, "", job.progress.position, "", {}))
        return model
    model = replace(job.previous.model, config=job.blueprint.config, fingerprints=job.blueprint.fingerprints)
    if model.config != job.previous.model.config:
        writer.restate(replace(job.previous, model=model))
    return model
