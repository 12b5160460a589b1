"""The threshold that chooses between two classes."""

from typing import Any

from numpy.typing import NDArray

from nettrain.errors import InputError
from nettrain.storage.model import Blueprint


def threshold_for(model: Blueprint, asked: float | None) -> float | None:
    """Returns the threshold that was asked for, else the model's own, if it has one."""
    if asked is None:
        return model.threshold
    if reason := model.network.head.why_no_threshold(model.network.target):
        raise InputError(f"--threshold chooses between two classes, and this model {reason}.")
    if not 0 <= asked <= 1:
        raise InputError(f"--threshold is a probability from 0 to 1, but found {asked}.")
    return float(asked)


def called_columns(model: Blueprint, predictions: NDArray[Any], threshold: float | None) -> dict[str, Any]:
    """Returns those columns of a prediction that a threshold changes."""
    if threshold is None:
        return {}
    return model.network.supervised.thresholded(predictions, model.network.target, model.prior, threshold)
