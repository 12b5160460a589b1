"""Asks the NVIDIA driver itself whether there is a GPU, which works with or without CuPy."""

import ctypes
import os
import sys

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


def install_advice() -> str:
    """Names the extra for the newest CUDA that the driver runs."""
    version = ctypes.c_int(0)
    _driver().cuDriverGetVersion(ctypes.byref(version))
    return f"run pip install '.[cuda{13 if version.value >= 13000 else 12}]' in nettrain's folder"
