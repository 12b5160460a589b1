"""How many folds a table gets, and the lines of the config that ask for them."""

from nettrain.data import Dataset
from nettrain.data.source import Source

FOLDS_BY_TIME = 3  # Each is a stretch of time, and short ones flatter a label that drifts.
_RANDOM_FOLDS = (
    "# Each of so many networks is validated on its own part of the rows. The model is their average."
)


def folds_for(dataset: Dataset, networks: int) -> int:
    """Of at most so many networks for each setting."""
    if not (splitter := dataset.train.origins):
        return min(networks, dataset.train.rows)
    return min(networks, splitter.units, networks if splitter.settings.time is None else FOLDS_BY_TIME)


def fold_lines(dataset: Dataset, networks: int) -> list[str]:
    folds, splitter = folds_for(dataset, networks), dataset.train.origins
    if not splitter or splitter.settings.time is None:
        return [_RANDOM_FOLDS, f"folds: {folds}"]
    lines = ["# Each of so many networks is validated on a stretch of time, and trained on earlier rows."]
    lines += [f"folds: {folds}", *[f"ensemble: {networks // folds}"] * (networks >= 2 * folds)]
    if not isinstance(splitter.settings.valid, Source):
        lines += ["# The model is then trained anew, on the latest rows too.", "refit: true"]
    return lines
