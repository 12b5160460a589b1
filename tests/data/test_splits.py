import gzip
from collections import Counter

import pytest

from nettrain import data
from nettrain.errors import DataError
from tests.data.helpers import label_names, load, settings

TABLE = "row,patient,y\n" + "".join(
    f"{row},p{row // 4},{'rare' if row % 10 == 0 else 'common'}\n" for row in range(200)
)
PINNED = [2, 33, 53, 94]
KEYS = {"label": "y", "ignore": ("patient",), "scale": "none"}


def rows_of(dataset):
    return {
        name: split.examples["numbers"][:, 0].astype(int).tolist() for name, split in dataset.splits.items()
    }


def test_fractions_are_stratified_and_share_no_row(file):
    dataset = load(file(TABLE), valid=0.1, test=0.25, **KEYS)
    assert Counter(label_names(dataset, dataset.test.examples)) == {"common": 45, "rare": 5}
    assert Counter(label_names(dataset, dataset.valid.examples)) == {"common": 18, "rare": 2}
    assert sorted(row for rows in rows_of(dataset).values() for row in rows) == list(range(200))


def test_the_rows_of_a_fraction_never_change(file):
    """Stored runs find their test rows again by this very draw."""
    assert rows_of(load(file(TABLE), test=0.02, **KEYS))["test"] == PINNED
    assert rows_of(load(file(TABLE), test=0.02, valid=0.3, **KEYS))["test"] == PINNED
    assert rows_of(load(file(TABLE), test=0.02, split_seed=1, **KEYS))["test"] != PINNED


def test_last_rows(file):
    rows = rows_of(load(file(TABLE), valid=0.1, test=0.05, split="last", **KEYS))
    assert rows == {"train": list(range(170)), "valid": list(range(170, 190)), "test": list(range(190, 200))}


@pytest.mark.parametrize("split", ["random", "last"])
def test_a_group_stays_on_one_side(file, split):
    rows = rows_of(load(file(TABLE), valid=0.21, test=0.1, group="patient", split=split, **KEYS))
    assert sum(len({row // 4 for row in part}) for part in rows.values()) == 50
    assert len(rows["test"]) == 20
    assert len(rows["valid"]) in (40, 44)


def test_every_class_keeps_a_training_row(file):
    path = file("x,y\n1,a\n2,a\n3,a\n4,b\n5,c\n6,c\n")
    assert sorted(label_names(load(path, label="y", valid=0.9))) == ["a", "b", "c"]
    with pytest.raises(DataError, match="too few rows"):
        load(file("x,y\n1,a\n2,b\n"), label="y", valid=0.5)


def test_a_held_out_file_is_read_without_the_training_file(file):
    config = settings(file(TABLE), test=file(TABLE), **KEYS)
    dataset = data.load(config, "classes")
    config.train.path.unlink()
    assert data.load_split(config, dataset.encoding, "test").fingerprint == dataset.test.fingerprint


def test_the_fingerprint_goes_by_content(file):
    def fingerprint(content):
        return load(file(content), label="y").train.fingerprint

    first = "x,c,y\n1,u,a\n3,v,b\n"
    assert fingerprint(first) == fingerprint(gzip.compress(first.replace(",", ";").encode()))
    changes = [
        "3,v,b\n1,u,a",
        "1,u,b\n3,v,a",
        "2,u,a\n6,v,b",
        "1,u,a\n3,w,b",
        "1,u,a\n3,v,c",
        "1,u,a\n3,v,b\n1,u,a",
    ]
    assert len({fingerprint(first), *(fingerprint("x,c,y\n" + rows) for rows in changes)}) == len(changes) + 1
