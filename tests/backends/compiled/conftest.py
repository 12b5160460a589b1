import pytest

from nettrain.backends.compiled import calls, images, products


@pytest.fixture(autouse=True)
def small_units(compiling, monkeypatch):
    """Cuts tiny tensors into many units, blocks and parts, as large ones would be."""
    monkeypatch.setattr(calls, "UNIT_NUMBERS", 16)
    monkeypatch.setattr(products, "THREAD_MULTIPLICATIONS", 16)
    monkeypatch.setattr(products, "FAR", 8)
    monkeypatch.setattr(images, "MANY_CHANNELS", 10)
    monkeypatch.setattr(products, "MOST_DEPTH", 12)
    monkeypatch.setattr(products, "PART_DEPTH", 32)
