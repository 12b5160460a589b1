"""`train.refit`: a second pass on the training and validation rows together, as the first one settled."""

from dataclasses import replace
from functools import partial

from nettrain import data
from nettrain.config import Config
from nettrain.engine.folds.selection import kept_epochs_in
from nettrain.notes import note, without_notes
from nettrain.storage.checkpoint import counters_in, read_checkpoint
from nettrain.storage.model import Model
from nettrain.storage.run_writer import RefitWriter
from nettrain.tasks.training.bands import widened_like
from nettrain.tasks.training.job import Job, Settled, blueprint_of, layout_of, new_job
from nettrain.tasks.training.progress import RefitProgress


def refit_job(config: Config, first: Job, validated: Model, writer: RefitWriter) -> Job:
    """`validated` is the model of the `first` pass, which has finished and checked the data."""
    folder, load = writer.folder, partial(data.load, refit=True)
    previous = read_checkpoint(folder.refit) if folder.refit.exists() else None
    config = replace(config, data=validated.config.data, network=validated.config.network)
    with without_notes():
        if previous:
            old = previous.model
            dataset = load(config.data, config.head.goal, old.encoding, stepwise=config.stepwise)
            blueprint = replace(blueprint_of(config, dataset), seen=old.seen).with_sharing(old.sharing)
            job = replace(first, blueprint=blueprint, dataset=dataset, given_weights={}, previous=previous)
        else:
            job = new_job(config, load)
    settled, (layout, rows) = _settled(first, validated, writer), layout_of(config, job.dataset)
    progress = RefitProgress(first.progress, config, rows, max(settled.epochs.values()), previous)
    if not progress.finished():
        note(
            f"Refitting on all {job.dataset.train.rows:,} training and validation rows, for "
            f"{progress.epochs:,} epoch{'s' if progress.epochs > 1 else ''}."
        )
    return replace(job, progress=progress, layout=layout, settled=settled)


def as_refitted(validated: Model, model: Model) -> Model:
    """Makes the finished second pass the run's model, with the first one's threshold and bands."""
    threshold, config = validated.threshold_for(model), model.config
    if config.train.metric == validated.config.train.metric:
        config = validated.config
    return widened_like(replace(model, config=config, threshold=threshold, refitted=True), validated)


def _settled(first: Job, validated: Model, writer: RefitWriter) -> Settled:
    if first.layout is None:
        return Settled(
            {0: 1.0}, {0: first.progress.kept["epoch"] if first.progress.kept else first.progress.epoch}
        )
    settings, shares = validated.config.train.settings, dict[int, float]()
    for member in validated.members:
        number = settings.index(member.setting)
        shares[number] = shares.get(number, 0) + member.weight
    epochs = kept_epochs_in(counters_in(writer.folder.checkpoint))
    return Settled(
        shares or {0: 1.0}, {number: epochs[number] for number in epochs if number < len(settings)}
    )
