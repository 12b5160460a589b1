import pytest

from tests.pretrained.conftest import backend  # noqa: F401


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
