"""How many folds a table gets, and the keys of `train` that ask for them."""

from typing import Any

from nettrain.data import Dataset
from nettrain.data.settings import DataSettings
from nettrain.data.source import Source
from nettrain.recipes.recipe import Explained, Keys

FOLDS_BY_TIME = 3  # Each is a stretch of time, and short ones flatter a label that drifts.


def folds_for(dataset: Dataset, networks: int) -> int:
    """The number of folds, given at most so many networks for each setting."""
    if not (splitter := dataset.train.splitter):
        return min(networks, dataset.train.rows)
    return min(networks, splitter.units, networks if splitter.settings.time is None else FOLDS_BY_TIME)


def fold_keys(dataset: Dataset, networks: int) -> Keys:
    folds, splitter = folds_for(dataset, networks), dataset.train.splitter
    if not splitter or splitter.settings.time is None:
        how = "its own part of the rows. The model is their average"
        return {"folds": Explained(f"Each of so many networks is validated on {how}.", folds)}
    how = "a stretch of time, and trained on earlier rows"
    keys: Keys = {"folds": Explained(f"Each of so many networks is validated on {how}.", folds)}
    if networks >= 2 * folds:
        keys["ensemble"] = networks // folds
    return keys | refit_keys(splitter.settings)


def refit_keys(settings: DataSettings) -> Keys:
    if settings.time is None or isinstance(settings.valid, Source):
        return {}
    return {"refit": Explained("The model is then trained anew, on the latest rows too.", True)}


def blend_keys(values: dict[str, list[Any]]) -> Keys:
    """Blends those keys that have several values."""
    blend = {key: each for key, each in values.items() if len(each) > 1}
    reason = "Every combination is trained, and the mix that validates best is kept."
    return {"blend": Explained(reason, blend)} if blend else {}
