"""Permutation importance: how much a model's loss rises when one of the user's columns is shuffled."""

import numpy as np

from nettrain.backends import Backend, Device
from nettrain.data import Data, Encoding, read
from nettrain.engine.inference.permutation import Owners, ShufflingScorer
from nettrain.errors import DataError, InputError
from nettrain.examples import Examples
from nettrain.layers import Supervised
from nettrain.spec import INPUT
from nettrain.storage.formats import Json
from nettrain.storage.model import Model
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
    columns, owners = owners_of(model.encoding)
    scorer = ShufflingScorer(inference_engine(model, device), examples, owners)
    usual = scorer.loss(None, np.arange(len(examples)))
    # Every column gets the same shuffles, so that columns differ less by chance.
    orders = (generator.permutation(len(examples)) for _ in range(repeats))
    increases = np.array([[scorer.loss(at, order) - usual for at in range(len(columns))] for order in orders])
    found = zip(columns, increases.mean(axis=0).tolist(), increases.std(axis=0).tolist(), strict=True)
    items = [{"column": column, "increase": mean, "spread": spread} for column, mean, spread in found]
    return sorted(items, key=lambda item: -item["increase"])


def why_no_importance(model: Model) -> str | None:
    head, signature = model.config.head, model.encoding.signature
    if not isinstance(head, Supervised):
        return f"needs a model that predicts a label, and this one's head is {head.kind}"
    if len(signature.inputs[INPUT].shape) != 1:
        return "is for the columns of a table, and this model's rows are images or sequences"
    if (count := model.encoding.features.number_count) > MOST_COLUMNS:
        return f"takes at most {MOST_COLUMNS:,} columns, and this model has {count:,}"
    return None


def owners_of(encoding: Encoding) -> tuple[list[str], Owners]:
    """The user's columns, and for each input of the network the one that it was made from."""
    places: dict[str, int] = {}
    owners: dict[str, list[int]] = {}
    for each in encoding.features.inputs():
        field = "codes" if each["op"] in ("embedding", "ngrams") else "numbers"
        place = places.setdefault(each["column"], len(places))
        owners.setdefault(field, []).extend([place] * each.get("slots", 1))
    return list(places), {field: np.array(each) for field, each in owners.items()}


def _rows_of(model: Model, data: Data | None) -> Examples:
    examples = held_out(model) if data is None else read(as_configured(model, data), model.encoding)
    if examples is None:
        raise InputError("The model has neither data.test nor data.valid.\nGive labelled rows as DATA.")
    if len(examples) < 2:
        raise DataError("importance shuffles rows, and there is only one. Give more.")
    return examples
