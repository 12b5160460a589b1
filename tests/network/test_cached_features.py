"""Which frozen layers can be cached, and that training on their features is training on the inputs."""

import numpy as np
import pytest

from nettrain.engine import Engine, Hyperparameters, Scorer, Trainer
from nettrain.engine.checking import random_weights
from nettrain.engine.inference.features import FeatureExtractor, frozen_parts, with_features
from nettrain.examples import Examples
from nettrain.layers.augment import Augment
from nettrain.network import Network
from nettrain.network.cached_features import cuts
from nettrain.optimizers import SGD
from nettrain.rows import RaggedRows
from nettrain.spec import INPUT, Embedding, InputSpec, Signature, TargetSpec
from tests.cases import Case, backend_for, entries_of


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("dense: 4, relu", []),
        ("{layer_norm: {}, frozen: true}, relu", []),
        ("{dense: 4, frozen: true}, relu, dense: 4", ["1", "0"]),
        ("{dense: 4, frozen: true}, dropout: 0.1, {dense: 4, frozen: true}", ["0"]),
        ("{dense: 4, frozen: true}, batch_norm", ["0"]),
        ("{dense: 4, frozen: true, name: a}, relu, dense: 4, expr: x + a", ["0 1", "0"]),
        ("{dense: 4, frozen: true, name: a}, concat: [a, input]", ["1", "0"]),
        ("{dense: 4, name: a}, {dense: 4, from: input, frozen: true, name: b}, concat: [a, b]", ["1"]),
    ],
)
def test_where_the_cached_part_can_end(entries, expected):
    assert [" ".join(cut) for cut in cuts(Case(f"{entries}, softmax").network(), INPUT)] == expected


ROWS = 21
SPECS = {
    INPUT: InputSpec((3,), (Embedding("town", 5, 2),)),
    "photo": InputSpec((6, 6, 2)),
    "plan": InputSpec((6, 6, 2)),
    "note": InputSpec((19, 1), ragged=True, tokens=7),
    "sound": InputSpec((19, 3), ragged=True),
}
END = "dropout: 0.3, dense: 4, dropout: 0.3, softmax"
PHOTO = "{conv: 3, from: photo, frozen: true}, {batch_norm: {}, frozen: true}, {global_pool: {}, name: a}"
SOUND = "{conv: {filters: 4, %s}, from: sound, frozen: true}"
# The inputs, the entries, the paths that are cached, and the fields that are then unread
BRANCHES = {
    "a photo beside a table": (
        [INPUT, "photo"],
        f"{{dense: 4, from: input}}, {{dropout: 0.3, name: b}}, {PHOTO}, concat: [a, b], {END}",
        ["4"],
        {"photo/numbers"},
    ),
    "a table and its embeddings": (
        [INPUT],
        f"{{dense: 4, frozen: true}}, {END}",
        ["0"],
        {"numbers", "codes"},
    ),
    "one of two images is augmented": (
        ["photo", "plan"],
        f"{PHOTO}, {{conv: 3, from: plan, frozen: true}}, {{flatten: {{}}, name: b}}, concat: [a, b], {END}",
        ["2"],
        {"photo/numbers"},
    ),
    "pooled tokens": (
        ["note"],
        f"{{embedding: 4, from: note, frozen: true}}, {{gru: 4, frozen: true}}, global_pool, {END}",
        ["2"],
        set(),
    ),
    "steps": (["sound"], f"{SOUND % 'stride: 1'}, dropout: 0.3, gru: 4, global_pool, {END}", ["0"], set()),
    "fewer steps": (
        ["sound"],
        f"{SOUND % 'stride: 3'}, dropout: 0.3, gru: 4, global_pool, {END}",
        ["0"],
        set(),
    ),
    "a window that loses steps": (
        ["sound"],
        f"{SOUND % 'padding: valid'}, dropout: 0.3, batch_norm, global_pool, {END}",
        ["0"],
        set(),
    ),
    "cached steps beside computed ones": (
        ["sound"],
        f"{{conv: {{filters: 2, stride: 2}}, from: sound, name: a}}, {SOUND % 'stride: 2'}, "
        f"{{tanh: {{}}, name: b}}, concat: [a, b], global_pool, {END}",
        ["2"],
        set(),
    ),
}


def examples_of(inputs):
    random = np.random.default_rng(0)
    lengths = np.append(random.integers(1, 19, ROWS - 1), 19)
    fields = {
        "numbers": random.standard_normal((ROWS, 3), np.float32),
        "codes": random.integers(0, 5, (ROWS, 1), np.int32),
        "photo/numbers": random.random((ROWS, 72), np.float32),
        "plan/numbers": random.random((ROWS, 72), np.float32),
        "note/tokens": RaggedRows.of(random.integers(0, 7, lengths.sum(), np.int32), lengths),
        "sound/numbers": RaggedRows.of(random.standard_normal((lengths.sum(), 3), np.float32), lengths),
    }
    own = {name: each for name, each in fields.items() if (name.rpartition("/")[0] or INPUT) in inputs}
    return Examples(
        {"labels": random.integers(0, 3, ROWS, np.int32), "numbers": fields["numbers"][:, :0], **own}
    )


def network_of(inputs, entries):
    specs = {INPUT: InputSpec((0,))} | {name: SPECS[name] for name in inputs}
    return Network(entries_of(entries), Signature(specs, TargetSpec(("a", "b", "c"), rows=ROWS)))


@pytest.mark.parametrize("name", BRANCHES)
def test_training_on_features_is_training_on_the_inputs(name, device):
    inputs, entries, paths, unread = BRANCHES[name]
    network, examples = network_of(inputs, entries), examples_of(inputs)
    augments = {"plan": Augment(flip=True)} if "plan" in inputs else {}
    hparams, start = Hyperparameters(SGD(), batch_size=8, augments=augments), random_weights(network, 0)
    parts = frozen_parts(network, {each: [examples] for each in inputs if each not in augments}, 1e9)
    features = {p.field: FeatureExtractor(p, start, backend_for(device)).features(examples) for p in parts}
    cached = with_features(network, examples, features)
    assert ([part.path for part in parts], cached.unread) == (paths, unread)

    def trained(examples, weights):
        engine = Engine(network, backend_for(device))
        engine.load(weights)
        trainer = Trainer(engine, examples, hparams)
        trainer.run(0, 0, [0.1] * trainer.steps_per_epoch)
        learnt = {p.name: engine.weights()[p.name] for p in network.parameters if not p.frozen}
        return learnt, Scorer(engine, examples, (1,)).score()["nll"]

    # With other weights in the cached layers, only a plan that reads the features can agree.
    spoilt = start | {p.name: start[p.name] * 2 for part in parts for p in part.parameters}
    (found, loss), (right, right_loss) = trained(cached, spoilt), trained(examples, start)
    assert loss == pytest.approx(right_loss, rel=1e-4)
    for each in right:
        np.testing.assert_allclose(found[each], right[each], atol=1e-5, err_msg=each)


def test_features_that_do_not_fit_give_way_to_those_of_an_earlier_layer():
    network = network_of([INPUT], "{dense: 2, frozen: true}, {dense: 50, frozen: true}, softmax")
    rows = {INPUT: [examples_of([INPUT])]}
    found = [[part.path for part in frozen_parts(network, rows, 4 * ROWS * room)] for room in (50, 49, 1)]
    assert found == [["1"], ["0"], []]
