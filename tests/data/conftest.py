import itertools
import logging

import pytest


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "data-cache"))


@pytest.fixture
def file(tmp_path):
    """Writes text or bytes to a new file."""
    numbers = itertools.count(1)

    def write(content, name=None):
        path = tmp_path / (name or f"data{next(numbers)}.csv")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def said(caplog):
    """The notes and warnings so far, as one text."""
    logger = logging.getLogger("nettrain")
    caplog.set_level(logging.INFO, "nettrain")
    logger.addHandler(caplog.handler)  # The command line may have stopped them from reaching the root logger.
    yield lambda: "\n".join(dict.fromkeys(caplog.messages))
    logger.removeHandler(caplog.handler)
