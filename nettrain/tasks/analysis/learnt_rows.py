"""Which rows of a file a model was trained on, so that it is never scored on them."""

import filecmp
from dataclasses import replace

import numpy as np

from nettrain.data import Data, Split, load_split
from nettrain.data.loaders import read_split
from nettrain.data.readers.rows import Array
from nettrain.data.source import Source
from nettrain.data.splits.copies import share_by_chance
from nettrain.data.splits.record import TRAINED, UNSEEN, SeenRows
from nettrain.errors import DataError
from nettrain.notes import warn, without_notes
from nettrain.storage.model import Model
from nettrain.tasks.evaluate import has_changed, label_use


def unlearnt_rows(name: str, model: Model, data: Data) -> list[Split]:
    """The rows that are new to the model, and those that it can answer out of fold, with their folds."""
    encoding, own = model.encoding, model.config.data
    whole_files = [own.valid, *([] if model.seen or "test" in own.fractions else [own.train])]
    if model.refitted and any(is_same_file(each, data) for each in whole_files):
        return []
    split = read_split(data, encoding, label_use(model), hashed=True)
    assert split.provenance.hashes
    hashes, chance = split.provenance.hashes
    parts = _parts(name, model, hashes, share_by_chance(encoding.rows, chance))[split.provenance.places]
    found = [split.take(new)] if len(new := np.flatnonzero(parts < TRAINED)) else []
    if model.config.train.folds and len(in_folds := np.flatnonzero(parts > TRAINED)):
        examples = split.examples.with_fields(folds=parts.astype(np.int32))
        found.append(replace(split, examples=examples).take(in_folds))
    return found


def is_same_file(one: Data, other: Data) -> bool:
    if not (isinstance(one, Source) and isinstance(other, Source)) or one.sheet != other.sheet:
        return False
    paths = one.path.resolve(), other.path.resolve()
    return paths[0] == paths[1] or (
        all(path.is_file() for path in paths) and filecmp.cmp(*paths, shallow=False)
    )


def _parts(name: str, model: Model, hashes: Array, by_chance: float) -> Array:
    """The part that each example had in training. A share `by_chance` of new rows look like learnt ones."""
    seen, parts = model.seen, np.full(len(hashes), UNSEEN)
    if seen:
        found = seen.parts_of(hashes)
        if not 0 < np.mean(found >= TRAINED) <= by_chance:
            return found
    try:
        places, learnt, own = _training_rows(model)
    except DataError:
        warn(
            f"{name}: its training file cannot be read, so it is not known whether it has learnt these rows."
        )
        return parts
    if places.max() < len(hashes) and (hashes[places] == learnt).all():  # It is the training file, or a copy.
        parts[places] = own
        return parts
    found = (seen or SeenRows.of(learnt, own)).parts_of(hashes)
    return found if np.mean(found >= TRAINED) > by_chance else parts


def _training_rows(model: Model) -> tuple[Array, Array, Array]:
    """Returns the learnt rows' places in the training file, their hashes and their parts."""
    data, folds = model.config.data, model.config.train.folds
    with without_notes():
        splits = [load_split(data, model.encoding, "train")]
        if model.refitted and "valid" in data.fractions:
            splits.append(load_split(data, model.encoding, "valid"))
    splitters = [split.splitter for split in splits if split.splitter]
    places, hashes = (
        np.concatenate([getattr(each, key) for each in splitters]) for key in ("places", "hashes")
    )
    if folds and not model.refitted and not has_changed(model, "train", splits[0]):
        return places, hashes, splitters[0].folds(folds)
    return places, hashes, np.full(len(places), TRAINED)
