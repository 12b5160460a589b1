import contextlib
import logging
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from nettrain.backends.cuda import driver, packages
from nettrain.backends.cuda.runtime import libraries
from nettrain.notes import logger


def answer(value):
    return lambda pointer: setattr(pointer._obj, "value", value) or 0


@pytest.fixture
def machine(monkeypatch, caplog):
    """Sets up a stand-in driver, and the packages around it. By default there is one GPU, and all works."""
    caplog.set_level(logging.INFO, logger.name)
    monkeypatch.delenv(driver.HOLD, raising=False)

    def set_up(library=True, status=0, version=13000, capability=(9, 0), others=(), absent=(), installed=()):
        cards = [capability, *others]
        calls = mock.Mock(cuInit=mock.Mock(return_value=status), cuDeviceGetCount=answer(len(cards)))
        calls.cuDriverGetVersion = answer(version)
        calls.cuDeviceGet.side_effect = lambda pointer, number: answer(number)(pointer)
        calls.cuDeviceGetName = lambda name, *_: setattr(name, "value", b"Card 1") or 0

        def attribute(pointer, which, device):
            major, minor = cards[device.value]
            values = {driver.MAJOR: major, driver.MINOR: minor, driver.SHARED_BYTES: 99 << 10}
            return answer(values.get(which, 40))(pointer)

        calls.cuDeviceGetAttribute = attribute
        loader = mock.Mock(side_effect=None if library else OSError, return_value=calls)
        monkeypatch.setattr(driver, "_driver", loader)
        monkeypatch.setattr(packages, "find_spec", lambda name: None if name in absent else mock.Mock())
        package = SimpleNamespace(version="1.2.3", locate_file=lambda _: "/site-packages")
        monkeypatch.setattr(
            packages, "installed", lambda names: {n: package for n in names if n in installed}
        )
        monkeypatch.setattr(libraries, "load_for", lambda card: None)
        gpu = SimpleNamespace(Gpu=mock.Mock(), Working=contextlib.nullcontext)
        monkeypatch.setitem(sys.modules, "nettrain.backends.cuda.runtime.gpu", gpu)
        monkeypatch.setitem(sys.modules, "nettrain.backends.cuda.runtime.cublas", mock.Mock())
        return calls

    return set_up
