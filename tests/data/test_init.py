"""From a file to predictions in three commands."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nettrain.config import load_config
from tests.commands.running import nettrain, parse_table, refusal, write_table
from tests.data.spellings import SPELLINGS, TABLE, spell

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(columns, *arguments, label="y"):
    """The config and the notes for a table of these columns."""
    write_table(
        "rows.csv", [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    )
    result = nettrain("init", "rows.csv", "--label", label, *arguments)
    return load_config(Path(result.stdout.strip())), result.stderr


def train(config, *overrides, out="run"):
    return json.loads(nettrain("train", config, *overrides, "--out", out, "--json").stdout)


FEW = ("train.blend=null", "train.folds=2")  # of the recipe's dozens of members


NOISE = np.random.default_rng(0).normal(size=60).round(3)


def test_three_commands():
    penguins = ROOT / "data/penguins/penguins.csv"
    nettrain("init", penguins, "--label", "Species", "-o", "configs/birds.yaml", "--effort", "quick")
    assert train("configs/birds.yaml", "train.epochs=10")["valid"]["mistakes"]["1"] <= 0.03 * 344
    predicted = [row["prediction"] for row in parse_table(nettrain("predict", "run", penguins).stdout)]
    truth = [row["species"] for row in parse_table(penguins.read_text())]
    assert sum(a != b for a, b in zip(predicted, truth, strict=True)) <= 5


@pytest.mark.parametrize(
    ("labels", "head", "reason"),
    [
        (["a", "b", "NA"] * 20, "softmax", "the label is text"),
        ([3, 4, 8] * 20, "softmax", "just 3 whole numbers"),
        ([0.5, 1.5] * 30, "softmax", "no more than two values"),
        (NOISE[::-1], "mse", "with fractions"),
        ([row * row for row in range(60)], "mse", "many different values"),
    ],
)
def test_the_head_is_chosen_and_explained(labels, head, reason):
    config, notes = init({"x": NOISE, "y": labels})
    assert (config.head.kind, config.data.valid) == (head, None) and config.train.folds
    assert f"The head is {head}, because" in notes
    assert reason in notes


@pytest.mark.parametrize(("spelling", "head"), [("{}", "mse"), ("{}.5", "mse"), ("c{}", "softmax")])
def test_labels_that_seldom_repeat_are_judged_by_a_sample(monkeypatch, spelling, head):
    monkeypatch.setattr("nettrain.recipes.survey.goal._SAMPLE_ROWS", 25)
    assert init({"x": NOISE, "y": [spelling.format(row) for row in range(60)]})[0].head.kind == head


def test_the_next_command_repeats_the_plugins():
    Path("my layers.py").write_text("")
    write_table("rows.csv", [{"x": x, "y": x > 0} for x in NOISE])
    said = nettrain("--plugin", "my layers.py", "init", "rows.csv", "--label", "y").stderr
    assert "Next: nettrain --plugin 'my layers.py' train rows.yaml" in said


def test_the_head_can_be_given():
    assert init({"x": NOISE, "y": [3, 4, 8] * 20}, "--head", "mse")[0].head.kind == "mse"
    nettrain("init", "rows.csv", "--head", "index_learner", "-o", "index.yaml")
    assert "valid" not in train("index.yaml", "train.epochs=1")


@pytest.mark.parametrize("head", ["mae", "quantile"])
def test_other_heads_for_numbers(head):
    assert init({"x": NOISE, "y": NOISE[::-1]}, "--head", head)[0].head.kind == head
    assert "mae" in train("rows.yaml", "train.epochs=1", *FEW)["valid"]
    assert "Did you mean" in refusal("init", "rows.csv", "--head", head + "s", "-o", "other.yaml")


@pytest.mark.parametrize(
    ("columns", "arguments"),
    [
        ({"y": [0, 1, 1] * 20, "z": [True, False] * 30}, ["--label", "z"]),
        ({"y": ["a;b", "b", ""] * 20}, ["data.tags=;"]),
    ],
)
def test_tags_get_the_multilabel_head(columns, arguments):
    config, _ = init({"x": NOISE, "w": range(60)} | columns, *arguments, "data.weight=w")
    assert (config.head.kind, config.data.weight, config.data.id) == ("multilabel", "w", ())
    assert "f1" in train("rows.yaml", "train.epochs=1", *FEW)["valid"]


@pytest.mark.parametrize(
    ("target", "suggested"),
    [
        (np.exp(5 + 1.5 * NOISE), True),
        (100 + NOISE, False),
        (np.exp(5 + 1.5 * NOISE) - 50, False),
        (1e3 - np.exp(NOISE), False),
    ],
)
def test_a_log_is_suggested_for_a_long_tail_and_not_switched_on(target, suggested):
    config, notes = init({"x": NOISE[::-1], "y": target})
    text = Path("rows.yaml").read_text()
    assert (config.data.target, "target: log" in notes, "# target: log" in text) == (
        None,
        suggested,
        suggested,
    )
    Path("rows.yaml").write_text(text.replace("# target: log", "target: log"))
    assert (load_config("rows.yaml").data.target == "log") == suggested


def test_columns_that_are_not_to_be_learnt_from():
    rows = np.random.default_rng(0).permutation(60)
    columns = {
        "count": rows + 100,
        "name": [f"n{row}" for row in rows],
        "orderId": rows**2,
        "price": rows**2,
        "x": NOISE,
    }
    config, notes = init(columns | {"remark": [f"r{min(row, 50)}" for row in rows], "y": ["a", "b"] * 30})
    assert (config.data.id, config.data.ignore) == (("count", "name", "orderId"), ("remark",))
    assert "Warning" not in notes


@pytest.mark.parametrize(
    ("leak", "labels"),
    [
        (["p", "q", "r"] * 20, ["a", "b", "b"] * 20),
        (NOISE, np.where(NOISE > 0.2, "high", "low")),
        (np.exp(-NOISE), NOISE),
    ],
)
def test_a_column_that_gives_the_label_away_gets_a_warning(leak, labels):
    notes = init({"x": np.roll(NOISE, 1), "leak": leak, "y": labels})[1]
    assert "Column 'leak' alone gives the label away" in notes
    assert "'x' alone" not in notes


@pytest.mark.parametrize(
    "name", ["no", "010", "3e-3", "a: b", "# c", "[x, 'y\"]", "two\nlines", "*é\u2028z", "~", "w " * 90 + "w"]
)
def test_any_column_name_survives_the_config(name):
    config, _ = init({"x": NOISE, f"{name}!": range(60), name: ["a", "b"] * 30}, label=name)
    assert (config.data.label, config.data.id) == (name, (f"{name}!",))


def test_keys_that_the_file_needs_are_written_into_the_config():
    Path("rows.csv").write_text("day,y\n" + "01/02/2024,é\n03/04/2024,b\n" * 5, "cp1252")
    assert "data.encoding" in refusal("init", "rows.csv", "--label", "y")
    assert "only `data` keys" in refusal("init", "rows.csv", "--label", "y", "train.epochs=1")
    assert not Path("rows.yaml").exists()
    nettrain("init", "rows.csv", "--label", "2", "data.encoding=cp1252", "data.dates={day: '%d/%m/%Y'}")
    assert train("rows.yaml", "train.epochs=1", *FEW)["train"]["rows"] == 10


def test_an_existing_config_is_never_replaced():
    Path("rows.yaml").write_text("mine")
    assert "never replaces" in refusal("init", "rows.csv", "--label", "y")
    assert Path("rows.yaml").read_text() == "mine"


def test_images_in_a_folder_or_an_array():
    images = np.random.default_rng(0).integers(0, 256, (10, 9, 12), np.uint8)
    for number, image in enumerate(images):
        Path(f"pets/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"pets/{number % 2}/{number}.png")
    np.save("x.npy", images)
    np.save("y.npy", np.arange(10) % 2)
    for name, arguments in {"pets": ["pets"], "x": ["x.npy", "--labels", "y.npy"]}.items():
        nettrain("init", *arguments)
        assert train(f"{name}.yaml", "train.epochs=1", out=f"{name}-run")["valid"]["rows"] == 2


def test_the_same_table_saved_another_way_gives_the_same_weights():
    def weights(name, text):
        Path(f"{name}.csv").write_bytes(text.encode())
        nettrain("init", f"{name}.csv", "--label", "kind")
        train(f"{name}.yaml", "train.epochs=2", *FEW, out=name)
        return Path(name, "weights.bin").read_bytes()

    body = SPELLINGS["semicolons and decimal commas"](
        [[f'"{name.upper()}"' for name in TABLE[0]], *TABLE[1:]]
    )
    assert weights("clean", spell(TABLE)) == weights(
        "wild", f"\ufeffPets;;;;\n\n{body};;;;\n".replace("\n", "\r\n")
    )


def test_adult_as_published(shared_data):
    folder = shared_data / "adult"
    keys = f"data.test={folder}/adult.test.gz", "data.label_map={'<=50K.': '<=50K', '>50K.': '>50K'}"
    nettrain("init", folder / "adult.data.gz", "--label", "15", *keys)
    score = train("adult.yaml", "train.epochs=3", "train.distill=false", *FEW)["test"]
    assert score["rows"] == 16_281
    assert score["mistakes"]["1"] <= 0.15 * 16_281


def test_the_shipped_tables_train():
    assert train(ROOT / "configs/penguins.yaml")["test"]["mistakes"]["1"] <= 3
    assert train(ROOT / "configs/concrete.yaml", "train.epochs=40", out="other")["test"]["rmse"] < 6


def random_table(rows, columns):
    numbers = np.random.default_rng(0).normal(size=(columns, rows)).round(2)
    return {f"x{at}": values for at, values in enumerate(numbers)} | {"y": ["a", "b"] * (rows // 2)}


def test_more_effort_or_a_gpu_trains_more(monkeypatch):
    def work(effort, has_gpu):
        monkeypatch.setattr("nettrain.tasks.init.why_no_gpu", lambda: None if has_gpu else "none")
        config, _ = init(random_table(2000, 10), "--effort", effort, "-o", f"{effort}-{has_gpu}.yaml")
        assert config.train.folds and config.data.valid is None
        return config.train.networks * config.train.epochs

    cpu, gpu = (
        [work(effort, has_gpu) for effort in ("quick", "normal", "best")] for has_gpu in (False, True)
    )
    assert cpu == sorted(set(cpu)) and gpu == sorted(set(gpu))
    assert all(ours < theirs for ours, theirs in zip(cpu, gpu, strict=True))


@pytest.mark.parametrize(("columns", "inputs"), [(100, 500), (500, 1500), (3000, 3000)])
def test_many_columns_get_shorter_vectors_or_none(columns, inputs):
    init(random_table(20, columns))
    assert json.loads(nettrain("describe", "rows.yaml", "--json").stdout)["layers"][0]["shape"] == [inputs]


def test_a_rare_label_gets_larger_batches():
    table = random_table(3000, 1)
    usual, rare = (
        init(table | {"y": np.arange(3000) % every == 0}, "-o", f"{every}.yaml")[0] for every in (2, 200)
    )
    assert rare.train.batch_size >= 400 > usual.train.batch_size


def test_a_few_groups_get_as_many_folds():
    assert init(random_table(60, 1) | {"g": list("pqr") * 20}, "data.group=g")[0].train.folds == 3


def test_a_label_that_drifts_is_scored_on_later_days_and_refitted():
    days = np.random.default_rng(0).permutation(300)
    walk = np.random.default_rng(1).normal(size=300).cumsum()
    table = {"day": np.datetime64("2024-01-01") + days, "y": walk[days].round(2)}
    config, notes = init(table, "--effort", "quick")
    assert (config.data.time, config.train.refit, config.train.folds) == ("day", True, 3)
    assert "near in 'day'" in notes
    assert train("rows.yaml", "train.epochs=2", "train.blend=null")["valid"]["rows"] <= 150


def test_the_recipe_works_with_overrides_and_sweep():
    init(random_table(60, 2), "--effort", "quick")
    held = train("rows.yaml", "train.epochs=1", "train.ensemble=2", "data.valid=0.2")
    assert (held["train"]["rows"], held["valid"]["rows"]) == (48, 12)
    arguments = "train.epochs=1", "network.0.columns.l1=0,0.1", "train.folds=2", "--json"
    assert [
        run["valid"]["rows"] for run in json.loads(nettrain("sweep", "rows.yaml", *arguments).stdout)
    ] == [60, 60]


def test_the_recipe_learns_a_spike_in_a_long_tail():
    amounts = np.random.default_rng(0).choice(np.geomspace(1, 1e6, 30).round(1), 600)
    init({"amount": amounts, "y": np.where(np.isin(amounts, np.unique(amounts)[[3, 4, 20, 25]]), "a", "b")})
    keys = "train.epochs=30", "train.blend=null", "train.folds=5", "train.distill=false"
    assert train("rows.yaml", *keys)["valid"]["mistakes"]["1"] == 0
