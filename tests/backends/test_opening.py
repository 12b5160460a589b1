"""Which device and precision `open_backend` takes, and what it says, with the driver and libraries mocked."""

import contextlib
import logging
import os
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from nettrain import backends
from nettrain.backends import open_backend
from nettrain.backends.cuda import driver
from nettrain.errors import InputError, RunError
from nettrain.notes import logger

pytest.importorskip("ml_dtypes")


@pytest.fixture
def machine(monkeypatch, caplog):
    """Sets up a machine. By default it has one working GPU, and CuPy."""
    caplog.set_level(logging.INFO, logger.name)

    def set_up(library=True, status=0, version=13000, cupy=True, capability=(9, 0)):
        def answer(value):
            return lambda pointer: setattr(pointer._obj, "value", value) or 0

        calls = mock.Mock(cuInit=mock.Mock(return_value=status), cuDeviceGetCount=answer(1))
        calls.cuDriverGetVersion, calls.cuDeviceGet.return_value = answer(version), 0
        calls.cuDeviceGetName = lambda name, *_: setattr(name, "value", b"Card 1") or 0
        attributes = dict(zip((driver.MAJOR, driver.MINOR), capability, strict=True))
        calls.cuDeviceGetAttribute = lambda pointer, which, _: answer(attributes.get(which, 1))(pointer)
        monkeypatch.setattr(
            driver, "_driver", mock.Mock(side_effect=None if library else OSError, return_value=calls)
        )
        monkeypatch.setattr(backends, "find_spec", lambda name: mock.Mock() if cupy else None)
        gpu = SimpleNamespace(Gpu=mock.Mock(), Working=contextlib.nullcontext)
        monkeypatch.setitem(sys.modules, "nettrain.backends.cuda.runtime.gpu", gpu)
        monkeypatch.setitem(sys.modules, "nettrain.backends.cuda.runtime.cublas", mock.Mock())
        return calls

    return set_up


@pytest.mark.parametrize("precision", ["bf16", "tf32", "float32"])
@pytest.mark.parametrize("capability", [(8, 0), (12, 0)])
def test_cards_from_ampere_on_take_the_precision_asked_for(machine, caplog, precision, capability):
    machine(capability=capability)
    backend = open_backend("auto", precision)
    assert (backend.name, backend.precision) == ("cuda", precision)
    assert caplog.messages == [f"Running on the Card 1 in {precision}."]


@pytest.mark.parametrize("precision", ["bf16", "tf32", "float32"])
def test_older_cards_fall_back_to_float32_and_say_why(machine, caplog, precision):
    machine(capability=(7, 5))
    assert open_backend("cuda", precision).precision == "float32"
    why = "" if precision == "float32" else f", since cards older than Ampere have no {precision}"
    assert caplog.messages == [f"Running on the Card 1 in float32{why}."]


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"library": False}, "there is no NVIDIA GPU"),
        ({"status": driver.NO_DEVICE}, "there is no NVIDIA GPU"),
        ({"status": driver.STUB_LIBRARY}, "there is no NVIDIA GPU"),
        ({"cupy": False}, r"CuPy is not installed .*\[cuda13\]"),
        ({"cupy": False, "version": 12080}, r"CuPy is not installed .*\[cuda12\]"),
    ],
)
def test_without_a_usable_gpu_auto_takes_the_cpu_and_cuda_is_refused(machine, caplog, state, reason):
    machine(**state)
    with pytest.raises(InputError, match=reason) as refusal:
        open_backend("cuda", "bf16")
    backend = open_backend("auto", "bf16")
    assert (backend.name, backend.precision) == ("cpu", "float32")
    assert caplog.messages == [
        f"Running on the CPU in float32, since {str(refusal.value).partition(' but ')[2]}"
    ]


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_driver_that_fails_is_an_error_and_no_fallback(machine, caplog, device):
    machine(status=999)
    with pytest.raises(RunError, match=r"CUDA error 999.*--device cpu"):
        open_backend(device, "bf16")
    assert not caplog.messages


def test_libraries_that_do_not_load_are_an_error_that_says_what_to_install(machine, monkeypatch):
    machine()
    monkeypatch.setitem(sys.modules, "nettrain.backends.cuda.runtime.cublas", None)
    with pytest.raises(RunError, match=r"libraries do not load.*\[cuda13\].*--device cpu"):
        open_backend("auto", "bf16").free_memory()


@pytest.mark.parametrize("cupy", [True, False])
def test_the_card_is_started_early_only_where_it_will_be_used(machine, cupy):
    calls = machine(cupy=cupy)
    open_backend("auto", "bf16", card=3).sibling("bf16")
    assert calls.cuDevicePrimaryCtxRetain.called == cupy
    assert {call.args[1] for call in calls.cuDeviceGet.call_args_list} <= {0}  # It is the only card.


def test_the_cpu_can_be_had_whatever_the_driver_does(machine, caplog):
    calls = machine(status=999)
    assert open_backend("cpu", "bf16").name == "cpu" and not calls.cuInit.called
    assert caplog.messages == ["Running on the CPU in float32."]


@pytest.mark.parametrize(("networks", "own", "expected"), [(8, None, None), (9, None, "32"), (9, "4", "4")])
def test_more_queues_are_asked_for_only_where_they_are_needed(networks, own, expected):
    name = "CUDA_DEVICE_MAX_CONNECTIONS"
    with mock.patch.dict(os.environ, {name: own} if own else {}, clear=True):
        driver.allow_queues(networks)
        assert os.environ.get(name) == expected
