"""A model of masks, through every command."""

import base64
import io
import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from nettrain import init, load
from nettrain.config import load_config
from nettrain.recipes import photos
from tests.commands.running import nettrain, outcome, parse_table, refusal, score, train
from tests.masks.scenes import picture, project, save, square, with_palette
from tests.pretrained import published
from tests.serving.clients import as_base64, serving


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("masks")):
        project()
        train()
    return folder


def overlap(path, mask):
    with Image.open(path) as image:
        assert image.size[::-1] == mask.shape
        return np.mean(np.asarray(image) == mask)


def test_it_learns_and_eval_gives_each_class_and_the_worst_rows(trained):
    found = score(trained / "run", "--confusion", "--worst", 1)
    assert found["iou"] > 0.9 > found["baseline"]["iou"] == 0.375
    assert np.mean(list(found["iou_by_class"].values())) == pytest.approx(found["iou"])
    assert np.sum(found["confusion"]["matrix"], axis=1).tolist() == [2 * 192, 2 * 64]
    assert found["worst"][0]["label"] == found["worst"][0]["path"]
    assert "IoU by class: '0'" in nettrain("eval", trained / "run").stdout


def test_masks_are_written_at_each_picture_s_own_size_and_over_no_other_file(trained):
    sizes = {"a.jpg": (40, 24), "a.bmp": (16, 16), "deep/b.png": (33, 64)}
    for name, size in sizes.items():
        save(f"new/{name}", picture(3, size))
    for _ in range(2):
        nettrain("predict", trained / "run", "new", "-o", "found")
    for name, size in zip(["a.jpg.png", "a.bmp.png", "deep/b.png"], sizes.values(), strict=True):
        assert overlap(f"found/{name}", square(3, size) * 255) > 0.93
    (mask,) = load(trained / "run", device="cpu").predict_masks("new/deep/b.png")
    assert overlap("found/deep/b.png", np.asarray(mask)) == 1
    rows = parse_table(nettrain("predict", trained / "run", "new").stdout)
    assert float(rows[0]["share_255"]) == pytest.approx(0.25, abs=0.04)
    assert "is no mask of nettrain's" in refusal(
        "predict", trained / "run", trained / "images", "-o", trained / "masks"
    )
    assert "lies among the pictures" in refusal("predict", trained / "run", "new", "-o", "new/found")


def test_exports_give_the_same_probabilities(trained):
    onnxruntime = pytest.importorskip("onnxruntime")
    for name in ("model.onnx", "model.bin"):
        nettrain("export", trained / "run", "-o", name)
    ours = load("model.bin", device="cpu").predict_array(trained / "images")
    session, pixels = onnxruntime.InferenceSession("model.onnx"), np.float32([picture(n) for n in range(8)])
    (theirs,) = session.run(None, {session.get_inputs()[0].name: pixels.reshape(8, -1)})
    assert ours.shape == (8, 16, 16, 2)
    np.testing.assert_allclose(theirs, ours, atol=1e-5)


def test_the_report_shows_picture_mask_and_prediction(trained):
    pytest.importorskip("matplotlib")
    nettrain("report", trained / "run", "-o", "page.html")
    page = Path("page.html").read_text()
    assert [
        page.count(f'alt="{each}"')
        for each in ("This row&#x27;s image", "This row&#x27;s mask", "The predicted mask")
    ] == [2] * 3


def test_serve_answers_with_a_png(trained):
    with serving(trained / "run") as client:
        (row,) = client.predict([{"path": as_base64(save("a.png", picture(3, (32, 48))))}])
    assert overlap(io.BytesIO(base64.b64decode(row["mask"])), square(3, (32, 48)) * 255) > 0.93


def test_the_other_commands_take_it(trained):
    assert "mask, 2 classes" in nettrain("describe", trained / "net.yaml").stdout
    nettrain("check", trained / "net.yaml")
    nettrain("embed", trained / "run", trained / "images", "-o", "features.npy")
    assert np.load("features.npy").shape == (8, 16 * 16 * 8)
    shutil.copytree(trained / "run", "copy")
    compared = json.loads(nettrain("compare", trained / "run", "copy", "--json").stdout)
    assert compared[0]["loss"] == pytest.approx(score("copy")["nll"], rel=1e-4)


def test_it_resumes_exactly_as_an_ensemble_that_is_refitted():
    project()
    project("more", range(8, 10))
    keys = "train.ensemble=2", "data.valid=more/images"
    train(*keys, "train.epochs=2", out="whole")
    train(*keys, "train.epochs=1")
    train(*keys, "train.epochs=2", "--resume")
    assert outcome() == outcome("whole")
    assert train(*keys, "train.epochs=1", "train.refit=true", out="refitted")["valid"]["rows"] == 2


