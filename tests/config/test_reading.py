from dataclasses import dataclass
from pathlib import Path

import pytest

from nettrain.config import Init, load_config
from nettrain.engine.training.schedules import Cosine, Exponential
from nettrain.errors import ConfigError
from nettrain.layers import LAYERS, Concat, Dense, Layer
from nettrain.network import Entry, Repeat
from nettrain.optimizers import SGD, AdamW
from tests.cases import signature_of


def test_defaults(read):
    config = read("train:")
    train = config.train
    assert (train.epochs, train.batch_size, train.seed, train.shuffle) == (20, 128, 0, True)
    assert (train.optimizer, train.learning_rate, train.schedule) == (AdamW(), 1e-3, Cosine())
    assert (config.precision, config.keep, train.top_k) == ("bf16", "last", (1,))
    assert (
        config.filled(signature_of((1,), classes=tuple("ab"))).train.metric,
        config.filled(signature_of((1,), classes=tuple("abc"))).train.metric,
    ) == ("auc", "mistakes")


def test_defaults_follow_the_head_and_the_validation_data(read):
    config = read("network: [mse]", "data.valid=0.1").filled(signature_of((1,)))
    assert (config.train.precision, config.train.keep, config.train.metric) == ("tf32", "best", "rmse")


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("learning_rate", "3e-3", 0.003),
        ("learning_rate", "1E-2", 0.01),
        ("learning_rate", ".5", 0.5),
        ("learning_rate", "'3e-3'", 0.003),
        ("learning_rate", "!!float 3e-3", 0.003),
        ("learning_rate", "1", 1.0),
        ("epochs", "010", 10),
        ("epochs", "1e3", 1000),
        ("epochs", "1_000", 1000),
        ("shuffle", "no", False),
        ("shuffle", "False", False),
        ("top_k", "5", (5,)),
        ("top_k", "[5, 1, 5]", (1, 5)),
        ("clip_norm", "null", None),
        ("optimizer", "sgd", SGD()),
        ("optimizer", "{sgd: {momentum: 0.9, nesterov: true}}", SGD(0.9, True)),
        ("optimizer", "{adamw: {betas: [0.9, 0.95]}}", AdamW((0.9, 0.95))),
        ("schedule", "{exponential: 0.1}", Exponential(0.1)),
        ("init", "/m.bin", Init(Path("/m.bin"))),
        ("init", "{from: /m.bin, layers: 1}", Init(Path("/m.bin"), 1)),
    ],
)
def test_train_values(read, key, text, value):
    found = getattr(read(f"train:\n  {key}: {text}").train, key)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("label", "no", "no"),
        ("label", "010", "010"),
        ("label", "1.50", "1.50"),
        ("label", "2024-01-01", "2024-01-01"),
        ("label", "12:30", "12:30"),
        ("label", "15", 15),
        ("label", "-1", -1),
        ("label", "'15'", "15"),
        ("label", "!!str 15", "15"),
        ("label", "[on, 2]", ("on", 2)),
        ("classes", "[no, yes, 010, 1e3, null]", ("no", "yes", "010", "1e3", "null")),
        ("classes", "10", 10),
        ("label_map", "{no: 0, 1.0: yes}", {"no": "0", "1.0": "yes"}),
        ("ignore", "name", ("name",)),
        ("missing", "[NA, null, '', -200]", ("NA", "null", "", "-200")),
        ("valid", "1e-1", 0.1),
        ("valid", "'0.1'", 0.1),
    ],
)
def test_text_stays_text(read, key, text, value):
    assert getattr(read(f"data:\n  train: rows.csv\n  {key}: {text}").data, key) == value


@pytest.mark.parametrize(
    ("text", "entry"),
    [
        ("dense: 8", Entry(Dense(8))),
        ("dense: {size: 8, bias: no, name: on}", Entry(Dense(8, bias=False), name="on")),
        ("dense: 8\n  from: input\n  frozen: true", Entry(Dense(8), source="input", frozen=True)),
        ("relu", Entry(LAYERS["relu"]())),
        ("relu:", Entry(LAYERS["relu"]())),
        ("relu: {name: a}", Entry(LAYERS["relu"](), name="a")),
        ("concat: [a, b]", Entry(Concat(("a", "b")))),
        ("repeat: {times: 2, layers: [{dense: 8}]}", Entry(Repeat(2, (Entry(Dense(8)),)))),
    ],
)
def test_entries(read, text, entry):
    found = read(f"network:\n- {text}\n- softmax").network[0]
    assert (found, found.place) == (entry, "c.yaml:2")


