"""The end of a run: the scores of its model, and what a report needs once the data files are gone."""

from nettrain.engine import Engine, Predictor, Scorer
from nettrain.engine.outputs import OutputJudge, Outputs
from nettrain.layers import Supervised
from nettrain.notes import note
from nettrain.storage.formats import Json
from nettrain.storage.model import Model
from nettrain.storage.run_writer import RunWriter
from nettrain.tasks.confusion import Confusion
from nettrain.tasks.scoring import neighbor_scorer
from nettrain.tasks.training.folds import note_blend, out_of_fold_table
from nettrain.tasks.training.job import Job


def conclude(job: Job, engine: Engine, model: Model, writer: RunWriter, outputs: Outputs | None) -> Json:
    """Under folds or a blend, `outputs` are the model's on the rows that it was validated on."""
    progress, splits = job.progress, job.scored_splits()
    assert progress.last is not None
    _note_outcome(job, model, writer)
    engine = Engine(model.network, engine.backend)
    if splits:
        engine.load(model.weights)
    scores = {"epochs": progress.epoch, "train": progress.last["train"]}
    if progress.kept and progress.kept is not progress.last and not model.members:
        scores["kept"] = {key: progress.kept[key] for key in ("epoch", "train")}
    logged = progress.kept or ({} if progress.position.step else progress.last)  # for these very weights
    confused, confusion = confused_split(job), None
    if job.layout and outputs is not None:
        head, top_k = model.network.supervised, model.config.train.top_k
        judge = OutputJudge(head, model.network.signature, job.layout.scored, top_k)
        scores["valid"], splits = (
            judge.score(outputs),
            {name: splits[name] for name in splits.keys() - {"valid"}},
        )
        if confused == "valid":
            confusion = Confusion.counted(
                job.layout.scored["labels"], outputs.argmax(axis=1), model.encoding.classes
            )
        if folds := model.config.train.folds:
            if job.layout.valid is not None:
                outputs = Predictor(engine, Predictor.HEAD_OUTPUT).outputs(
                    job.dataset.train.with_folds(folds)
                )
            writer.save_out_of_fold(out_of_fold_table(job, outputs))
    for name, split in splits.items():
        if name in logged and name != confused:
            scores[name] = logged[name]
        elif not isinstance(model.config.head, Supervised):
            scores[name] = neighbor_scorer(engine, split.examples, job.dataset.train.examples)()
        else:
            scorer = scorer_of(job, engine, name)
            scores[name] = scorer.score() | logged.get(name, {})
            confusion = Confusion.of(scorer, model.encoding.classes) if name == confused else confusion
    extras = {"confusion": {"split": confused, "cells": confusion.cells.tolist()}} if confusion else {}
    writer.save_scores(scores | extras)
    return scores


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


def scorer_of(job: Job, engine: Engine, name: str) -> Scorer:
    """The same during training as after it, so that its kernels are compiled only once."""
    examples, top_k = job.scored_splits()[name].examples, job.blueprint.config.train.top_k
    return Scorer(engine, examples, top_k, classifying=name == confused_split(job))


def confused_split(job: Job) -> str | None:
    """The one whose confusion matrix is stored."""
    if job.blueprint.config.head.goal != "classes":
        return None
    return "test" if "test" in job.scored_splits() else "valid"
