import numpy as np
import pytest
from PIL import Image

from nettrain import data
from nettrain.errors import DataError
from nettrain.spec import INPUT
from tests.data.helpers import label_names, load


@pytest.fixture
def save(tmp_path):
    def write(name, mode="L", colour=0, size=(3, 2), **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new(mode, size, colour).save(tmp_path / name, **options)

    return write


def test_subfolders_are_the_classes_and_stray_files_are_passed_over(tmp_path, save, said):
    for shade, name in enumerate(["dog/b.PNG", "cat/more/a.png", "dog/a.png", "loose.png", ".cache/x.png"]):
        save(name, colour=shade * 50)
    for name in (".DS_Store", "dog/._a.png", "cat/notes.txt"):
        (tmp_path / name).write_text("x")
    (tmp_path / "dog" / "loop").symlink_to(tmp_path)
    dataset = load(tmp_path)
    assert (dataset.encoding.signature.inputs[INPUT].shape, label_names(dataset)) == (
        (2, 3, 1),
        ["cat", "dog", "dog"],
    )
    assert dataset.train.examples["numbers"][:, 0].tolist() == [50, 100, 0]
    assert "1 file(s) such as cat/notes.txt" in said()
    (chunk,) = data.stream(tmp_path, dataset.encoding)
    assert chunk.ids == {"path": ["cat/more/a.png", "dog/a.png", "dog/b.PNG", "loose.png"]}
    assert next(data.stream(tmp_path / "loose.png", dataset.encoding)).ids == {"path": ["loose.png"]}


def test_sizes_and_modes_are_brought_to_the_shape(tmp_path, save):
    save("1.png", "RGB", (10, 20, 30), (9, 4))
    save("2.png", "L", 128)
    save("3.png", "RGBA", (0, 0, 0, 0))
    save("4.png", "1", 1)
    save("5.jpg", "L", 64)
    with pytest.raises(DataError, match=r"1.png is 4 × 9 and 2.png is 2 × 3.*data.shape"):
        load(tmp_path, "optional")
    pixels = load(tmp_path, "optional", shape=(4, 4, 3)).train.examples["numbers"].reshape(5, 16, 3)
    assert (pixels == pixels[:, :1]).all()
    assert pixels[:, 0].tolist() == [[10, 20, 30], [128] * 3, [255] * 3, [255] * 3, [64] * 3]


def test_a_photo_is_turned_as_its_camera_recorded(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.array([[1, 2, 3], [4, 5, 6]], np.uint8)).save(tmp_path / "a.png", exif=exif)
    dataset = load(tmp_path, "optional")
    assert dataset.encoding.signature.inputs[INPUT].shape == (3, 2, 1)
    assert dataset.train.examples["numbers"].tolist() == [[4, 1, 5, 2, 6, 3]]


def test_faults_are_named(tmp_path, save):
    with pytest.raises(DataError, match="no images in it"):
        load(tmp_path)
    save("a.png")
    with pytest.raises(DataError, match="one subfolder for each class"):
        load(tmp_path)
    (tmp_path / "b.png").write_bytes((tmp_path / "a.png").read_bytes()[:45])
    with pytest.raises(DataError, match=r"b.png is not a whole image"):
        load(tmp_path, "optional")