def test_a_new_layer_needs_only_registering(read, monkeypatch):
    @dataclass(frozen=True)
    class Shift(Layer):
        kind, main = "shift", "by"
        by: float

    monkeypatch.setitem(LAYERS, "shift", Shift)
    assert read("network: [{shift: 1e-2}, softmax]").network[0].layer == Shift(0.01)


def test_anchors_and_merge_keys(read):
    text = """network:
    - dense: &wide {size: 8, bias: false}
    - dense: {size: 4, <<: [*wide, {bias: true, name: b}]}
    - dense: *wide
    - softmax"""
    assert read(text).network[:3] == (
        Entry(Dense(8, False)),
        Entry(Dense(4, False), "b"),
        Entry(Dense(8, False)),
    )


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("train:\n  epoch: 3", 2, ["'epoch'", "'epochs'"]),
        ("train:\n  Epochs: 3", 2, ["'Epochs'", "'epochs'"]),
        ("train:\n  members: 3", 2, ["unknown key 'members'"]),
        ("train:\nepochs: 3", 2, ["train.epochs"]),
        ("trian:\n  epochs: 3", 1, ["'train'"]),
        ("train:\n  epochs: 3\n  epochs: 4", 3, ["repeated", "c.yaml:2"]),
        ("train:\n  batch_size: 0", 2, ["train.batch_size", "at least 1", "'0'"]),
        ("train:\n  warmup: 1e300", 2, ["at most"]),
        ("train:\n  epochs: 2.5", 2, ["whole number", "'2.5'"]),
        ("train:\n  epochs: true", 2, ["whole number"]),
        ("train:\n  epochs: 1.000", 2, ["whole number"]),
        ("train:\n  epochs:", 2, ["nothing"]),
        ("train:\n  epochs:3", 2, ["space after the colon"]),
        ("train:\n  learning_rate: 0,01", 2, ["decimal point"]),
        ("train:\n  learning_rate: .nan", 2, ["a number"]),
        ("train:\n  learning_rate: 1e999", 2, ["a number"]),
        ("train:\n  top_k: 1,5", 2, ["[brackets]"]),
        ("train:\n  top_k: []", 2, ["at least 1"]),
        ("train:\n  optimizer: Adam", 2, ["'adamw'"]),
        ("train:\n  optimizer: {sgd: 0.9}", 2, ["momentum"]),
        ("train:\n  optimizer:\n    sgd:\n      nesterov: true", 4, ["momentum"]),
        ("train:\n  optimizer: {adamw: {betas: [0.9]}}", 2, ["list of 2"]),
        ("train:\n  schedule: exponential", 2, ["lacks", "'rate'"]),
        ("train:\n  precision: bf17", 2, ["'bf16'"]),
        ("train:\n  epochs: 3\n  patience: 2", 3, ["data.valid"]),
        ("train:\n  keep: best", 2, ["data.valid"]),
        ("train:\n  schedule: newbob", 2, ["data.valid"]),
        ("train:\n  metric: rmse", 2, ["softmax"]),
        ("train:\n  top_k: 3\nnetwork: [mse]", 2, ["mse"]),
        ("train:\n  init: {from: m.bin, layers: 2}", 2, ["only 1"]),
        ("train:\n  epochs:\u00a03\n  seed: 1", 2, ["looks like a space"]),
        ("```yaml\ntrain:", 1, ["Markdown"]),
        ("train:\n\tepochs: 3", 2, ["tabs"]),
        ("train:\n  top_k: [1, 3\n  epochs: 3", 2, ["not valid YAML"]),
        ("train:\n  epochs: 3\n   seed: 1", 3, ["indentation"]),
        ("train:\n  epochs: *other", 2, ["alias"]),
        ("train:\n  <<: 3", 2, ["mapping"]),
        ("train: !!python/object/apply:os.getcwd []", 1, ["tag"]),
        ("train: {}\n---\ntrain: {}", 2, ["single document"]),
        ("data:\n  label: y", 2, ["lacks", "'train'"]),
        ("data:\n  train: a\n  valid: 20", 3, ["below 1"]),
        ("data:\n  train: a\n  valid: 20%", 3, ["fraction"]),
        ("data:\n  train: a\n  missing: #N/A", 3, ["quotes"]),
        ("data:\n  train: a\n  missing: [?]", 3, ["quotes"]),
        ("data:\n  train: a\n  separator: |", 3, ["quotes"]),
        ("data:\n  train: a\n  separator: ab", 3, ["one ASCII character"]),
        ('data:\n  train: "data\\train.csv"', 2, ["backslash"]),
        ('data:\n  train: "C:\\Users\\a.csv"', 2, ["backslash"]),
        ("network: []", 1, ["at least 1"]),
        ("network:\n  dense: 8\n  softmax:", 2, ["dash"]),
        ("network:\n- ReLU", 2, ["'relu'"]),
        ("network:\n- dense", 2, ["lacks", "'size'"]),
        ("network:\n- dense:8", 2, ["space after the colon"]),
        ("network:\n- dense: 8\n  relu:", 3, ["own dash"]),
        ("network:\n- dense: 8\n  size: 9", 3, ["twice"]),
        ("network:\n- dense:\n    size: 8\n    nmae: a", 4, ["'name'"]),
        ("network:\n- softmax: 10", 2, ["no bare value"]),
        ("network:\n- relu\n- expr: x +", 3, []),
        ("network:\n- repeat:\n    times: 2\n    layers:\n    - dense: -1", 5, ["layers.0.dense"]),
    ],
)
def test_a_fault_is_named_with_its_line(refusal, text, line, words):
    message = refusal(text)
    assert message.startswith(f"c.yaml:{line}: ")
    assert [word for word in words if word not in message] == []


