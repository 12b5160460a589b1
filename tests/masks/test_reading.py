"""Masks as people save them."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageFilter

from nettrain.errors import DataError
from nettrain.examples import IGNORED_PIXEL
from tests.masks.scenes import loaded, picture, project, save, square, with_palette

SIZE = 48, 64
BLACK, WHITE, RED, GREEN = (0, 0, 0), (255, 255, 255), (128, 0, 0), (0, 128, 0)


def clear(mask, colour):
    return np.dstack([np.full((*SIZE, 3), colour, np.uint8), mask * 255])


def turned(mask):
    (tags := Image.Exif())[0x0112] = 6
    image = Image.fromarray(np.rot90(mask * 255))
    image.info["exif"] = tags.tobytes()
    return image


# Of a mask and its number: the file's name, its image, and the classes that it gives
FORMS = {
    "0 and 1": ("{}.png", lambda mask, n: mask, ("0", "1")),
    "0 and 255": ("{}.png", lambda mask, n: mask * 255, ("0", "255")),
    "one bit": ("{}.png", lambda mask, n: mask > 0, ("0", "255")),
    "16 bits": ("{}.TIF", lambda mask, n: mask.astype(np.uint16) * 1000, ("0", "1000")),
    "grey as colour": ("{}_mask.bmp", lambda mask, n: np.dstack([mask * 255] * 3), ("0", "255")),
    "colour": ("{}.png", lambda mask, n: np.uint8([BLACK, RED])[mask], ("0", "#800000")),
    "palette": ("{}.png", lambda mask, n: with_palette(mask * 2, [BLACK, GREEN, RED]), ("0", "2")),
    "palette of no colours": ("{}.png", lambda mask, n: with_palette(mask, [BLACK, BLACK]), ("0", "1")),
    "palettes in any order": (
        "{}.png",
        lambda mask, n: with_palette(mask ^ n % 2, [BLACK, RED][:: 1 - n % 2 * 2]),
        ("0", "#800000"),
    ),
    "gif": ("{}-gt.gif", lambda mask, n: mask * 255, ("0", "255")),
    "white on nothing": ("{}.png", lambda mask, n: clear(mask, 255), ("0", "255")),
    "black on nothing": ("{}.png", lambda mask, n: clear(mask, 0), ("0", "255")),
    "jpeg": ("{}.jpg", lambda mask, n: mask * 255, ("0", "255")),
    "turned by a tag": ("{}.png", lambda mask, n: turned(mask), ("0", "255")),
}


def pictures(count=3):
    for number in range(count):
        save(f"images/{number}.jpg", picture(number, SIZE))
    return np.stack([square(number, SIZE) for number in range(count)])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_masks(form):
    (name, make, classes), masks = FORMS[form], pictures()
    for number, mask in enumerate(masks):
        image = make(mask, number)
        save(f"masks/{name.format(number)}", image, **({"exif": image.info["exif"]} if "tag" in form else {}))
    dataset = loaded()
    assert dataset.encoding.classes == classes
    np.testing.assert_array_equal(dataset.train.examples["masks"], masks.reshape(3, -1))


def test_soft_edges_of_black_and_white_are_rounded_and_those_of_more_classes_refused():
    (mask,) = pictures(1)
    save("masks/0.png", Image.fromarray(mask * 255).filter(ImageFilter.GaussianBlur(0.8)))
    dataset = loaded()
    assert dataset.encoding.classes == ("0", "255")
    assert (dataset.train.examples["masks"] != mask.ravel()).sum() <= 4  # the corners
    mask[-16:] = 2
    three = np.uint8([0, 255, 128])[mask]
    save("masks/0.png", Image.fromarray(three).filter(ImageFilter.GaussianBlur(0.8)))
    with pytest.raises(DataError, match=r"0\.png has blended values"):
        loaded()
    Path("masks/0.png").unlink()
    save("masks/0.jpg", mask)
    with pytest.raises(DataError, match=r"0\.jpg has blended values"):
        loaded()


@pytest.mark.parametrize("shape", [[7, 9, 1], [100, 90, 1]])
def test_resizing_makes_no_value_between_two_classes(shape):
    for number, mask in enumerate(pictures()):
        save(f"masks/{number}.png", mask * 20)
    dataset = loaded(shape=shape, classes=21)
    assert set(np.unique(dataset.train.examples["masks"])) == {0, 20}


def test_the_padding_and_the_ignored_value_do_not_count():
    (mask,) = pictures(1)
    mask[:, :4] = 255
    save("masks/0.png", with_palette(mask, [BLACK, RED, *[GREEN] * 253, (224, 224, 192)]))
    dataset = loaded(shape=[64, 64, 1], resize="pad", mask_ignore=255)
    assert dataset.encoding.classes == ("0", "1")
    wanted = np.pad(mask, [(8, 8), (0, 0)], constant_values=IGNORED_PIXEL)
    np.testing.assert_array_equal(dataset.train.examples["masks"][0], wanted.ravel())


def test_other_masks_are_matched_to_a_palette_by_colour_or_by_number():
    masks = pictures()
    for number, mask in enumerate(masks):
        save(f"masks/{number}.png", with_palette(mask, [BLACK, RED]))
    for number, image in enumerate(
        [with_palette(1 - masks[0], [RED, BLACK]), masks[1], np.uint8([BLACK, RED])[masks[2]]]
    ):
        save(f"again/{number}.png", image)
    dataset = loaded(test={"file": "images", "masks": {"folder": "again"}})
    np.testing.assert_array_equal(dataset.test.examples["masks"], masks.reshape(3, -1))


def test_label_map_names_and_merges_values():
    (mask,) = pictures(1)
    save("masks/0.png", np.where(np.arange(64) < 32, mask, mask * 2).astype(np.uint8))
    dataset = loaded(label_map={"0": "ground", "1": "square", "2": "square"})
    assert (dataset.encoding.classes, dataset.encoding.target.values) == (("ground", "square"), ("0", "1"))
    np.testing.assert_array_equal(dataset.train.examples["masks"][0], mask.ravel())


@pytest.mark.parametrize("table", ["column", "folder", "bytes"])
def test_a_table_gives_them_too_and_a_row_may_lack_one(table):
    project(numbers=range(3))
    Path("masks/1.png").unlink()
    columns = {"image": [f"images/{n}.png" for n in range(3)], "mask": ["masks/0.png", None, "masks/2.png"]}
    if table == "bytes":
        columns = {
            name: [path and Path(path).read_bytes() for path in paths] for name, paths in columns.items()
        }
    pq.write_table(pa.table(columns), "t.parquet")
    dataset = loaded(
        train="t.parquet", files="image", masks={"folder": "masks"} if table == "folder" else "mask"
    )
    np.testing.assert_array_equal(dataset.train.examples["masks"], [square(0).ravel(), square(2).ravel()])


@pytest.mark.parametrize("layout", ["{split}/{kind}", "{kind}/{split}", "{split}_{kind}"])
def test_held_out_pictures_with_the_training_names_get_their_own_masks(layout):
    for split, number in {"train": 0, "test": 2}.items():
        save(f"{layout.format(split=split, kind='images')}/0.png", picture(number))
        save(f"{layout.format(split=split, kind='masks')}/0.png", square(number))
    keys = {split: layout.format(split=split, kind="images") for split in ("train", "test")}
    keys["masks"] = {"folder": layout.format(split="train", kind="masks")}
    assert (square(0) != square(2)).any()
    np.testing.assert_array_equal(loaded(**keys).test.examples["masks"][0], square(2).ravel())
    Path(layout.format(split="test", kind="masks")).rename("elsewhere")
    with pytest.raises(DataError, match="has the name of another picture"):
        loaded(**keys)


@pytest.mark.parametrize(
    ("spoil", "keys", "message"),
    [
        (lambda: save("masks/1.png", square(1, (16, 18))), {}, r"1\.png has 16 × 18 pixels, but its picture"),
        (lambda: save("masks/1.bmp", square(1)), {}, r"both 1\.bmp and 1\.png could be the mask"),
        (lambda: Path("masks/1.png").write_text("x"), {}, r"1\.png is not a whole image"),
        (
            lambda: save("other/a.png", square(1)),
            {"masks": {"folder": "other"}},
            "has no mask for any picture",
        ),
        (list, {"masks": {"folder": "absent"}}, "absent is not a folder"),
        (list, {"masks": {"folder": "images"}}, "both a mask and one of the pictures"),
        (list, {"masks": "mask"}, "its masks cannot be found"),
        (list, {"mask_ignore": 255}, r"1 value\(s\) besides `data.mask_ignore`"),
        (list, {"classes": 2}, r"0\.png has the value 255, which is not among the classes"),
        (list, {"classes": ["ground", "square"]}, "'ground' is no value of a mask"),
        (list, {"shape": [8, 8, 1], "resize": "crop"}, "without an answer"),
    ],
)
def test_faults_are_named(spoil, keys, message):
    project(numbers=range(2))
    spoil()
    with pytest.raises(DataError, match=message):
        loaded(**keys)
