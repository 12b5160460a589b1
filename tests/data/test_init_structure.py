"""What `init` measures in a table: time, subjects, codes, and whether text helps."""

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from nettrain.tasks.init import config_for
from tests.commands.running import nettrain

MEASURED = ("time", "group", "categorical", "ignore", "text")
DAYS = np.datetime64("2020-01-01") + np.arange(600)


def chosen(columns, *overrides, keep=()):
    """The keys that `init` writes for these rows, shuffled."""
    table = pa.table(columns)
    table = table.take(np.random.default_rng(0).permutation(len(table)))
    data = config_for({"train": table}, None, "quick", ["y"], overrides, keep)["data"]
    return {key: data[key] for key in MEASURED if key in data}


def shops(random, times, count=3, own_walks=False):
    """Each shop has a row at each time, and the label follows a random walk."""
    walks = random.normal(size=(count if own_walks else 1, len(times))).cumsum(axis=1)
    x = random.normal(size=count * len(times))
    y = (walks + np.arange(count)[:, None]).ravel() + 3 * x + random.normal(size=len(x))
    return {"t": np.tile(times, count), "shop": np.repeat([f"s{n}" for n in range(count)], len(times))} | {
        "x": x,
        "y": y,
    }


def drifting_classes(random):
    table = shops(random, DAYS, 6)
    odds = 3 * (table["y"] - table["y"].mean()) / table["y"].std()
    return table | {"y": np.where(odds + random.logistic(size=len(odds)) > 0, "a", "b")}


def shocks_of_a_day(random):
    table = shops(random, DAYS[:200], 12)
    return table | {"y": table["x"] + np.tile(random.normal(size=200), 12) + random.normal(size=2400)}


def drifting_slope(random):
    table = shops(random, DAYS)
    slope = np.tile(random.normal(0, 0.3, 600).cumsum(), 3)
    return table | {"y": slope * table["x"] + random.normal(size=1800)}


def beside_other_dates(random):
    table = shops(random, DAYS)
    return {"born": np.datetime64("1950-01-01") + random.integers(18_000, size=1800)} | table


def with_its_week(random):
    return shops(random, DAYS) | {"week": np.tile([f"week {day // 7}" for day in range(600)], 3)}


def with_empty_cells(random):
    table = shops(random, DAYS)
    return table | {"t": pa.array(table["t"], mask=random.random(1800) < 0.1)}


DRIFTS = {
    "one row a day": lambda random: shops(random, DAYS, 1),
    "three shops": lambda random: shops(random, DAYS),
    "a walk for each shop": lambda random: shops(random, DAYS[:40], 100, own_walks=True),
    "unix seconds": lambda random: shops(
        random, 1_600_000_000 + random.integers(10**7, size=600).cumsum() // 99, 1
    ),
    "numbered weeks": lambda random: shops(random, np.arange(150), 20),
    "years": lambda random: shops(random, np.arange(1990, 2020), 40, own_walks=True),
    "dates as numbers": lambda random: shops(random, [int(str(day).replace("-", "")) for day in DAYS]),
    "classes": drifting_classes,
    "shocks of a day": shocks_of_a_day,
    "a drifting slope": drifting_slope,
    "beside a birth date": beside_other_dates,
    "beside its week": with_its_week,
    "empty cells": with_empty_cells,
}


@pytest.mark.parametrize("case", DRIFTS)
def test_a_label_that_drifts_is_validated_by_time(case):
    assert chosen(DRIFTS[case](np.random.default_rng(0))) == {"time": "t"}


AGE_EFFECTS = {
    "none": lambda age: 0 * age,
    "a line": lambda age: age / 5,
    "a valley": lambda age: np.abs(age - 45) / 4,
    "a hump": lambda age: 5 * np.exp(-(((age - 35) / 8) ** 2)),
    "limits": lambda age: 4.0 * (age > 65) - 3.0 * (age < 25),
}


