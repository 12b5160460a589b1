import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from tests.cases import backend_for
from tests.cuda.emulation import emulated_backend
from tests.pretrained import published

CONFIG = """\
data: {train: photos, valid: 0.25}
network:
  - {pretrained: tiny, frozen: true}
  - dropout: 0.1
  - softmax
train: {epochs: 3, batch_size: 5, learning_rate: 0.01, schedule: constant, keep: last}
"""


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """The working directory, with net.yaml, a tiny ResNet, and 16 images of several sizes, dark or light."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    generator = np.random.default_rng(0)
    for number in range(16):
        (folder := Path("photos", ("dark", "light")[number % 2])).mkdir(parents=True, exist_ok=True)
        pixels = generator.integers(0, 128, (96 + number, 110, 3), np.uint8) + 100 * (number % 2)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    published.resnet(Path("tiny"))
    Path("net.yaml").write_text(CONFIG)
    return tmp_path


@pytest.fixture
def hub(photos, monkeypatch):
    """Stands in for huggingface_hub, and has the folder `tiny` as someone/tiny."""

    def download(name, file):
        if name != "someone/tiny":
            raise ConnectionError("Name or service not known\nand more")
        return str(photos / "tiny" / file)

    module = SimpleNamespace(
        hf_hub_download=download,
        try_to_load_from_cache=lambda name, file: None,
        __spec__=ModuleSpec("huggingface_hub", None),
    )
    monkeypatch.setitem(sys.modules, "huggingface_hub", module)


@pytest.fixture(params=["numpy", "compiled", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    if request.param == "compiled":
        request.getfixturevalue("compiling")
    if request.param == "emulated":
        return emulated_backend()
    return backend_for("cuda" if request.param == "cuda" else "cpu")
