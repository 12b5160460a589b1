"""A score that is nearly perfect often rests on a column that was filled in after the fact."""

import numpy as np

from nettrain.backends import Backend
from nettrain.data.columns.matching import some_of
from nettrain.data.readers.rows import Indices
from nettrain.examples import Examples
from nettrain.layers.heads.scores import Score
from nettrain.notes import note
from nettrain.storage.model import Model
from nettrain.tasks.analysis.columns import columns_of, multiplications, table_columns
from nettrain.tasks.analysis.importance import column_shuffler, why_no_importance

LEAST_ROWS = 50  # On fewer, a perfect score may be luck.
SHUFFLED_ROWS, MOST_COLUMNS, MOST_NAMED = 256, 300, 5
MOST_MULTIPLICATIONS = 1e12  # Several seconds' worth, for layers on images or sequences
NAMED_SHARE = 0.15  # of the largest rise in the loss


def note_if_too_good(model: Model, score: Score, examples: Examples, backend: Backend) -> None:
    """Names the columns that a held-out `score` rests on, by shuffling each among some training `examples`.

    An easy problem looks the same as a leak, so this is a note and no warning.
    """
    if not any(map(is_nearly_perfect, [score, *score.get("heads", {}).values()])) or why_no_importance(model):
        return
    columns, cells = columns_of(model), table_columns(model)
    if not (cells and 1 < len(columns) <= MOST_COLUMNS):
        return
    if (
        len(cells) < len(columns)
        and multiplications(model) * len(columns) * SHUFFLED_ROWS > MOST_MULTIPLICATIONS
    ):
        return
    random = np.random.default_rng(0)
    examples = examples.take(_some_rows(examples, random))
    scorer = column_shuffler(model, examples, backend)
    order = random.permutation(len(examples))
    rises = np.array([scorer.loss(at, order) for at in range(len(columns))]) - scorer.loss(None, order)
    named = [columns[at] for at in np.argsort(-rises) if rises[at] > NAMED_SHARE * rises.max()]
    if 0 < len(named) <= MOST_NAMED and cells.issuperset(named):  # A photo or a sound is seldom a leak.
        names = some_of(named, MOST_NAMED)
        which = f"columns {names}: if one" if named[1:] else f"column {names}: if it"
        note(
            f"The score is nearly perfect, and rests on {which} will not be known when you predict, "
            "the score is too good to be true, and that column belongs under `data.ignore`."
        )


def is_nearly_perfect(score: Score) -> bool:
    """Judges a score by how little is left of the baseline's errors."""
    baseline = score.get("baseline")
    if not baseline or score["rows"] < LEAST_ROWS:
        return False
    if "rmse" in baseline:
        return bool(score["rmse"] < 0.05 * baseline["rmse"])
    if (score.get("auc") or 0) > 0.995 and score.get("average_precision", 1) > 0.95:
        return True
    ours, theirs = (each.get("mistakes", {}).get("1") for each in (score, baseline))
    return ours is not None and theirs is not None and bool(ours < 0.02 * theirs)


def _some_rows(examples: Examples, random: np.random.Generator) -> Indices:
    """Picks rows with as many of each class as there can be, since shuffling hardly harms rows that share one
    label."""
    order = random.permutation(len(examples))
    if "labels" in examples and examples["labels"].ndim == 1:
        _, classes, sizes = np.unique(examples["labels"], return_inverse=True, return_counts=True)
        order = np.argsort(random.random(len(examples)) * sizes[classes])
    return np.sort(order[:SHUFFLED_ROWS])