def people(random, effect, count=3000):
    days, x = random.integers(18 * 365, 80 * 365, count), random.normal(size=count)
    y = AGE_EFFECTS[effect](days / 365) + x + random.normal(0, 0.5, count)
    town = random.choice([f"town {n}" for n in range(30)], count)
    return {"born": DAYS[0] - days, "town": town, "x": x, "y": y}


@pytest.mark.parametrize("effect", AGE_EFFECTS)
def test_a_birth_date_stays_a_plain_input(effect):
    assert chosen(people(np.random.default_rng(0), effect)) == {}


def rough_quantity(random):
    size = random.integers(100, size=3000)
    return {"size": size, "x": random.normal(size=3000), "y": random.normal(size=100).cumsum()[size]}


def seasons(random):
    days = np.arange(1500)
    y = days / 200 + 3 * np.sin(days * 2 * np.pi / 365.25) + 2 * (days % 7 > 4) + random.normal(size=1500)
    return {"t": DAYS[0] + days, "y": y}


def shops_of_their_own_size(random, names):
    shop, x = random.integers(len(names), size=3000), random.normal(size=3000)
    area, staff = random.normal(size=(2, len(names)))[:, shop]
    y = 4 * random.normal(size=len(names))[shop] + x + random.normal(size=3000)
    return {"shop": np.array(names)[shop], "area": area, "staff": staff, "x": x, "y": y}


def entered_twice(random):
    price = random.integers(10**6, size=500)
    table = {"price": price, "x": random.normal(size=500), "y": price > random.integers(10**6, size=500)}
    return {name: np.tile(values, 2) for name, values in table.items()}


