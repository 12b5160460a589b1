"""Scoring a trained model."""

import math
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral

import numpy as np

from nettrain.backends import Backend, Device
from nettrain.data import Data, Encoding, Split, load, load_split, read
from nettrain.data.applying import LabelUse
from nettrain.data.loaders import read_split
from nettrain.data.settings import SplitName
from nettrain.data.source import Source
from nettrain.data.splits.record import SplitRecord
from nettrain.engine import Engine, Scorer
from nettrain.errors import DataError, InputError
from nettrain.examples import Examples
from nettrain.notes import note
from nettrain.storage.checkpoint import read_checkpoint
from nettrain.storage.formats import Json
from nettrain.storage.model import Model
from nettrain.storage.predictions import json_rows
from nettrain.storage.teacher import teacher_in
from nettrain.tasks.analysis.binary import threshold_for
from nettrain.tasks.analysis.held_out import FileRows, scored, summarising_scorer, warn_of_faults
from nettrain.tasks.analysis.worst import WorstRows, worst_rows
from nettrain.tasks.prepare import as_configured, inference_engine
from nettrain.tasks.scoring import neighbor_scorer

HELD_OUT: tuple[SplitName, ...] = ("test", "valid")
NO_NEIGHBORS = (
    "The neighbour score needs neighbours with labels, and these have none.\n"
    "Give labelled rows with --neighbors FILE (and data.label=COLUMN, if the model had no label), "
    "or leave DATA out to score the training rows."
)


def evaluate(
    model: Model,
    data: Data | None = None,
    *,
    top_k: Iterable[int] | None = None,
    confusion: bool = False,
    threshold: float | None = None,
    worst: int | None = None,
    widest_matrix: float = math.inf,
    layer: str | None = None,
    neighbors: Source | None = None,
    neighbors_from: int | None = None,
    device: Device | Backend = "auto",
) -> Json:
    """The score on `data`, else on the model's test data, else on its validation data, else out of fold."""
    given, model = model, for_held_out(model) if data is None else model
    head = model.network.head
    ks = None if top_k is None else tuple(sorted(set(top_k)))
    if ks is not None and (not ks or ks[0] < 1):
        raise InputError("top_k takes one or more numbers from 1.")
    if worst is not None and not (isinstance(worst, Integral) and worst >= 1):
        raise InputError(f"worst takes a whole number from 1, but found {worst!r}.")
    if head.scored_by_neighbors:
        refuse(f"needs a loss for each row, and the head {head.kind} has none", worst=worst)
    asked, threshold = threshold, threshold_for(model, threshold)
    engine = inference_engine(model, device)
    data = None if data is None else as_configured(model, data)
    neighborly = {"layer": layer, "neighbors": neighbors, "neighbors_from": neighbors_from}
    options = {"confusion": confusion or None, "worst": worst, **neighborly, "top_k": ks}
    head.check({_flag(name): value is not None for name, value in options.items()}, InputError)
    if head.scored_by_neighbors:
        if score := neighbor_score(engine, model, data, layer, neighbors, neighbors_from):
            refuse("does not apply to the neighbour score, which looks at the nearest row alone", top_k=ks)
            return score
        refuse("needs labelled rows to score: give them as DATA", **neighborly)
        return training_score(engine, model, ks or model.config.train.top_k)
    rows = (
        held_out(model)
        if data is None
        else FileRows(data, read_split(data, model.encoding, label_use(model)))
    )
    if rows is None:
        raise InputError("The model has neither data.test nor data.valid.\nGive the file to score as DATA.")
    scorer = summarising_scorer(engine, rows.split.examples, ks or model.config.train.top_k, bool(worst))
    evaluation = head.evaluate(scored(model, scorer, threshold))
    warn_of_faults(evaluation, "these rows")
    score = evaluation.with_confusion(widest_matrix) if confusion else evaluation.score
    if not worst:
        return score
    if data is None and "folds" not in rows.split.examples and folds_model(given):
        found = worst_held_out(given, worst, asked, engine.backend)
    else:
        found = worst_rows(model, rows, scorer, worst, threshold)
    return score | {"worst": json_rows(found.table)}


def label_use(model: Model) -> LabelUse:
    return "required" if model.network.head.learns_labels else "ignored"


def worst_held_out(
    model: Model, count: int, threshold: float | None, device: Device | Backend, most_rows: int | None = None
) -> WorstRows:
    """Out of fold wherever the model has folds, since wrong labels do their harm among the training rows."""
    if folded := folds_model(model):
        model, rows = folded, out_of_fold(folded)
    else:
        rows = held_out(model := for_held_out(model))
    if rows is None:
        raise InputError("The model has neither data.test nor data.valid.")
    if most_rows and (count_of_all := rows.split.rows) > most_rows:
        some = np.random.default_rng(0).choice(count_of_all, most_rows, replace=False)
        rows = FileRows(rows.data, rows.split.take(np.sort(some)))
    (scorer := Scorer(inference_engine(model, device), rows.split.examples, (1,), by_row=True)).score()
    return worst_rows(model, rows, scorer, count, threshold_for(model, threshold))


def folds_model(model: Model) -> Model | None:
    """The one whose members each left out a fold, if the model is one or its run keeps one."""
    if model.refitted or model.distilled:
        first = first_pass(model)
        return first and folds_model(first)
    return model if model.config.train.folds else None


