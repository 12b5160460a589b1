"""`train.threshold`: picked once training has ended, on rows that were not trained on."""

from dataclasses import replace

from nettrain.engine import Engine
from nettrain.engine.inference.outputs import Outputs
from nettrain.notes import note, warn
from nettrain.storage.checkpoint import read_checkpoint
from nettrain.storage.model import Model
from nettrain.storage.run_writer import RunWriter
from nettrain.tasks.training.conclusion import validation_results
from nettrain.tasks.training.job import Job


def with_threshold(
    job: Job, engine: Engine, model: Model, writer: RunWriter, outputs: Outputs | None
) -> Model:
    """The checkpoint is written once more, so a run that stops just before this is mended by resuming."""
    threshold = threshold_of(job, engine, model, outputs)
    if threshold != model.threshold:
        model = replace(model, threshold=threshold)
        writer.restate(replace(read_checkpoint(writer.folder.checkpoint), model=model))
    return model


def threshold_of(job: Job, engine: Engine, model: Model, outputs: Outputs | None) -> float | None:
    wanted = model.config.train.threshold
    return _best(job, engine, model, wanted, outputs) if isinstance(wanted, str) else wanted


def _best(job: Job, engine: Engine, model: Model, metric: str, outputs: Outputs | None) -> float | None:
    engine = Engine(model.network, engine.backend)
    if outputs is None:
        engine.load(model.weights)
    ranking = model.network.supervised.ranking(validation_results(job, model, engine, outputs))
    threshold = ranking.best_threshold(metric)
    if threshold is None:
        warn("The validation rows are all of one class, so no threshold was chosen. Give more of them.")
    else:
        note(
            f"A row is called {ranking.positive_class!r} from a probability of {threshold:.4g}, "
            f"the best by validation {metric}."
        )
    return threshold
