"""Training every combination of some values, and ranking the runs."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nettrain.backends import Backend, Device, allow_queues, open_backend
from nettrain.config import Config, load_config
from nettrain.config.grid import Grid
from nettrain.engine import training_bytes
from nettrain.engine.training.parallel import join_ranks
from nettrain.errors import ConfigError, InputError
from nettrain.notes import each_note_once, note, plural, warn
from nettrain.ranks import on_its_own, world
from nettrain.storage.atomic import writing
from nettrain.storage.formats import Json
from nettrain.storage.lock import locked
from nettrain.storage.run_folder import Origin, claim_inside, make_numbered_folder
from nettrain.storage.sweep_folder import SweepFolder, sweep_to_resume
from nettrain.tasks.prepare import check_fits, hparams_of
from nettrain.tasks.sweep.across_ranks import train_across_ranks
from nettrain.tasks.sweep.shared_data import SharedData
from nettrain.tasks.sweep.side_by_side import Member, train_side_by_side
from nettrain.tasks.training.job import Load, new_job
from nettrain.tasks.training.progress import Progress
from nettrain.tasks.training.signals import Stopped, catching_signals
from nettrain.tasks.training.train import Order


@dataclass(frozen=True)
class Ranking:
    folder: Path
    members: list[Json]  # what `sweep --json` prints


def sweep(
    source: Path,
    arguments: Sequence[str],
    *,
    out: Path | None = None,
    resume: bool = False,
    device: Device = "auto",
    watch: Callable[[Progress], None] = lambda progress: None,
) -> Ranking:
    """`watch` is called after every block of steps of every member."""
    join_ranks(repr((source, tuple(arguments), out)))
    ranks = world()
    grid, origin = Grid(arguments), Origin(source.resolve(), tuple(arguments), time.time())
    configs = {overrides: validated(load_config(source, overrides)) for overrides in grid.combinations()}
    allow_queues(sum(config.train.ensemble for config in configs.values()))
    backend = open_backend(device, next(iter(configs.values())).precision)
    if resume and out is None:
        out = sweep_to_resume(origin)
    if out:
        SweepFolder(out).check_usable(resume)
    with catching_signals() as signals, each_note_once():
        shared = SharedData()
        with on_its_own():
            metric, sizes = survey(configs, backend, shared.load)
        folder = SweepFolder(out or make_numbered_folder(f"{source.stem}-sweep"))
        with writing(folder.path):
            folder.path.mkdir(parents=True, exist_ok=True)
        with locked(folder.path) as held, signals.deferring():
            runs = folder.enrol(origin, list(map(grid.varied, configs)))
            shared_out = f", on {ranks.count} ranks" if ranks else ""
            note(f"Sweeping {plural(len(runs), 'member')} into {folder.path}{shared_out}.")
            members = []
            for (overrides, config), run, size in zip(configs.items(), runs, sizes, strict=True):
                own = Origin(origin.config, overrides, origin.time)
                members.append(
                    Member(
                        run, size, Order(config, own, claim_inside(held, run.name), resume, load=shared.load)
                    )
                )
            if ranks:
                train_across_ranks(members, ranks, backend, signals, watch)
            else:
                train_side_by_side(members, backend, signals, watch)
            folder = SweepFolder(held.path)
            members = [replace(member, run=folder.path / member.run.name) for member in members]
        if signals.received:
            raise Stopped(signals.received, folder.path)
    return Ranking(folder.path, ranked(members, metric))


def validated(config: Config) -> Config:
    if config.train.time_limit:
        raise ConfigError(
            f"{config.place('train.time_limit')}: train.time_limit would give a sweep's members unlike "
            "schedules, so they could not be compared. Add train.time_limit=null, and lower train.epochs."
        )
    if not config.is_validated:
        raise ConfigError(
            f"{config.place('data.valid')}: a sweep ranks its members by validation score, never by test, "
            "but there is no data.valid.\n"
            "Set it to a file, or to a fraction: data.valid=0.1; or set train.folds."
        )
    return config


def survey(configs: dict[tuple[str, ...], Config], backend: Backend, load: Load) -> tuple[str, list[int]]:
    """Finds any member's fault before one trains. Gives the metric to rank by, and each one's memory."""
    heads, metrics, losses, rows, sizes = set(), set(), set(), set(), []
    factors = set()
    for overrides, config in configs.items():
        try:
            job = new_job(config, load)
            network, hparams, examples = job.blueprint.network, hparams_of(config), job.dataset.train.examples
            check_fits(network, hparams, backend, examples)
            sizes.append(training_bytes(network, hparams, examples))
            if "valid" not in job.scored_splits() and not job.layout:
                raise ConfigError(f"{config.place('data.valid')}: data.valid has no score to rank by.")
        except InputError as error:
            raise type(error)(f"{error}\nThis is in the member with {' '.join(overrides)}.") from None
        train = job.blueprint.config.train
        heads.add(config.head.kind)
        factors.add(tuple(entry.head.loss_factor for entry in config.network if entry.head.loss_factor != 1))
        losses.add(config.head.loss_name(job.blueprint.network.target))
        metrics.add((str(train.metric), train.top_k[0] if train.metric == "mistakes" else 0))
        rows.add(
            (
                repr(config.data.valid or train.folds),
                config.data.split,
                config.data.time,
                config.data.split_seed,
                repr((config.data.label, config.data.targets)),
            )
        )
    if len(heads) > 1:
        raise ConfigError(f"Scores under {' and '.join(sorted(heads))} cannot be ranked. Sweep each apart.")
    if len(factors) > 1 and (len(metrics) > 1 or ("loss", 0) in metrics):
        raise ConfigError(
            "loss_factor changes what `loss` measures, so the members cannot be ranked by it. "
            "Set train.metric to one head's score, as LABEL.SCORE."
        )
    if len(rows) > 1:
        warn("The members are not all validated on the same rows and labels, so their ranks mean less.")
    if len(metrics) == 1 or len(config.head.metrics) == 1:
        return metrics.pop()[0], sizes
    common = losses.pop() if len(losses) == 1 else config.head.scores[0].name
    note(f"The members go by different validation scores, so all are ranked by {common}.")
    return common, sizes


def ranked(members: list[Member], metric: str) -> list[Json]:
    """Best first, and those that diverged last. Ties keep their order."""

    def key(member: Member) -> tuple[float, ...]:
        if member.valid is None:
            return (1,)
        return 0, *member.order.config.head.rank(member.valid, metric)

    return [
        {"run": str(member.run), "overrides": list(member.order.origin.overrides), "valid": member.valid}
        | ({} if member.valid else {"diverged": True})
        for member in sorted(members, key=key)
    ]
