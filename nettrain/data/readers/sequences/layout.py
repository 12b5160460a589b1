"""Whether an array is rows × steps × channels, or rows × channels × steps as in sktime, aeon and tsai."""

import numpy as np

from nettrain.data.readers.rows import Array
from nettrain.data.readers.sequences.autocorrelation import autocorrelation
from nettrain.errors import DataError
from nettrain.notes import note

_LONGER = 3  # So many times as many channels as steps are unusual,
_FAR_LONGER = 10  # and so many need evidence.


def has_channels_first(name: str, values: Array, labelled_steps: int | None) -> bool:
    """`labelled_steps` is the length of a row of labels, if each step has one."""
    _, middle, last = values.shape
    labels_tell = middle != last and labelled_steps in (middle, last)
    first = labelled_steps == last if labels_tell else seems_channels_first(values)
    if first is None:
        raise DataError(
            f"{name}: a row could be {middle:,} steps of {last:,} channels, or {middle:,} channels of "
            f"{last:,} steps. Set `data.sequence: {{channels: last}}` for the one, or "
            "`data.sequence: {channels: first}` for the other."
        )
    if first:
        note(
            f"{name}: a row is read as {middle:,} channel(s) of {last:,} steps. If its channels come last, "
            "set `data.sequence: {channels: last}`."
        )
    return first


def seems_channels_first(values: Array) -> bool | None:
    """Tells whether an array's channels come before its steps, or returns None if that is unclear.

    It goes by its shape, its padding, or the axis along which its values move smoothly.
    """
    _, middle, last = values.shape
    if 1 in (middle, last):
        return bool(last > 1)
    padded_middle, padded_last = (_is_padded(np.asarray(np.isnan(values).all(axis))) for axis in (2, 1))
    if padded_middle != padded_last and padded_last == (last > middle):
        return padded_last
    return _by_autocorrelation(values)


def _is_padded(blank: Array) -> bool:
    """Whether some rows end in several blank positions, and none has one before its end."""
    return bool(blank[:, -2].any() and (blank[:, 1:] >= blank[:, :-1]).all())


def _by_autocorrelation(values: Array) -> bool | None:
    _, middle, last = values.shape
    along_middle, along_last = autocorrelation(values, 1), autocorrelation(values, 2)
    if along_last.is_certain and along_last.strength > 3 * along_middle.strength:
        if last > middle:
            return True
        return False if along_middle.is_strong else None
    if along_last.is_certain:
        return None if last >= _LONGER * middle else False
    return None if last >= _FAR_LONGER * middle and not along_middle.is_strong else False
