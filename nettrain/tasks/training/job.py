"""All that is read and checked before a run's first step, whether it is new or resumed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from nettrain import data
from nettrain.config import Config
from nettrain.data.readers.rows import Words
from nettrain.data.source_file import ids_of
from nettrain.engine.training.members import Layout
from nettrain.engine.training.sparse_updates import note_slow_tables
from nettrain.errors import ConfigError
from nettrain.machine import memory_limit
from nettrain.notes import note, warn
from nettrain.storage.checkpoint import Checkpoint
from nettrain.storage.formats import Weights
from nettrain.storage.members import network_of
from nettrain.storage.model import Blueprint
from nettrain.storage.tensor_file import checksum
from nettrain.tasks.analysis.baseline import prior_of
from nettrain.tasks.distilling.student import check_distill
from nettrain.tasks.models.neighbors import with_known_goal
from nettrain.tasks.models.pretrained import published_weights, with_architectures
from nettrain.tasks.models.starting import Start, load_data
from nettrain.tasks.training import resuming
from nettrain.tasks.training.progress import Progress
from nettrain.tasks.training.transcripts import check_label_lengths

Load = Callable[..., data.Dataset]  # `data.load`, or one that lets several runs share its results


@dataclass(frozen=True)
class Settled:
    """What validation settled on, by the number of each setting that is used."""

    shares: dict[int, float]
    epochs: dict[int, int]  # also of those that only a student's teacher uses


@dataclass(frozen=True)
class Job:
    blueprint: Blueprint
    dataset: data.Dataset
    progress: Progress
    given_weights: Weights  # by train.init and pretrained entries
    previous: Checkpoint | None
    layout: Layout | None  # under folds or a blend
    settled: Settled | None = None  # of the first pass, in the second of `train.refit`
    ids: dict[str, Words] = field(default_factory=dict)  # under folds, of the training file's examples

    def scored_splits(self) -> dict[str, data.Split]:
        """The held-out splits. A head that predicts nothing needs labels on both sides."""
        splits = {name: split for name, split in self.dataset.splits.items() if name != "train"}
        if not self.blueprint.config.head.scored_by_neighbors:
            return splits
        labelled = self.dataset.train.examples.known_labels
        return {name: split for name, split in splits.items() if labelled and split.examples.known_labels}


def new_job(config: Config, load: Load = data.load) -> Job:
    start = Start.of(config)
    earlier = start.model.config if start and start.model else None
    config = with_known_goal(with_architectures(config, earlier), earlier)
    dataset = load_data(config, start, load)
    blueprint = blueprint_of(config, dataset)
    if start and blueprint.seen:
        blueprint = replace(blueprint, seen=blueprint.seen.after(start.seen))
    blueprint.network.warn_of_habits()
    check_label_lengths(blueprint.network, dataset)
    if config.train.embedding_updates == "dense":
        note_slow_tables(blueprint.network, config.train.batch_size)
    if config.train.epochs and all(member.is_fixed for member in blueprint.network.members):
        raise ConfigError(
            f"{config.place('train.epochs')}: the network learns nothing. Set train.epochs to 0."
        )
    weights = start.weights(config, blueprint.network, dataset.train.fingerprint) if start else {}
    if start:
        blueprint.fingerprints["init"] = checksum("", weights)
    weights |= published_weights(blueprint.network, dataset.train.examples, weights)
    if not config.train.epochs and (
        new := [p for p in blueprint.network.parameters if p.name not in weights]
    ):
        raise ConfigError(
            f"{config.place('train.epochs')}: train.epochs is 0, but no pretrained entry gives "
            f"{new[0].name}, which would stay as it starts. Give at least 1."
        )
    blueprint, weights = blueprint.sharing_equal(weights)
    layout, rows = layout_of(config, dataset)
    job = Job(
        blueprint,
        dataset,
        Progress(blueprint.config, rows),
        weights,
        None,
        layout,
        ids=fold_ids(config, dataset),
    )
    check_scored_splits(job)
    return job


def resumed_job(config: Config, run: Path, previous: Checkpoint, load: Load = data.load) -> Job:
    old = previous.model
    config = with_known_goal(with_architectures(config, old.config), old.config)
    if config.train.pace is None and config.train.epochs == old.config.train.epochs:
        config = config.with_train(pace=old.config.train.pace)
    changes = resuming.allowed_changes(run, old.config, config.filled(old.encoding.signature))
    dataset = load(config.data, config.head.goal, old.encoding, stepwise=config.stepwise)
    blueprint = blueprint_of(config, dataset)
    blueprint = replace(blueprint, seen=old.seen or blueprint.seen)
    # The starting weights are needed no longer, unless to see that another path holds the same ones.
    if config.train.init != old.config.train.init and (start := Start.of(config)):
        blueprint.fingerprints["init"] = checksum(
            "", start.weights(config, blueprint.network, dataset.train.fingerprint)
        )
    elif config.train.init:
        blueprint.fingerprints["init"] = old.fingerprints["init"]
    resuming.check_same_data(run, old, blueprint)
    blueprint = blueprint.with_sharing(old.sharing)
    for change in changes:
        note(change)
    layout, rows = layout_of(config, dataset)
    progress = Progress(blueprint.config, rows, previous)
    if not progress.finished():
        note(f"Resuming {run} in epoch {progress.epoch + 1}.")
    else:
        note(
            f"{run} is finished, with {progress.epoch} epochs done, so its weights stay as they are. "
            "To train on, raise train.epochs."
        )
        # Settings that trained nothing must not be recorded as if they had.
        train = replace(old.config.train, threshold=config.train.threshold, distill=config.train.distill)
        blueprint = replace(blueprint, config=replace(blueprint.config, train=train))
    return Job(blueprint, dataset, progress, {}, previous, layout, ids=fold_ids(config, dataset))


def fold_ids(config: Config, dataset: data.Dataset) -> dict[str, Words]:
    """Reads the ids for out-of-fold.csv.

    They are read now, since the file may change while the run trains.
    """
    is_wanted = config.train.folds and not dataset.train.is_refit
    return ids_of(config.data.train, dataset.encoding) if is_wanted else {}


def layout_of(config: Config, dataset: data.Dataset) -> tuple[Layout | None, int]:
    """Returns who trains on which rows under folds or a blend, and the number of rows in an epoch."""
    train, rows = config.train, dataset.train
    if not (train.folds or train.is_blend):
        return None, rows.rows
    if rows.is_refit:  # Nothing is scored, but each member's plans need some rows for that.
        return Layout(
            rows.examples, None, (train.folds or 1) * train.ensemble, rows.examples.take(slice(1))
        ), rows.rows
    folds = rows.splitter.folds(train.folds) if train.folds and rows.splitter else None
    valid = dataset.valid.examples if dataset.valid else None
    layout = Layout(rows.examples, folds, train.ensemble, valid, by_time=config.data.time is not None)
    if (target := dataset.encoding.signature.target).next_token:
        _check_logits_fit(config, len(layout.validated.by_answer(target)) * len(target.classes))
    return layout, layout.epoch_rows


def _check_logits_fit(config: Config, logits: int) -> None:
    """Folds and blends keep each setting's, for all the validation tokens."""
    if (needed := 4 * logits * len(config.train.settings)) > memory_limit():
        key = "train.folds" if config.train.folds else "train.blend"
        raise ConfigError(
            f"{config.place(key)}: {key} keeps the logits of every validation token, which here take "
            f"{needed / 1e9:,.1f} GB.\nValidate one network with data.valid, and compare settings with "
            "`nettrain sweep`."
        )


