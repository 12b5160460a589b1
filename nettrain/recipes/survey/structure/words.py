"""Whether free text says enough about the label to be worth the recipe for text."""

import numpy as np

from nettrain.data.features.ngrams import words_of
from nettrain.data.readers.rows import Array, Indices, Words
from nettrain.recipes.survey.structure.additive import Additive
from nettrain.recipes.survey.structure.sample import Sample
from nettrain.recipes.survey.structure.variance import sums_by

MOST_WORDS, MOST_CHARACTERS = 200_000, 2000  # in all, and of one text
PARTS, ROUNDS = 3, 8
LEAST_GAIN = 0.1  # of what the other columns explain, which the recipe for text fits less well


def text_helps(sample: Sample, cells: Words) -> bool:
    """Tests on held-out rows whether a ridge regression on the words explains what other columns leave."""
    residuals = Additive(sample.inputs, sample.targets).held_out_residuals
    explained = 1 - residuals.var(axis=0).sum() / (sample.targets.var(axis=0).sum() or 1)
    if explained < 0.05:
        return True
    rows, words = _words_in_rows(cells, sample.rows)
    if not len(rows):
        return False
    residuals, gain = residuals[: rows[-1] + 1], 0.0
    predictions = np.zeros_like(residuals)
    for part in range(PARTS):
        held_out = np.arange(len(residuals)) % PARTS == part
        predictions[held_out] = _ridge(rows, words, residuals, ~held_out)[held_out]
    if (agreement := (predictions * residuals).sum()) > 0:
        gain = agreement**2 / (predictions**2).sum() / (residuals**2).sum()
    return bool(gain > LEAST_GAIN * explained)


def _words_in_rows(cells: Words, sampled: Indices) -> tuple[Indices, Indices]:
    """The row and the code of each word, for as many of the rows as `MOST_WORDS` allows."""
    vocabulary: dict[str, int] = {}
    rows: list[int] = []
    words: list[int] = []
    for row, code in enumerate(cells.codes[sampled].tolist()):
        distinct = dict.fromkeys(words_of(cells.values[code][:MOST_CHARACTERS]))
        words += [vocabulary.setdefault(word, len(vocabulary)) for word in distinct]
        rows += [row] * len(distinct)
        if len(words) > MOST_WORDS:
            break
    return np.array(rows, np.intp), np.array(words, np.intp)


def _ridge(rows: Indices, words: Indices, targets: Array, trained: Array) -> Array:
    """Predictions for every row, from TF-IDF. It is solved by conjugate gradients, to stay sparse."""
    weights = 1 + np.log(len(targets) / np.bincount(words))[words]
    weights = (weights / np.sqrt(np.bincount(rows, weights**2))[rows])[:, None]

    def kernel_times(vectors: Array) -> Array:
        return sums_by(rows, weights * sums_by(words, weights * vectors[rows])[words])

    solution, left = np.zeros_like(targets), targets * trained[:, None]
    direction = left
    for _ in range(ROUNDS):
        product, size = kernel_times(direction) * trained[:, None] + direction, (left**2).sum() + 1e-30
        step = size / ((direction * product).sum() + 1e-30)
        solution, left = solution + step * direction, left - step * product
        direction = left + (left**2).sum() / size * direction
    return kernel_times(solution)