def test_a_palette_and_padding_are_undone_in_the_prediction():
    project(size=(16, 32))
    colours = [(0, 0, 0), (9, 9, 200), (200, 0, 0)]
    for number in range(8):
        save(f"masks/{number}.png", with_palette(square(number, (16, 32)) * 2, colours))
    train("data.resize=pad", "data.shape=[32, 32, 1]")
    nettrain("predict", "run", "images/3.png", "-o", "found")
    assert overlap("found/3.png", square(3, (16, 32)) * 2) > 0.95
    with Image.open("found/3.png") as image:
        assert tuple(image.getpalette()[6:9]) == colours[2]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["train.folds=2"], "train.folds would keep every pixel's outputs"),
        (["train.views.flip=true"], "train.views moves the picture"),
        (["train.threshold=0.3"], "answers for each pixel"),
        (["network.4=mse"], "the head must be softmax"),
        (["network=[conv: 2, max_pool: 2, softmax]"], "features for each of the masks' 16 × 16 pixels"),
        (["data.label=kind"], "masks and label both"),
        (["data.masks=null", "data.mask_ignore=3"], "mask_ignore is a value of masks"),
    ],
)
def test_what_has_no_meaning_is_refused(keys, message):
    project()
    assert message in refusal("train", "net.yaml", *keys)


def test_the_shipped_denoiser_takes_out_much_of_the_noise():
    root = Path(__file__).parents[2]
    nettrain("train", root / "configs/digits-denoiser.yaml", "train.epochs=2", "--out", "run")
    digits = pd.read_csv(root / "data/digits/test.csv").drop(columns="label")
    noise = np.random.default_rng(0).normal(0, 3, digits.shape)
    cleaned = load("run", device="cpu").predict_array(digits + noise).reshape(digits.shape)
    assert np.std(cleaned - digits.to_numpy()) < 0.8 * noise.std()


def kinds(config):
    return [entry.layer.kind for entry in config.network]


def written(*arguments):
    nettrain("init", *arguments, "-o", "made.yaml")
    Path("made.yaml").replace("net.yaml")
    return load_config("net.yaml")


def test_init_finds_the_masks_of_each_split_and_writes_a_unet():
    project("set/train", size=(18, 23))
    project("set/val", range(8, 11))
    save("set/test/images/0.png", picture(0))
    config = written("set")
    assert (config.data.masks.folder, config.data.valid.masks.folder) == tuple(
        Path(f"set/{each}/masks").resolve() for each in ("train", "val")
    )
    assert (config.data.shape, config.data.test, kinds(config).count("upsample")) == ((16, 24, 1), None, 2)
    assert train("train.epochs=1")["valid"]["rows"] == 3


def test_init_takes_a_column_of_masks_and_keeps_a_patient_in_one_split():
    project(numbers=range(12))
    Path("t.csv").write_text(
        "scan,outline,patient\n" + "".join(f"images/{n}.png,masks/{n}.png,p{n // 2}\n" for n in range(12))
    )
    data = written("t.csv", "--label", "outline").data
    assert (data.files.column, data.masks.column, data.label, data.group) == (
        "scan",
        "outline",
        None,
        "patient",
    )
    train("train.epochs=1")
    Path("new.csv").write_text("scan\nimages/3.png\n")
    nettrain("predict", "run", "new.csv", "-o", "found")
    assert Path("found/images/3.png").is_file()
    assert "lacks the label column 'outline'" in refusal("eval", "run", "new.csv")


def test_init_takes_arrays_and_does_not_mirror_a_class_that_has_a_side():
    masks = np.zeros((8, 9, 7), np.int64)
    masks[..., :3] = 1
    np.save("x.npy", images := np.stack([picture(number, (9, 7)) for number in range(8)]))
    np.save("y.npy", masks)
    config = written("x.npy", "--labels", "y.npy")
    assert (config.data.masks, config.head.goal, config.data.augment.flip) == (True, "masks", False)
    assert init(images, labels=masks)["data"]["masks"] is True
    train("train.epochs=1")
    nettrain("predict", "run", "x.npy", "-o", "found")
    assert overlap("found/8.png", load("run", device="cpu").predict_array(images)[7].argmax(axis=2)) == 1
    assert load("run", device="cpu").evaluate(images, masks)["rows"] == 8


def test_class_folders_that_are_called_mask_are_no_masks():
    for name in ("mask", "no_mask"):
        for number in range(4):
            save(f"faces/{name}/{number}.png", picture(number))
    assert written("faces").head.goal == "classes"


def test_photos_go_down_through_a_resnet(monkeypatch, tmp_path):
    monkeypatch.setattr(photos, "QUICK", str(published.resnet(tmp_path / "tiny", layers=(2, 2, 2, 1))))
    monkeypatch.setattr(photos, "_has_hub", lambda: True)
    for number in range(3):
        save(f"images/{number}.jpg", np.dstack([picture(number, (100, 130))] * 3))
        save(f"masks/{number}.png", square(number, (100, 130)))
    config = written("images", "data.masks.folder=masks")
    assert (kinds(config)[0], config.data.shape, config.data.resize.fit) == (
        "pretrained",
        (96, 128, 3),
        "stretch",
    )
    assert train("train.epochs=1")["valid"]["rows"] == 1
