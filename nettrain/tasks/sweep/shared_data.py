"""One copy of the data for all the members of a sweep that read it alike."""

import json
from weakref import WeakValueDictionary

from nettrain import data
from nettrain.config import to_json
from nettrain.data.settings import DataSettings


class SharedData:
    """Loads data once for all the members that use it at the same time, or one after another."""

    def __init__(self) -> None:
        self._in_use: WeakValueDictionary[str, data.Dataset] = WeakValueDictionary()
        self._latest: data.Dataset | None = None  # Keeps it alive from one member to the next.

    def load(
        self,
        settings: DataSettings,
        goal: data.Goal,
        encoding: data.Encoding | None = None,
        new_labels: bool = False,
        stepwise: bool = False,
    ) -> data.Dataset:
        given = to_json(settings), settings.variants, repr(settings.targets)
        key = json.dumps([given, goal, encoding and encoding.to_json(), new_labels, stepwise])
        dataset = self._latest = self._in_use.get(key)
        if dataset is None:
            dataset = self._latest = data.load(
                settings, goal, encoding, new_labels=new_labels, stepwise=stepwise
            )
            # A resumed member asks with the encoding that it was given then.
            resumed = json.dumps([given, goal, dataset.encoding.to_json(), False, stepwise])
            self._in_use.update({key: dataset, resumed: dataset})
        return dataset