def sorted_by_class(random):
    return {"line": np.arange(1000), "x": random.normal(size=1000), "y": np.arange(1000) // 50}


PLAIN = {
    "a quantity with a rough effect": rough_quantity,
    "a trend and seasons": seasons,
    "named shops": lambda random: shops_of_their_own_size(random, [f"s{n}" for n in range(60)]),
    "rows entered twice": entered_twice,
    "numbered lines, sorted by class": sorted_by_class,
}


@pytest.mark.parametrize("case", PLAIN)
def test_other_tables_get_random_folds(case):
    assert chosen(PLAIN[case](np.random.default_rng(0))) == {}


def patients(random, names, spread=0.05, labels=None):
    """Eight rows each, which lie within `spread` of the patient's own point."""
    who = np.arange(len(names)).repeat(8)
    numbers = random.normal(size=(4, len(names)))[:, who] + random.normal(0, spread, (4, len(who)))
    labels = random.choice(["u", "v"], len(names)) if labels is None else labels
    age = random.integers(20, 80, len(names))[who]
    return dict(zip("abcd", numbers, strict=True)) | {"age": age, "p": np.array(names)[who], "y": labels[who]}


def with_noisy_labels(random, names):
    table = patients(random, names, labels=random.normal(size=len(names)))
    return table | {"y": table["y"] + random.normal(0, 0.7, len(table["y"]))}


NAMES = [f"p{n}" for n in range(60)]
SUBJECTS = {
    "names": lambda random: patients(random, NAMES),
    "rows that differ": lambda random: patients(random, NAMES, spread=5),
    "numbers": lambda random: patients(random, range(60)),
    "scattered numbers": lambda random: patients(random, random.choice(10**6, 60, replace=False)),
    "numbered class by class": lambda random: patients(random, range(60), 1, np.arange(60) < 25),
    "one number each": lambda random: patients(random, NAMES, 1, random.normal(size=60)),
    "near copies": lambda random: with_noisy_labels(random, NAMES),
    "numbered near copies": lambda random: with_noisy_labels(random, range(60)),
}


@pytest.mark.parametrize("case", SUBJECTS)
def test_a_subject_stays_in_one_fold_and_is_not_learnt_from(case):
    assert chosen(SUBJECTS[case](np.random.default_rng(0))) == {"group": "p", "ignore": ["p"]}


def test_what_the_user_sets_is_kept():
    random = np.random.default_rng(0)
    assert chosen(patients(random, NAMES), "data.id=p") == {"group": "p"}
    assert chosen(patients(random, range(60)), "data.group=p") == {"group": "p", "ignore": ["p"]}
    assert chosen(patients(random, NAMES), "data.group=age")["group"] == "age"
    assert chosen(patients(random, range(60)), keep=["p"]) == {"group": "p"}
    assert chosen(shops(random, DAYS), "data.split=last") == {}


def test_the_photos_of_a_patient_stay_in_one_split(tmp_path):
    random = np.random.default_rng(0)
    labels, lines = random.choice(["u", "v"], 20), ["photo,patient,camera,y"]
    for row in range(80):
        Image.fromarray(random.integers(256, size=(8, 8), dtype=np.uint8)).save(tmp_path / f"{row}.png")
        lines.append(f"{row}.png,{row // 4},{row % 11},{labels[row // 4]}")
    (tmp_path / "t.csv").write_text("\n".join(lines))
    config = config_for({"train": str(tmp_path / "t.csv")}, None, "quick", ["y"])
    assert config["data"]["group"] == "patient"


def test_the_sequences_of_a_patient_stay_in_one_split():
    table = patients(np.random.default_rng(0), NAMES)
    steps = np.column_stack([table[name] for name in "abcd"]).tolist()
    columns = {"steps": [row[: 2 + at % 3] for at, row in enumerate(steps)], "p": table["p"], "y": table["y"]}
    assert chosen(columns) == {"group": "p", "ignore": ["p"]}


def test_queries_stay_in_one_fold(shared_data, tmp_path):
    nettrain("init", shared_data / "wild/mq2008-vali.txt", "-o", tmp_path / "c.yaml")
    assert "group: qid" in (tmp_path / "c.yaml").read_text()


def ratings(random):
    user, film = random.integers(200, size=6000), random.integers(300, size=6000)
    age = random.integers(18, 70, 200)[user]
    y = random.normal(size=200)[user] + random.normal(size=300)[film] + age / 30 + random.normal(size=6000)
    return {"user": user, "age": age, "film": film, "y": y}


def test_whole_numbers_whose_order_says_nothing_are_categories():
    random = np.random.default_rng(0)
    assert sorted(chosen(ratings(random))["categorical"]) == ["film", "user"]
    table = shops_of_their_own_size(random, range(100, 160))
    assert chosen(table) == {"categorical": ["shop"]}


def test_users_who_each_rate_in_a_few_sittings_are_no_drift():
    random = np.random.default_rng(0)
    table = ratings(random)
    table["t"] = random.integers(10**9, 15 * 10**8, 200)[table["user"]] + random.integers(10**7, size=6000)
    assert list(chosen(table)) == ["categorical"]


def remarks(random, telling):
    words = random.integers(300, size=(800, 6))
    x, good = random.normal(size=(2, 800))
    texts = [
        " ".join([*(f"word{n}" for n in row), "fine" if each > 0 else "poor"])
        for row, each in zip(words, good, strict=True)
    ]
    return {"x": x, "remark": texts, "y": x + telling * np.sign(good) + random.normal(0, 0.5, 800)}


def test_text_is_used_only_if_it_helps():
    random = np.random.default_rng(0)
    assert chosen(remarks(random, telling=0.5)) == {"text": ["remark"]}
    assert chosen(remarks(random, telling=0)) == {}


def test_repeated_texts_are_still_learnt_from():
    table = {name: np.repeat(values, 3) for name, values in remarks(np.random.default_rng(0), 1).items()}
    assert chosen(table)["text"] == ["remark"]


@pytest.mark.parametrize(
    ("file", "label", "has_text"),
    [("wild/titanic.csv", "Survived", False), ("text/foods.train.csv.gz", "score", True)],
)
def test_text_in_published_tables(shared_data, file, label, has_text):
    assert (
        "text" in config_for({"train": str(shared_data / file)}, None, "quick", [label])["data"]
    ) == has_text