def neighbor_score(
    engine: Engine,
    model: Model,
    data: Data | None,
    layer: str | None,
    neighbors: Source | None,
    first: int | None,
) -> Json | None:
    """None if there are no labelled rows to score."""
    encoding, candidates = model.encoding, None
    if neighbors is not None:
        encoding, candidates = read_neighbors(
            model, neighbors, own_classes=data is None and bool(encoding.classes)
        )
    if not encoding.classes and (data is not None or neighbors is not None):
        raise DataError(NO_NEIGHBORS)
    if not encoding.classes:
        return None
    if data is not None:
        examples = read(data, encoding, "required")
    elif rows := held_out(model, encoding):
        examples = rows.split.examples
    else:
        return None
    candidates = own_split(model, "train").examples if candidates is None else candidates
    candidates = candidates.take(slice(first or None))
    if not candidates.known_labels:
        raise DataError(NO_NEIGHBORS)
    return neighbor_scorer(engine, examples, candidates, layer)()


def training_score(engine: Engine, model: Model, top_k: tuple[int, ...]) -> Json:
    """How well an index learner tells its training rows apart, in file order."""
    note("There is no labelled test or validation data, so the training rows are scored.")
    split = own_split(model, "train")
    if has_changed(model, "train", split) or split.rows != model.encoding.signature.target.rows:
        raise DataError(
            f"{model.config.data.train.path} holds other rows than the model's index table belongs to.\n"
            "Restore the file, or give labelled DATA for the neighbour score."
        )
    return Scorer(engine, split.examples, top_k, model.config.train.batch_size).score()


def read_neighbors(model: Model, source: Source, own_classes: bool) -> tuple[Encoding, Examples]:
    """Unless the model's `own_classes` are wanted, they come from the neighbours: it may have had none."""
    if own_classes:
        return model.encoding, read(source, model.encoding, "optional")
    settings = replace(
        model.config.data, train=source, valid=None, test=None, group=None, time=None, weight=None
    )
    dataset = load(settings, "optional", replace(model.encoding, split=SplitRecord()), new_labels=True)
    return dataset.encoding, dataset.train.examples


def for_held_out(model: Model) -> Model:
    """The model that has not learnt the rows which `held_out` gives."""
    data = model.config.data
    if data.test is not None or not (model.refitted or (model.distilled and data.valid is None)):
        return model
    how = "refitted on its validation rows" if model.refitted else "distilled on its training rows"
    if (first := first_pass(model)) is None:
        raise InputError(
            f"This model was {how}, so their score would flatter it.\n"
            "Give new rows as DATA, or the run folder as MODEL, which keeps the first pass's model."
        )
    note(f"The model was {how}, so the first pass's model is scored on them.")
    return first


def first_pass(model: Model) -> Model | None:
    """The model before it was refitted or distilled, which only its run folder keeps."""
    if model.first_pass is None or not model.first_pass.exists():
        return None
    checkpoint = read_checkpoint(model.first_pass)
    first = checkpoint.model
    if model.distilled:
        first = replace(teacher_in(checkpoint), threshold=model.threshold_for(first))
    encoding = replace(first.encoding, reading=model.encoding.reading, label_map=model.encoding.label_map)
    return replace(first, config=replace(first.config, data=model.config.data), encoding=encoding)


def held_out(model: Model, encoding: Encoding | None = None) -> FileRows | None:
    for name in HELD_OUT:
        if (source := getattr(model.config.data, name)) is not None:
            rows = (
                source.path if isinstance(source, Source) else f"{source:g} of {model.config.data.train.path}"
            )
            note(f"Scoring data.{name} ({rows}).")
            split = own_split(model, name, encoding)
            if not model.config.head.scored_by_neighbors or "labels" in split.examples:
                return FileRows(source if isinstance(source, Source) else model.config.data.train, split)
    if model.config.data.forecast:
        note(f"Scoring the backtest ({model.config.data.train.path}).")
        return FileRows(model.config.data.train, own_split(model, "valid"))
    return out_of_fold(model)


def out_of_fold(model: Model) -> FileRows | None:
    if not (folds := model.config.train.folds):
        return None
    note(f"Scoring the training rows out of fold ({model.config.data.train.path}).")
    split = own_split(model, "train")
    if has_changed(model, "train", split):
        raise DataError(
            f"{model.config.data.train.path} has changed since training, so it is not known which of its "
            "rows each member was trained on.\nRestore the file, or give a file to score as DATA."
        )
    return FileRows(model.config.data.train, split.in_folds(folds))


def own_split(model: Model, name: SplitName, encoding: Encoding | None = None) -> Split:
    try:
        split = load_split(model.config.data, encoding or model.encoding, name)
    except DataError as error:
        instead = (
            "--neighbors FILE"
            if name == "train" and not model.config.train.folds
            else "a file to score as DATA"
        )
        key = "train" if name in model.config.data.fractions else name
        raise DataError(
            f"{error}\nThis is the model's data.{name}. You can give {instead} instead, "
            f"or data.{key}=PATH if the file has moved."
        ) from None
    is_part = name in model.config.data.fractions or (model.config.data.forecast and name == "valid")
    if is_part and has_changed(model, name, split):
        raise DataError(
            f"{model.config.data.train.path} has changed since training, so data.{name} would take other "
            "rows of it now, some of which may have been trained on.\n"
            "Restore the file, or give a file to score as DATA."
        )
    return split


def has_changed(model: Model, name: SplitName, split: Split) -> bool:
    """A raw file without a manifest has no fingerprints to go by."""
    return name in model.fingerprints and model.fingerprints[name] != split.fingerprint


def refuse(reason: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{_flag(name)} {reason}.")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
