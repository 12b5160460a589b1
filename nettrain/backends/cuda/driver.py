"""Asks the NVIDIA driver itself whether there is a GPU, which works with or without CuPy."""

import ctypes
import functools
import os
from contextlib import suppress
from dataclasses import replace
from threading import Thread

from nettrain.backends.cuda.card import CARDS, Card
from nettrain.errors import InputError, RunError

NO_DEVICE, STUB_LIBRARY = 100, 34  # CUresult values that mean there is no GPU, not that one has failed
MULTIPROCESSORS, MAJOR, MINOR, SHARED_BYTES = 16, 75, 76, 97  # CUdevice_attribute values
USUAL_QUEUES = 8
HOLD = "NETTRAIN_CARD"  # names one of CARDS, to whose limits the real card is then held


def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def allow_queues(networks: int) -> None:
    """Asks for hardware queues for so many networks side by side.

    Streams wait for each other in those, and more must be asked for before CUDA starts. They add a second to
    its start and end.
    """
    if networks > USUAL_QUEUES:
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


def start_early() -> None:
    """Starts the driver in a thread. That takes some tenths of a second, in which imports can go on."""

    def start() -> None:
        with suppress(RunError):  # It is raised again for whoever asks next.
            gpu_count()

    Thread(target=start).start()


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

    _check(driver.cuDriverGetVersion(ctypes.byref(version := ctypes.c_int(0))))
    capability, cuda = (
        (attribute(MAJOR), attribute(MINOR)),
        (version.value // 1000, version.value // 10 % 100),
    )
    card = Card(capability, attribute(MULTIPROCESSORS), attribute(SHARED_BYTES), cuda=cuda)
    if architecture := os.environ.get(HOLD):
        return f"{name.value.decode()} held to {architecture}", _held(card, architecture)
    return name.value.decode(), card


def memory(number: int) -> int:
    """All of the card's, in bytes."""
    size = ctypes.c_size_t(0)
    _check(_driver().cuDeviceTotalMem_v2(ctypes.byref(size), _device(number)))
    return size.value


def _held(card: Card, architecture: str) -> Card:
    within_reach = {
        name: other
        for name, other in CARDS.items()
        if other.capability <= card.capability and other.shared_bytes <= card.shared_bytes
    }
    if architecture not in within_reach:
        raise InputError(
            f"{HOLD} is {architecture!r}, but this card can be held to: {', '.join(within_reach)}."
        )
    return replace(within_reach[architecture], cuda=card.cuda, held=True)


def is_shared() -> bool:
    """Whether other processes compute on this thread's card. False where NVML cannot tell."""
    driver, device, address = _driver(), ctypes.c_int(0), ctypes.create_string_buffer(32)
    if driver.cuCtxGetDevice(ctypes.byref(device)) or driver.cuDeviceGetPCIBusId(address, 32, device):
        return False
    handle, processes = ctypes.c_void_p(), ctypes.c_uint(0)
    with suppress(OSError, AttributeError):
        nvml = _nvml()
        if not nvml.nvmlDeviceGetHandleByPciBusId_v2(address, ctypes.byref(handle)):
            # With no room for the list, it gives the length alone.
            nvml.nvmlDeviceGetComputeRunningProcesses_v3(handle, ctypes.byref(processes), None)
    return processes.value > 1


@functools.cache
def _nvml() -> ctypes.CDLL:
    nvml = ctypes.CDLL("libnvidia-ml.so.1")
    nvml.nvmlInit_v2()
    return nvml


def start_context(number: int) -> None:
    """Starts a card's context, which is slow but needs no Python. Any fault is left for CuPy to report."""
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
