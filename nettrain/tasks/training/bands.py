"""A forecaster's bands are widened or narrowed until they cover the backtest as often as they say."""

from dataclasses import replace

import numpy as np

from nettrain.data.targets.future import Future
from nettrain.engine import Engine, Predictor
from nettrain.engine.inference.outputs import Outputs
from nettrain.examples import Examples
from nettrain.layers.heads.forecast import LEVELS, MEDIAN, NEAR_FLOOR
from nettrain.notes import note
from nettrain.storage.checkpoint import read_checkpoint
from nettrain.storage.model import Model
from nettrain.storage.run_writer import RunWriter
from nettrain.tasks.training.job import Job

DOUBT = 20  # A backtest of so many forecasts gets half the change that it asks for.
LEAST, MOST = 0.5, 2.0


def with_honest_bands(
    job: Job, engine: Engine, model: Model, writer: RunWriter, outputs: Outputs | None
) -> Model:
    """Any other model stays as it is. The checkpoint is written again, as for a threshold."""
    if not isinstance(target := model.encoding.target, Future):
        return model
    assert job.dataset.valid
    if outputs is None:
        (engine := Engine(model.network, engine.backend)).load(model.weights)
        outputs = Predictor(engine, Predictor.HEAD_OUTPUT).outputs(job.dataset.valid.examples)
    if (widening := widening_for(outputs, job.dataset.valid.examples)) != target.widening:
        model = widened(model, widening)
        writer.restate(replace(read_checkpoint(writer.folder.checkpoint), model=model))
        note(f"By the backtest, the bands are made {widening:.2f} times as wide.")
    return model


def widened_like(model: Model, other: Model) -> Model:
    target = other.encoding.target
    return widened(model, target.widening) if isinstance(target, Future) else model


def widened(model: Model, widening: float) -> Model:
    target = model.encoding.target
    assert isinstance(target, Future)
    encoding = replace(model.encoding, target=replace(target, widening=widening))
    return replace(model, encoding=encoding).with_members(model.members)


def widening_for(outputs: Outputs, examples: Examples) -> float:
    """The factor with which a tenth of the values lie beyond an edge of the band.

    An edge at zero does not count: a series that is never negative cannot cross it.
    """
    future, floor = examples["future"][..., None], examples["floor"][:, None, None]
    quantiles = outputs.reshape(len(future), -1, len(LEVELS))
    median, edges = quantiles[..., [MEDIAN]], quantiles[..., [0, -1]]
    is_open = (examples["given"][..., None] > 0) & (edges > floor + NEAR_FLOOR) & (edges != median)
    reaches = np.broadcast_to(future - median, edges.shape)[is_open] / (edges - median)[is_open]
    if not reaches.size:
        return 1.0
    wanted = np.clip(np.quantile(reaches, LEVELS[-1]), LEAST, MOST)
    return round(float(wanted ** (len(future) / (len(future) + DOUBT))), 3)
