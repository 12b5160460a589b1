"""Asks the NVIDIA driver itself whether there is a GPU, which works with or without CuPy."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from nettrain.errors import RunError

NO_DEVICE, STUB_LIBRARY = 100, 34  # CUresult values that mean there is no GPU, not that one has failed


def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def allow_many_queues() -> None:
    """Streams share 8 hardware queues, and wait for each other there, unless told so before CUDA starts."""
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


def gpu_count() -> int:
    try:
        driver = _driver()
    except OSError:
        return 0
    count = ctypes.c_int(0)
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status not in (0, NO_DEVICE, STUB_LIBRARY):
        raise RunError(
            f"the NVIDIA driver is installed but does not start (CUDA error {status}). "
            "See what nvidia-smi says, or pass --device cpu."
        )
    return count.value


@contextmanager
def starting(card: int) -> Iterator[None]:
    """Starts the driver and the card's context while the block runs. Both are slow, but need no Python.

    Any fault is left for the next call of the driver to report.
    """
    driver, count, device, context = _driver(), ctypes.c_int(0), ctypes.c_int(0), ctypes.c_void_p()

    def start() -> None:
        if not driver.cuInit(0) and not driver.cuDeviceGetCount(ctypes.byref(count)) and count.value:
            driver.cuDeviceGet(ctypes.byref(device), card % count.value)
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)

    thread = threading.Thread(target=start)
    thread.start()
    try:
        yield
    finally:
        thread.join()


def install_advice() -> str:
    """Names the extra for the newest CUDA that the driver runs."""
    version = ctypes.c_int(0)
    _driver().cuDriverGetVersion(ctypes.byref(version))
    return f"run pip install '.[cuda{13 if version.value >= 13000 else 12}]' in nettrain's folder"
