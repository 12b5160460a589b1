import pytest

from nettrain.config import differences
from nettrain.engine.training.schedules import Exponential
from nettrain.layers import Dense, Dropout
from nettrain.network import Entry
from nettrain.optimizers import SGD, AdamW

NETWORK = """network:
- &first {dense: {size: 8, bias: false, name: a}}
- dense: 4
- relu
- *first
- repeat: {times: 2, layers: [{dense: 3}]}
- softmax"""


def test_the_last_override_wins(read):
    assert read("train: {epochs: 3}", "train.epochs=4", "train.epochs=5").train.epochs == 5


@pytest.mark.parametrize(
    ("override", "position", "entry"),
    [
        ("network.0.dense=512", 0, Entry(Dense(512, bias=False), "a")),
        ("network.0.dense={bias: true}", 0, Entry(Dense(8), "a")),
        ("network.1.dense.bias=false", 1, Entry(Dense(4, bias=False))),
        ("network.1.dense.frozen=true", 1, Entry(Dense(4), frozen=True)),
        ("network.1.frozen=true", 1, Entry(Dense(4), frozen=True)),
        ("network.2={dropout: 0.5}", 2, Entry(Dropout(0.5))),
    ],
)
def test_one_entry_changes_and_no_other(read, override, position, entry):
    expected = list(read(NETWORK).network)
    expected[position] = entry
    assert list(read(NETWORK, override).network) == expected


def test_inside_repeat(read):
    repeat = read(NETWORK, "network.4.repeat.layers.0.dense=7").network[4].layer
    assert (repeat.times, repeat.layers) == (2, (Entry(Dense(7)),))


@pytest.mark.parametrize(
    ("written", "override", "key", "value"),
    [
        ("", "optimizer.sgd.momentum=0.9", "optimizer", SGD(0.9)),
        ("optimizer: adamw", "optimizer.sgd.momentum=0.9", "optimizer", SGD(0.9)),
        ("optimizer: {sgd: {momentum: 0.5}}", "optimizer.sgd.nesterov=true", "optimizer", SGD(0.5, True)),
        ("optimizer: {adamw: {betas: [0, 0]}}", "optimizer.adamw.betas.1=0.5", "optimizer", AdamW((0, 0.5))),
        ("schedule: cosine", "schedule.exponential=0.1", "schedule", Exponential(0.1)),
        ("top_k: [1, 3]", "top_k.1=5", "top_k", (1, 5)),
        ("clip_norm: 1", "clip_norm=null", "clip_norm", None),
    ],
)
def test_train_keys(read, written, override, key, value):
    assert getattr(read(f"train: {{{written}}}", f"train.{override}").train, key) == value


def test_a_short_spelling_takes_more_keys(read):
    config = read("train: {init: m.bin}", "train.init.layers=1", "data.train.skip=2")
    assert (config.train.init.path.name, config.train.init.layers) == ("m.bin", 1)
    assert (config.data.train.file.name, config.data.train.skip) == ("rows.csv", 2)


def test_names_may_hold_dots_and_values_equals_signs(read):
    assert read("", "data.label_map.1.0=<=50K").data.label_map == {"1.0": "<=50K"}


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("train.epochs", "KEY=VALUE"),
        ("=5", "KEY=VALUE"),
        ("train.epochs=", "nothing"),
        ("data.valid=", "nothing"),
        ("train=", "nothing"),
        ("network.0.dense=", "nothing"),
        ("network.0.dense=null", "whole number"),
        ("train.epoch=5", "'epochs'"),
        ("epochs=5", "train.epochs"),
        ("train.epochs=many", "whole number"),
        ("train.epochs.first=1", "no key 'first'"),
        ("train.top_k=[1,", "not valid YAML"),
        ("train.patience=2", "data.valid"),
        ("train.optimizer.momentum=0.9", "unknown optimizer"),
        ("network.6.dense=3", "0 to 5"),
        ("network.-1.dense=3", "0 to 5"),
        ("network.2.dense=3", "is relu, not dense"),
        ("network.0.dense=0", "at least 1"),
        ("network.0.dense.bais=false", "'bias'"),
    ],
)
def test_a_fault_names_the_override(refusal, override, words):
    message = refusal(NETWORK, override)
    assert message.startswith(f"override {override!r}: ")
    assert words in message


def test_differences(read):
    changed = read(NETWORK, "train.epochs=5", "train.seed=0", "data.test=0.5")
    assert differences(read(NETWORK), changed) == {"train.epochs": (20, 5), "data.test": (None, 0.5)}