def test_auc_needs_two_classes(read):
    with pytest.raises(ConfigError, match=r"c\.yaml:2: .* 26"):
        read("train:\n  metric: auc").filled(signature_of((1,), classes=("a",) * 26))


def test_aliases_are_counted_without_being_written_out(refusal):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(12))
    assert "111,111 values" in (message := refusal(f"a0: &a0 x\n{levels}"))
    assert "100,000" in message


@pytest.mark.parametrize(
    "text",
    [
        "a: " + "[" * 40 + "]" * 40,
        "a: " + "[" * 5000,
        "a: &a [*a]",
        "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)),
    ],
    ids=["brackets", "past Python's stack", "itself", "aliases"],
)
def test_depth_limit(refusal, text):
    assert "the limit is 32" in refusal(text)


def test_size_limit(refusal):
    assert "1,000,000" in refusal("#" * 1_000_001)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-8", "\r")])
def test_files_as_editors_save_them(tmp_path, encoding, newline):
    path = tmp_path / "c.yaml"
    path.write_text("data:\n  train: a\n  label: größe\nnetwork:\n- mse", encoding, newline=newline)
    config = load_config(path)
    assert (config.data.label, config.network[0].place) == ("größe", f"{path}:5")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("data:\n  label: größe".encode("cp1252"), ":2: .*UTF-8"),
        ("data:".encode("utf-16"), "UTF-8"),
        ("data:".encode("utf-16-le"), "UTF-8"),
        (b"", "lacks the key 'data'"),
        (b"a,b\n1,2\n", "a config must be a mapping"),
        (None, "No such file"),
    ],
)
def test_files_that_are_no_config(tmp_path, content, words):
    if content is not None:
        (tmp_path / "c.yaml").write_bytes(content)
    with pytest.raises(ConfigError, match=words):
        load_config(tmp_path / "c.yaml")


def test_paths_start_from_the_file_but_in_an_override_from_here(tmp_path, monkeypatch):
    (tmp_path / "project/configs").mkdir(parents=True)
    (tmp_path / "link").symlink_to("project/configs")
    (tmp_path / "project/a.csv").symlink_to("blob")
    (tmp_path / "link/c.yaml").write_text("data: {train: ../a.csv, valid: ~/b.csv}\nnetwork: [softmax]")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    data = load_config("link/c.yaml", ["data.test=c.csv"]).data
    found = [source.path.relative_to(tmp_path.resolve()) for source in (data.train, data.valid, data.test)]
    assert found == [Path("project/a.csv"), Path("home/b.csv"), Path("c.csv")]
