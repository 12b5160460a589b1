"""The end of a run: the scores of its model, and what a report needs once the data files are gone."""

from nettrain.backends import Backend
from nettrain.engine import Engine, Predictor, Scorer
from nettrain.engine.inference.outputs import OutputJudge, Outputs
from nettrain.layers import Supervised
from nettrain.notes import note
from nettrain.storage.formats import Json
from nettrain.storage.model import Model
from nettrain.storage.run_writer import RunWriter
from nettrain.tasks.analysis.judging import Answers, Judgement, answering_scorer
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
) -> Json:
    """`model` is the one that was validated and, under folds or a blend, `outputs` are its own on those rows.

    The test rows are scored by the `final` one, which differs under `train.refit`.
    """
    progress = job.progress
    assert progress.last is not None
    _note_outcome(job, model, writer)
    passes = {"valid": (job, model), "test": (final_job, final)}
    splits = {
        name: own.scored_splits()[name] for name, (own, _) in passes.items() if name in job.scored_splits()
    }
    engine = inference_engine(model, backend) if splits else Engine(model.network, backend)
    is_shared = final is model or "test" not in splits
    engines = {"valid": engine, "test": engine if is_shared else inference_engine(final, backend)}
    scores = {"epochs": progress.epoch, "train": progress.last["train"]}
    if progress.kept and progress.kept is not progress.last and not model.members:
        scores["kept"] = {key: progress.kept[key] for key in ("epoch", "train")}
    if not isinstance(model.config.head, Supervised):
        logged = progress.kept or ({} if progress.position.step else progress.last)  # for these very weights
        for name, split in splits.items():
            neighbors = passes[name][0].dataset.train.examples
            scores[name] = logged.get(name) or neighbor_scorer(engines[name], split.examples, neighbors)()
        writer.save_scores(scores)
        return scores
    judged = {}
    if outputs is not None or "valid" in splits:
        judged["valid"] = Judgement(model, validation_answers(job, engine, outputs), model.threshold)
    if "test" in splits:
        judged["test"] = Judgement(
            final, Answers.of(scorer_of(final_job, engines["test"], "test")), final.threshold
        )
    if outputs is not None and (folds := model.config.train.folds):
        if "valid" in splits:
            outputs = Predictor(engine, Predictor.HEAD_OUTPUT).outputs(job.dataset.train.with_folds(folds))
        writer.save_out_of_fold(out_of_fold_table(job, model, outputs))
    scores |= {name: judgement.score for name, judgement in judged.items()}
    extras = {}
    for name in list(judged)[-1:]:
        judged[name].warn(f"data.{name}" if name in splits else "the out-of-fold rows")
        extras = _for_reports(judged[name], name)
        if "confusion" in extras and passes[name][1].encoding.classes != final.encoding.classes:
            extras["confusion"]["classes"] = model.encoding.classes
    writer.save_scores(scores | extras)
    for name in list(judged)[:1]:
        note_if_too_good(final, scores[name], final_job.dataset.train.examples, backend)
    return scores


def validation_answers(job: Job, engine: Engine, outputs: Outputs | None) -> Answers:
    """From the `outputs` if there are any, and otherwise from the engine's weights."""
    if job.layout is None or outputs is None:
        return Answers.of(scorer_of(job, engine, "valid"))
    network, rows = engine.network, job.layout.validated
    judge = OutputJudge(network.supervised, network.target, rows, job.blueprint.config.train.top_k)
    classes = outputs.argmax(axis=1) if network.head.goal == "classes" else None
    return Answers(rows, judge.score(outputs), classes, outputs)


def scorer_of(job: Job, engine: Engine, name: str) -> Scorer:
    """The same during training as after it, so that its kernels are compiled only once."""
    return answering_scorer(engine, job.scored_splits()[name].examples, job.blueprint.config.train.top_k)


def _for_reports(judgement: Judgement, split: str) -> Json:
    confusion, charts = judgement.confusion, judgement.charts()
    extras = {"confusion": {"split": split, "cells": confusion.cells.tolist()}} if confusion else {}
    return extras | ({"charts": {"split": split, **charts}} if charts else {})


def _note_outcome(job: Job, model: Model, writer: RunWriter) -> None:
    progress = job.progress
    if (reason := progress.early_stop()) and progress.epoch < model.config.train.epochs:
        note(f"Training ended after epoch {progress.epoch}: {reason}.")
    if model.members:
        note_blend(model)
    elif progress.kept:
        epoch, metric = progress.kept["epoch"], model.config.train.metric
        note(
            f"Keeping the weights of epoch {epoch}, the best by validation {metric}, in {writer.folder.path}."
        )