def blueprint_of(config: Config, dataset: data.Dataset) -> Blueprint:
    encoding = dataset.encoding
    network = network_of(config, encoding.signature)
    check_distill(config, encoding)
    # A test file may change. If a test fraction did, `eval` would score rows that were trained on.
    fixed = {
        name: split
        for name, split in dataset.splits.items()
        if name != "test" or name in config.data.fractions
    }
    fingerprints: dict[str, str] = {name: split.fingerprint for name, split in fixed.items()}
    return Blueprint(
        config.filled(encoding.signature),
        encoding,
        network,
        fingerprints,
        prior=prior_of(config.head, dataset),
        seen=dataset.seen_rows(config.train.folds) if config.head.learns_labels else None,
    )


def check_scored_splits(job: Job) -> None:
    config = job.blueprint.config
    for name in sorted(job.dataset.splits.keys() - job.scored_splits().keys() - {"train"}):
        lack = f"data.{name} cannot be scored, since that takes labels there and in data.train"
        if name == "valid" and (config.train.patience or config.train.schedule.kind == "newbob"):
            raise ConfigError(
                f"{config.place('data.valid')}: {lack}.\nGive labels, or do without patience and newbob."
            )
        warn(f"{lack}{', so the last weights are kept' if name == 'valid' else ''}.")
