"""The `pretrained` entry through the command line. No test reaches the hub."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from nettrain.config import load_config
from nettrain.data.disk import cache
from nettrain.data.source import Resize
from nettrain.engine.inference.features import FeatureExtractor
from nettrain.tasks.models.pretrained import with_architectures
from tests.commands.running import nettrain, outcome, probabilities, refusal, score, tensors, train
from tests.pretrained import published


def stem():
    return load_file("tiny/model.safetensors")["conv1.weight"].transpose(2, 3, 1, 0)


def test_it_brings_its_images_and_describe_shows_its_layers(photos):
    layers = json.loads(nettrain("describe", "net.yaml", "--json").stdout)["layers"]
    assert [(each["entry"], each["kind"], each["shape"]) for each in layers[:2]] == [
        ("0.0", "expr", [20, 20, 3]),
        ("0.1", "conv", [10, 10, 64]),
    ]
    train("data.shape=[9, 12, 3]", "train.epochs=1")
    data = json.loads(Path("run/weights.json").read_text())["config"]["data"]
    assert (data["shape"], data["resize"]["fit"], data["scale"]) == ([9, 12, 3], "crop", "unit")


@pytest.mark.parametrize("frozen", [True, False])
def test_a_run_and_its_exports_need_the_hub_no_more(hub, frozen, device):
    keys = ("network.0.pretrained=someone/tiny", f"network.0.frozen={frozen}", "--device", device)
    train(*keys, out="whole")
    train(*keys, "train.epochs=1")
    start = stem()
    shutil.rmtree("tiny")
    logged = train(*keys, "--resume")["valid"]
    assert outcome() == outcome("whole")
    assert np.array_equal(tensors()["0.1.weight"], start) == frozen
    assert np.allclose(tensors()["0.1.weight"], start, atol=0.2)
    nettrain("export", "run", "-o", "model.safetensors")
    for model in (["model.safetensors"], ["net.yaml", *keys[:2], "--weights", "run/weights.bin"]):
        assert score(*model)["nll"] == pytest.approx(logged["nll"], rel=1e-3, abs=1e-6)
    train(*keys, "train.init={from: run, layers: 1}", "train.epochs=1", out="again")


@pytest.mark.parametrize("model", ["tiny", "transformer"])
def test_onnx_gives_the_same_probabilities(photos, model):
    runtime = pytest.importorskip("onnxruntime")
    published.dinov2(Path("transformer"))
    train(
        f"network.0.pretrained={model}", "data.shape=[20, 20, 3]", "train.epochs=1", "train.learning_rate=0"
    )
    nettrain("export", "run", "-o", "model.onnx")
    images = np.random.default_rng(0).integers(0, 256, (3, 20, 20, 3), np.uint8)
    (found,) = runtime.InferenceSession("model.onnx").run(
        None, {"numbers": np.float32(images.reshape(3, -1))}
    )
    np.testing.assert_allclose(found, probabilities("run", images), rtol=1e-3, atol=1e-6)


def test_a_later_run_finds_the_features_unless_the_images_or_the_weights_differ(photos, monkeypatch):
    computed, compute = [], FeatureExtractor.features
    monkeypatch.setattr(FeatureExtractor, "features", lambda *both: computed.append(1) or compute(*both))
    monkeypatch.setattr(cache, "SECONDS_WORTH_KEEPING", 0)

    def computes(*keys, out):
        computed.clear()
        train("train.epochs=1", *keys, out=out)
        return bool(computed)

    assert computes(out="first") and not computes(out="second")
    assert outcome("first") == outcome("second")
    assert computes("data.resize=pad", out="padded")
    path = "tiny/model.safetensors"
    save_file(load_file(path) | {"bn1.bias": np.zeros(64, "f4")}, path)
    assert computes(out="changed")


def test_every_member_of_a_blend_starts_from_it(photos):
    result = nettrain(
        "train", "net.yaml", "train.folds=2", "train.blend={network.1.dropout: [0, 0.2]}", "--out", "run"
    )
    assert "computed once" in result.stderr
    stems = [values for name, values in tensors().items() if name.endswith(".0.1.weight")]
    assert len(stems) >= 2 and all(np.array_equal(each, stem()) for each in stems)
    assert score("run")["rows"] == 4


def test_its_gradients_pass_the_check(photos, device):
    published.dinov2(Path("transformer"), blocks=1)
    nettrain(
        "check",
        "net.yaml",
        "network.0={pretrained: transformer}",
        "data.shape=[7, 14, 3]",
        "--device",
        device,
    )


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("network.0.pretrained=someone/else", ["not known and more\nCheck", "`pretrained: ./FOLDER`"]),
        ("network.0.pretrained=resnet18", ["resnet18 is not a folder", "timm/resnet18.a1_in1k"]),
        ("network.0.pretrained=photos", ["has no config.json"]),
        ("data.scale=standard", ["scales its pixels as it was trained to"]),
        ("data.shape=[8, 8, 1]", ["needs images of 3 channels, but is given 8 × 8 × 1"]),
        ("network.0={repeat: {times: 2, layers: [pretrained: tiny]}}", ["pretrained cannot be repeated"]),
        ("train.blend={network.0.pretrained: [a/b, c/d]}", ["train.blend cannot bring in a/b"]),
    ],
)
def test_a_config_that_cannot_work_is_refused(hub, override, words):
    message = refusal("describe", "net.yaml", override)
    assert all(each in message for each in words), message


def test_without_the_extra_a_folder_works_and_a_name_says_what_to_install(photos, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    nettrain("describe", "net.yaml")
    assert "pip install huggingface_hub" in refusal("describe", "net.yaml", "network.0.pretrained=some/one")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"architecture": "convnext_tiny"}, "nettrain lacks: convnext_tiny.\nThese are supported: timm's"),
        ({"architecture": "resnet18", "model_args": {"stem_type": "deep"}}, "model_args stem_type"),
        ({"architecture": "resnet18"}, "lacks the tensor layer2.1.conv1.weight"),
        ({"architecture": "resnet18", "model_args": {"layers": [1, 1, 1, 1]}}, "also has layer1.1"),
        ({"architecture": "resnet18", "model_args": {"layers": [2, 1, 1, 1]}}, "the shape (1, 1, 64, 8)"),
        ({"architecture": "resnet18", "model_args": {"layers": 3}}, "does not describe a network"),
        ({"model_type": "dinov2", "use_swiglu_ffn": True}, "lacks: dinov2 with use_swiglu_ffn True"),
        ([1], "does not describe a network"),
    ],
)
def test_another_architecture_is_refused(photos, config, words):
    Path("tiny/config.json").write_text(json.dumps(config))
    assert words in refusal("describe", "net.yaml")


def test_damaged_weights_are_refused(photos):
    path = Path("tiny/model.safetensors")
    save_file(load_file(path) | {"bn1.bias": np.full(64, np.nan, "f4")}, path)
    assert "0.2.shift a number that is not finite" in refusal("describe", "net.yaml")
    path.write_bytes(path.read_bytes()[:-9])
    assert "Download it again" in refusal("describe", "net.yaml")


def test_pixels_in_other_units_get_a_warning(photos):
    assert "takes pixels of 0 to 1" not in nettrain("describe", "net.yaml").stderr
    assert "takes pixels of 0 to 1" in nettrain("describe", "net.yaml", "data.scale=none").stderr


@pytest.mark.parametrize(
    ("head", "resize"), [("softmax", Resize("crop", "bicubic", 0.9)), ("mse", Resize("stretch", "bicubic"))]
)
def test_photos_are_resized_as_the_published_config_says(photos, head, resize):
    before = with_architectures(load_config("net.yaml"))
    published = json.loads(Path("tiny/config.json").read_text())
    published["pretrained_cfg"] |= {"interpolation": "bicubic", "crop_pct": 0.9}
    Path("tiny/config.json").write_text(json.dumps(published))
    config = load_config("net.yaml", [f"network=[pretrained: tiny, {head}]"])
    assert with_architectures(config).data.resize == resize
    assert with_architectures(config, before).data.resize == Resize("crop")
