"""Members hold, store and run the frozen weights that they have in common once."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from nettrain.network import inference_pass
from nettrain.plan import Plan, Tensor
from nettrain.tasks.models.opening import open_model
from tests.commands.running import nettrain, outcome, probabilities, score, tensors, train, write_table

pytestmark = pytest.mark.usefixtures("photos")

SEVERAL = {
    "one": (),
    "ensemble": ("train.ensemble=5",),
    "folds": ("train.folds=3",),
    "blend": ("train.folds=2", "train.blend={network.1.dropout: [0, 0.2]}"),
}
IMAGES = np.random.default_rng(0).integers(0, 256, (3, 20, 20, 3), np.uint8)


def stem():
    return load_file("tiny/model.safetensors")["conv1.weight"].transpose(2, 3, 1, 0)


def copies_in(path):
    """How often the file holds the first convolution's weights. ONNX has them as they were published."""
    contents = Path(path).read_bytes()
    return sum(contents.count(each.tobytes()) for each in (stem(), stem().transpose(3, 2, 0, 1)))


def multiplications(network):
    plan = Plan()
    outputs = inference_pass(network, plan, {"numbers": Tensor((1, 1200), life="feed")}).outputs()
    plan.assign(Tensor(outputs.shape, life="state"), outputs)
    return sum(operation.multiplications for operation in plan.operations())


@pytest.mark.parametrize("kind", SEVERAL)
def test_heads_on_a_frozen_network_store_and_run_it_once(kind):
    train(*SEVERAL[kind], "train.keep=best")
    nettrain("export", "run", "-o", "model.safetensors")
    for path in ("run/checkpoint.safetensors", "run/weights.bin", "model.safetensors"):
        assert copies_in(path) == 1, path
        np.testing.assert_array_equal(probabilities(path, IMAGES), probabilities("run", IMAGES))
    network = open_model(Path("run")).network
    assert multiplications(network) < 1.01 * multiplications(network.members[0])
    stems = [values for name, values in tensors().items() if name.endswith("0.1.weight")]
    assert len(stems) == len(network.members) and all(np.array_equal(each, stem()) for each in stems)


def test_the_manifest_says_what_is_shared():
    train("train.ensemble=2")
    nettrain("export", "run", "-o", "model.safetensors")
    manifest = json.loads(Path("run/weights.json").read_text())
    first, second = (each for each in manifest["tensors"] if each["name"].endswith(".0.1.weight"))
    assert manifest["format_version"] == 3
    assert first == second | {"name": "member0.0.1.weight"}
    np.testing.assert_array_equal(load_file("model.safetensors")[second["shared"]], stem())


