"""Finds the columns that alone tell the label, as one does that was filled in after the fact."""

import numpy as np

from nettrain.data.readers.rows import Array, Words
from nettrain.data.targets.labels import Labels, class_codes, labelled
from nettrain.data.targets.tag_lists import Tags

_ENOUGH_ROWS = 20  # In fewer, any column may match the label by chance.
_MOST_TAGS = 20


class Giveaways:
    """Prepares the labels once, since there may be thousands of columns and of classes."""

    def __init__(self, labels: Labels) -> None:
        self._labelled = labelled(labels)
        self._classes: list[Array] = []
        self._targets: list[Array] = []
        if isinstance(labels, Words):
            self._classes = [class_codes(labels)]
        elif isinstance(labels, Tags):
            self._classes = [tag[labels.codes] for tag in labels.sets.T[:_MOST_TAGS]]
        else:
            self._targets = list(labels.T)

    def include(self, values: Array, ordered: bool) -> bool:
        rows = self._labelled & ~np.isnan(values)
        if 2 * np.count_nonzero(rows) < max(len(values), _ENOUGH_ROWS):
            return False
        values = values[rows]
        return any(_tells_class(values, ordered, classes[rows]) for classes in self._classes) or (
            ordered and any(_tracks(values, target[rows]) for target in self._targets)
        )


def _tells_class(values: Array, ordered: bool, classes: Array) -> bool:
    """Whether the column makes under 1% of the mistakes that guessing the commonest class makes."""
    order = np.lexsort((classes, values))
    new_value, new_class = (each[1:] != each[:-1] for each in (values[order], classes[order]))
    sizes = np.bincount(classes)
    if 4 * (new_value.sum() + 1) <= len(values):  # Few values: look each one up.
        starts = np.flatnonzero(np.r_[True, new_value | new_class])
        lengths = np.diff(np.r_[starts, len(values)])
        mistakes = (
            len(values) - np.maximum.reduceat(lengths, np.flatnonzero(np.r_[True, new_value][starts])).sum()
        )
    elif ordered:  # Many values: thresholds must part the classes.
        mistakes = new_class.sum() - (np.count_nonzero(sizes) - 1) + (new_class & ~new_value).sum()
    else:
        return False
    return bool(mistakes < 0.01 * (len(values) - sizes.max()))


def _tracks(values: Array, target: Array) -> bool:
    """Whether one rises or falls with the other, whatever the curve."""
    ranks = [np.searchsorted(np.sort(each), each) for each in (values, target)]
    return all(map(np.any, ranks)) and bool(abs(np.corrcoef(ranks).flat[1]) > 0.999)
