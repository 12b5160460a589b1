"""The end of a run: the scores of its model, and what a report needs once the data files are gone."""

from nettrain.backends import Backend
from nettrain.engine import Engine, Predictor, Scorer
from nettrain.engine.inference.outputs import Outputs
from nettrain.layers.heads.evaluation import Evaluation, HeldOut
from nettrain.notes import note
from nettrain.storage.formats import Json
from nettrain.storage.model import Model
from nettrain.storage.run_writer import RunWriter
from nettrain.tasks.analysis.held_out import from_outputs, scored, summarising_scorer, warn_of_faults
from nettrain.tasks.analysis.too_good import note_if_too_good
from nettrain.tasks.prepare import inference_engine
from nettrain.tasks.scoring import neighbor_scorer
from nettrain.tasks.training.folds import note_blend, out_of_fold_table
from nettrain.tasks.training.job import Job


def conclude(
    job: Job,
    model: Model,
    outputs: Outputs | None,
    final_job: Job,
    final: Model,
    backend: Backend,
    writer: RunWriter,
    distilled: Json | None,
) -> Json:
    """`model` is the one that was validated and, under folds or a blend, `outputs` are its own on those rows.

    The test rows are scored by the `final` one, which differs under `train.refit` and `train.distill`.
    """
    progress = job.progress
    _note_outcome(job, model, writer)
    passes = {"valid": (job, model), "test": (final_job, final)}
    splits = {
        name: own.scored_splits()[name] for name, (own, _) in passes.items() if name in job.scored_splits()
    }
    engine = inference_engine(model, backend) if splits else Engine(model.network, backend)
    is_shared = final is model or "test" not in splits
    engines = {"valid": engine, "test": engine if is_shared else inference_engine(final, backend)}
    last = progress.last or {}
    scores: Json = {"epochs": progress.epoch, **({"train": last["train"]} if last else {})}
    if progress.kept and progress.kept is not progress.last and not model.members:
        scores["kept"] = {key: progress.kept[key] for key in ("epoch", "train")}
    if model.config.head.scored_by_neighbors:
        logged = progress.kept or ({} if progress.position.step else last)  # for these very weights
        for name, split in splits.items():
            neighbors = passes[name][0].dataset.train.examples
            scores[name] = logged.get(name) or neighbor_scorer(engines[name], split.examples, neighbors)()
        writer.save_scores(scores)
        return scores
    evaluations = {}
    if "valid" in splits and final.distilled and not final.refitted:
        scorer = scorer_of(job, inference_engine(final, backend), "valid")
        evaluations["valid"] = final.network.head.evaluate(scored(final, scorer, final.threshold))
    elif outputs is not None or "valid" in splits:
        evaluations["valid"] = model.network.head.evaluate(validation_results(job, model, engine, outputs))
    if "test" in splits:
        results = scored(final, scorer_of(final_job, engines["test"], "test"), final.threshold)
        evaluations["test"] = final.network.head.evaluate(results)
    if outputs is not None and (folds := model.config.train.folds):
        if "valid" in splits:
            outputs = Predictor(engine, Predictor.HEAD_OUTPUT).outputs(job.dataset.train.with_folds(folds))
        writer.save_out_of_fold(out_of_fold_table(job, model, outputs))
    scores |= {name: evaluation.score for name, evaluation in evaluations.items()}
    scores |= {"distill": distilled} if distilled else {}
    extras = {}
    for name in list(evaluations)[-1:]:
        warn_of_faults(evaluations[name], f"data.{name}" if name in splits else "the out-of-fold rows")
        extras = _for_reports(evaluations[name], name, final.network.target.classes)
    writer.save_scores(scores | extras)
    for name in list(evaluations)[:1]:
        note_if_too_good(final, scores[name], final_job.dataset.train.examples, backend)
    return scores


def validation_score(job: Job, model: Model, outputs: Outputs | None, backend: Backend) -> Json:
    engine = inference_engine(model, backend) if outputs is None else Engine(model.network, backend)
    return validation_results(job, model, engine, outputs).score


def validation_results(job: Job, model: Model, engine: Engine, outputs: Outputs | None) -> HeldOut:
    """Scores the validation rows, from the `outputs` if there are any, and otherwise from the engine's
    weights."""
    if job.layout is None or outputs is None:
        return scored(model, scorer_of(job, engine, "valid"), model.threshold)
    return from_outputs(model, job.layout.validated, outputs)


def scorer_of(job: Job, engine: Engine, name: str) -> Scorer:
    """Returns a split's scorer.

    It is the same during training as after it, so that its kernels are compiled only once.
    """
    return summarising_scorer(engine, job.scored_splits()[name].examples, job.blueprint.config.train.top_k)


def _for_reports(evaluation: Evaluation, split: str, stored_classes: tuple[str, ...] = ()) -> Json:
    """The confusion names its classes only if they are not those that the model stores."""
    extras: Json = {}
    if confusion := evaluation.confusion:
        classes = {} if confusion.classes == stored_classes else {"classes": confusion.classes}
        extras["confusion"] = {"split": split, "cells": confusion.cells.tolist(), **classes}
    if evaluation.charts:
        extras["charts"] = {"split": split, **evaluation.charts}
    if evaluation.heads:
        extras["heads"] = {label: _for_reports(own, split) for label, own in evaluation.heads.items()}
    return extras


def _note_outcome(job: Job, model: Model, writer: RunWriter) -> None:
    progress = job.progress
    if (reason := progress.early_stop()) and progress.epoch < model.config.train.epochs:
        note(f"Training ended after epoch {progress.epoch}: {reason}.")
    elif progress.last_step < progress.epochs * progress.steps_per_epoch:
        done = progress.last_step / progress.steps_per_epoch
        note(f"The schedule of {progress.epochs:,} epochs was shortened to {done:,.3g}, to end in time.")
    if model.members:
        note_blend(model)
    elif progress.kept:
        epoch, metric = progress.kept["epoch"], model.config.train.metric
        note(
            f"Keeping the weights of epoch {epoch}, the best by validation {metric}, in {writer.folder.path}."
        )
