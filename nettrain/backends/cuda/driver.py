"""Asks the NVIDIA driver itself whether there is a GPU, which works with or without CuPy."""

import ctypes
import os
import sys

from nettrain.backends.cuda.card import Card
from nettrain.errors import RunError

NO_DEVICE, STUB_LIBRARY = 100, 34  # CUresult values that mean there is no GPU, not that one has failed
MULTIPROCESSORS, MAJOR, MINOR, SHARED_BYTES = 16, 75, 76, 97  # CUdevice_attribute values
USUAL_QUEUES = 8


def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def allow_queues(networks: int) -> None:
    """For so many side by side. Streams wait for each other in the hardware's queues, and more of those must
    be asked for before CUDA starts. They add a second to its start and end."""
    if networks > USUAL_QUEUES:
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


def gpu_count() -> int:
    try:
        driver = _driver()
    except OSError:
        return 0
    count = ctypes.c_int(0)
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status not in (NO_DEVICE, STUB_LIBRARY):
        _check(status)
    return count.value


def describe(number: int) -> tuple[str, Card]:
    """The card's name, and what it can do."""
    driver, device, name = _driver(), _device(number), ctypes.create_string_buffer(256)
    _check(driver.cuDeviceGetName(name, len(name), device))

    def attribute(which: int) -> int:
        value = ctypes.c_int(0)
        _check(driver.cuDeviceGetAttribute(ctypes.byref(value), which, device))
        return value.value

    capability = attribute(MAJOR), attribute(MINOR)
    return name.value.decode(), Card(capability, attribute(MULTIPROCESSORS), attribute(SHARED_BYTES))


def start_context(number: int) -> None:
    """It is slow, but needs no Python. Any fault is left for CuPy to report."""
    _driver().cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), _device(number))


def _device(number: int) -> ctypes.c_int:
    device = ctypes.c_int(0)
    # A scheduler may show each rank just its own.
    _check(_driver().cuDeviceGet(ctypes.byref(device), number % gpu_count()))
    return device


def _check(status: int) -> None:
    if status:
        raise RunError(
            f"the NVIDIA driver is installed but does not start (CUDA error {status}). "
            "See what nvidia-smi says, or pass --device cpu."
        )


def install_advice() -> str:
    """Names the extra for the newest CUDA that the driver runs."""
    version = ctypes.c_int(0)
    _driver().cuDriverGetVersion(ctypes.byref(version))
    return f"run pip install '.[cuda{13 if version.value >= 13000 else 12}]' in nettrain's folder"
