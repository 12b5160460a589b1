import pytest

from tests.commands.running import write_project


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working directory, holding net.yaml and its three small tables."""
    monkeypatch.chdir(tmp_path)
    write_project()
    return tmp_path
