"""Permutation importance: how much a model's loss rises when one of the user's columns is shuffled."""

from dataclasses import replace

import numpy as np

from nettrain.backends import Backend, Device
from nettrain.data import Data, read
from nettrain.data.disk.residency import memory_for_rows
from nettrain.engine.inference.features import (
    FeatureExtractor,
    frozen_parts,
    with_features,
    without_unread_sequences,
)
from nettrain.engine.inference.permutation import ShufflingScorer
from nettrain.errors import DataError, InputError
from nettrain.examples import Examples, is_cached, is_input, ngrams_field
from nettrain.spec import INPUT, field_of
from nettrain.storage.formats import Json
from nettrain.storage.model import Model
from nettrain.tasks.analysis.columns import columns_of, shuffled_whole, table_columns
from nettrain.tasks.evaluate import for_held_out, held_out
from nettrain.tasks.prepare import as_configured, inference_engine

REPEATS = 10
MOST_COLUMNS = 10_000


def importance(
    model: Model,
    data: Data | None = None,
    *,
    repeats: int = REPEATS,
    seed: int = 0,
    most_rows: int | None = None,
    device: Device | Backend = "auto",
) -> list[Json]:
    """The largest increase first. Its spread is the standard deviation over the repeats."""
    if reason := why_no_importance(model):
        raise InputError(f"importance {reason}.")
    if repeats < 1 or seed < 0:
        raise InputError(f"importance needs 1 or more repeats and a seed from 0, not {repeats} and {seed}.")
    model = model if data is not None else for_held_out(model)
    generator = np.random.default_rng(seed)
    examples = _rows_of(model, data)
    if most_rows and len(examples) > most_rows:
        examples = examples.take(np.sort(generator.choice(len(examples), most_rows, replace=False)))
    columns, scorer = columns_of(model), column_shuffler(model, examples, device)
    usual = scorer.loss(None, np.arange(len(examples)))
    # Every column gets the same shuffles, so that columns differ less by chance.
    orders = (generator.permutation(len(examples)) for _ in range(repeats))
    increases = np.array([[scorer.loss(at, order) - usual for at in range(len(columns))] for order in orders])
    found = zip(columns, increases.mean(axis=0).tolist(), increases.std(axis=0).tolist(), strict=True)
    items = [{"column": column, "increase": mean, "spread": spread} for column, mean, spread in found]
    return sorted(items, key=lambda item: -item["increase"])


def why_no_importance(model: Model) -> str | None:
    head = model.config.head
    if not head.learns_labels:
        return f"needs a model that predicts a label, and this one's head is {head.kind}"
    if refusal := head.refusal("importance"):
        return refusal
    if head.reads_inputs:
        return "shuffles the inputs, which would change what the reconstruct head is to give back"
    if (count := len(columns_of(model))) > MOST_COLUMNS:
        return f"takes at most {MOST_COLUMNS:,} columns, and this model has {count:,}"
    if count < 2 and not table_columns(model):
        return (
            "compares columns, channels or inputs, and this model reads only one: there is nothing to compare"
        )
    return None


def column_shuffler(model: Model, examples: Examples, device: Device | Backend) -> ShufflingScorer:
    """Its groups are the places in `columns_of`."""
    engine = inference_engine(model, device)
    examples = _with_features(model, examples, engine.backend)
    places = {name: at for at, name in enumerate(columns_of(model))}
    groups: dict[str, int | np.ndarray] = {}
    for name, source in model.encoding.source_columns().items():
        if not isinstance(source, str):
            groups |= {
                field_of(name, f): np.array([places[c] for c in own]) for f, own in source.items() if own
            }
            texts = enumerate(model.network.signature.inputs[name].embeddings)
            groups |= {field_of(name, ngrams_field(at)): places[e.column] for at, e in texts if not e.slots}
            continue
        fields = [
            field_of(name, each) for each in examples.of(name).fields if name != INPUT or is_input(each)
        ]
        # Where each step has a label, a row must keep its length. As a column, the other row is stretched.
        is_labelled = name == INPUT and model.network.target.stepwise
        groups |= dict.fromkeys(fields, np.array([places[source]]) if is_labelled else places[source])
    return ShufflingScorer(engine, examples, groups)


def _with_features(model: Model, examples: Examples, backend: Backend) -> Examples:
    """Frozen layers run once on an input that is shuffled whole, and their outputs are shuffled with it."""
    network = model.network
    plain = {name: values for name, values in examples.fields.items() if not is_cached(name)}
    rows = replace(examples, fields=plain, unread=frozenset())
    unviewed = (name for name in shuffled_whole(model) if name not in network.viewed)
    features = {
        part.field: examples[part.field]
        if part.field in examples
        else FeatureExtractor(part, model.weights, backend).features(rows)
        for part in frozen_parts(network, {name: [rows] for name in unviewed}, memory_for_rows() / 2)
    }
    return without_unread_sequences(network, with_features(network, rows, features))


def _rows_of(model: Model, data: Data | None) -> Examples:
    if data is not None:
        examples = read(as_configured(model, data), model.encoding)
    elif rows := held_out(model):
        examples = rows.split.examples
    else:
        raise InputError("The model has neither data.test nor data.valid.\nGive labelled rows as DATA.")
    if len(examples) < 2:
        raise DataError("importance shuffles rows, and there is only one. Give more.")
    return examples