def test_onnx_holds_it_once():
    runtime = pytest.importorskip("onnxruntime")
    train("train.ensemble=3")
    nettrain("export", "run", "-o", "model.onnx")
    assert copies_in("model.onnx") == 1
    session = runtime.InferenceSession("model.onnx")
    (found,) = session.run(None, {"numbers": np.float32(IMAGES.reshape(3, -1))})
    np.testing.assert_allclose(found, probabilities("run", IMAGES), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("kind", ["ensemble", "blend"])
def test_it_resumes_exactly_without_the_published_files(kind, device):
    keys = (*SEVERAL[kind][:1], "--device", device)
    train(*keys, out="whole")
    train(*keys, "train.epochs=1")
    Path("tiny/model.safetensors").unlink()
    train(*keys, "--resume")
    assert outcome() == outcome("whole")


@pytest.mark.parametrize("kind", ["ensemble", "folds"])
def test_the_other_commands_take_shared_weights(kind):
    described = json.loads(nettrain("describe", "net.yaml", *SEVERAL[kind], "--json").stdout)
    train(*SEVERAL[kind], "train.refit=true")
    assert Path("run/weights.bin").stat().st_size == 4 * described["parameters"]
    assert [copies_in(path) for path in Path("run").glob("*.safetensors")] == [1, 1]
    nettrain("embed", "run", "photos", "-o", "features.npy")
    first, *others = np.split(np.load("features.npy"), len(open_model(Path("run")).network.members), axis=1)
    assert first.any() and all(np.array_equal(each, first) for each in others)
    train(f"train.ensemble={1 + len(others)}", "data.valid=null", "train.init=run", out="again")
    assert copies_in("again/checkpoint.safetensors") == 1


def test_a_bare_file_may_hold_it_once_or_for_each_member():
    loss = train("train.ensemble=2")["valid"]["nll"]
    shutil.copy("run/weights.bin", "once.bin")
    Path("each.bin").write_bytes(b"".join(each.tobytes() for each in tensors().values()))
    assert (copies_in("once.bin"), copies_in("each.bin")) == (1, 2)
    for path in ("once.bin", "each.bin", "run/weights.bin"):
        found = score("net.yaml", "train.ensemble=2", "--weights", path)["nll"]
        assert found == pytest.approx(loss, rel=1e-3, abs=1e-6)
        train("train.ensemble=2", f"train.init={path}", "train.learning_rate=0", "--overwrite", out="again")
        assert Path("again/weights.bin").read_bytes() == Path("once.bin").read_bytes()
    unfrozen = score("net.yaml", "train.ensemble=2", "network.0.frozen=false", "--weights", "run/weights.bin")
    assert unfrozen["nll"] == pytest.approx(loss, rel=1e-3, abs=1e-6)


def test_members_that_learn_keep_weights_of_their_own_beside_those_that_share(monkeypatch):
    keys = ("train.folds=2", "train.blend={network.0.frozen: [true, 2, false]}", "train.epochs=1")
    keys += ("train.optimizer=sgd", "train.precision=float32")
    monkeypatch.setattr(
        "nettrain.engine.folds.selection.choose_blend", lambda *_: dict.fromkeys(range(3), 1 / 3)
    )
    said = nettrain("train", "net.yaml", *keys, "--out", "run").stderr
    assert said.count("computed once") == 2
    monkeypatch.setattr("nettrain.tasks.training.cached_features.memory_for_rows", lambda: 0)
    train(*keys, out="every step")
    found, right = tensors(), tensors("every step")
    assert [np.array_equal(found[f"member{at}.0.1.weight"], stem()) for at in range(6)] == [1, 1, 1, 1, 0, 0]
    assert copies_in("run/weights.bin") == 1
    for name in right:
        np.testing.assert_allclose(found[name], right[name], atol=1e-3, err_msg=name)


TWO_PHOTOS = """\
data:
  train: rows.csv
  valid: 0.25
  label: kind
  inputs: {front: {image: first}, back: {image: second, augment: {flip: true}}}
network:
  - {dense: 3, name: cells}
  - {pretrained: tiny, from: front, frozen: true, name: a}
  - {pretrained: tiny, from: back, frozen: true, name: b}
  - concat: [cells, a, b]
  - dropout: 0.2
  - softmax
train: {epochs: 2, batch_size: 6, optimizer: sgd, learning_rate: 0.001, precision: float32, keep: last}
"""


@pytest.mark.parametrize("kind", ["one", "folds"])
def test_two_photos_share_one_network_and_the_one_that_is_not_augmented_is_cached(kind, monkeypatch):
    paths = sorted(Path("photos").glob("*/*.png"))
    rows = [
        {"size": at % 5, "first": path, "second": paths[at - 3] if at % 7 else "", "kind": path.parent.name}
        for at, path in enumerate(paths)
    ]
    write_table("rows.csv", rows)
    Path("net.yaml").write_text(TWO_PHOTOS)
    said = nettrain("train", "net.yaml", *SEVERAL[kind], "--out", "run").stderr
    assert re.findall(r"entry (\d)\S+, so that part is computed once, for (\d+)", said) == [
        ("1", "16"),
        ("2", "4"),
    ]
    assert [copies_in(f"run/{name}") for name in ("checkpoint.safetensors", "weights.bin")] == [1, 1]
    np.testing.assert_array_equal(
        probabilities("run/weights.bin", "rows.csv"), probabilities("run", "rows.csv")
    )
    monkeypatch.setattr("nettrain.tasks.training.cached_features.memory_for_rows", lambda: 0)
    train(*SEVERAL[kind], out="every step")
    found = tensors()
    for name, right in tensors("every step").items():
        np.testing.assert_allclose(found[name], right, atol=1e-5, err_msg=name)
