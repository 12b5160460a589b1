"""CUDA source compiled with NVRTC, and the launches of its kernels."""

import functools
import re
from collections.abc import Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver
from cupy.cuda import runtime

from nettrain.backends.cuda.card import PORTABLE_CLUSTER, Card
from nettrain.backends.cuda.runtime import nvrtc
from nettrain.backends.cuda.tasks import THREADS, Launch
from nettrain.errors import RunError
from nettrain.machine import thread_count

EMPTY_KERNEL = 'extern "C" __global__ void kernel0() {}'

Kernels = futures.Future[dict[str, Any]]  # by name
_started: dict[tuple[str, tuple[str, ...], int, Card], Kernels] = {}


class Module:
    """Compiles in the background, since a run has several plans and NVRTC takes a second over each."""

    def __init__(self, source: str, exact: bool, card: Card) -> None:
        job = source, nvrtc.options_for(exact), runtime.getDevice(), card
        self.kernels = _started[job] = _started.get(job) or _compilers().submit(_compiled, *job)
        self.card = card

    def launch_of(self, name: str, blocks: int, shared_bytes: int, as_cluster: bool = False) -> Launch:
        return _Launch(self, name, blocks, shared_bytes, as_cluster)


def check(status: Any) -> None:
    """Raises the error of a call that went to the driver itself, if it failed."""
    if status != driver.CUresult.CUDA_SUCCESS:
        raise cupy.cuda.driver.CUDADriverError(int(status))


def largest_cluster(card: Card) -> int | None:
    """Returns the most blocks in a cluster, if each needs a whole multiprocessor.

    It is None if the driver will not say.
    """
    kernel = Module(EMPTY_KERNEL, True, card)
    launch = _Launch(kernel, "kernel0", PORTABLE_CLUSTER, card.shared_bytes // 2 + 1, as_cluster=True)
    status, blocks = driver.cuOccupancyMaxPotentialClusterSize(launch.function, launch.config)
    return int(blocks) if status == driver.CUresult.CUDA_SUCCESS else None


def finish_compiling() -> None:
    futures.wait(_started.values())


@functools.cache
def _compilers() -> futures.ThreadPoolExecutor:
    return futures.ThreadPoolExecutor(min(max(thread_count(), 4), 16))


def _compiled(source: str, options: tuple[str, ...], device: int, card: Card) -> dict[str, Any]:
    runtime.setDevice(device)
    if card.held:  # The driver turns the older card's PTX into code for the real one.
        module = cupy.RawModule(path=str(nvrtc.ptx_file(source, card, options)))
    else:
        module = cupy.RawModule(code=source, options=options)
    return {name: module.get_function(name) for name in re.findall(r"\b(kernel\d+)\(", source)}


@dataclass
class _Launch:
    """Goes to the driver itself, since CuPy's launches take no attributes."""

    module: Module
    name: str
    blocks: int
    shared_bytes: int
    as_cluster: bool

    def __call__(self, addresses: Sequence[int]) -> None:
        values = np.array(addresses, np.uint64)
        places = values.ctypes.data + 8 * np.arange(len(values), dtype=np.uint64)
        self.config.hStream = driver.CUstream(cupy.cuda.get_current_stream().ptr)
        check(*driver.cuLaunchKernelEx(self.config, self.function, places.ctypes.data, 0))

    @functools.cached_property
    def function(self) -> Any:
        kernel = self.module.kernels.result()[self.name]
        needed, most = kernel.shared_size_bytes + self.shared_bytes, self.module.card.shared_bytes
        if needed > most:  # A card that is held to another's limits would not notice.
            raise RunError(
                f"a kernel needs {needed:,} bytes of shared memory, and the card allows {most:,}. "
                "The fault is nettrain's: report it with this config. train.precision=float32 needs less."
            )
        kernel.max_dynamic_shared_size_bytes = max(self.shared_bytes, kernel.max_dynamic_shared_size_bytes)
        return kernel.kernel.ptr

    @functools.cached_property
    def config(self) -> Any:
        config = driver.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = self.blocks, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = THREADS, 1, 1
        config.sharedMemBytes = self.shared_bytes
        attribute, kinds = driver.CUlaunchAttribute(), driver.CUlaunchAttributeID
        if self.as_cluster:
            attribute.id, size = kinds.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, attribute.value.clusterDim
            size.x, size.y, size.z = self.blocks, 1, 1
        else:  # See await_earlier_kernels in hardware.cuh.
            attribute.id = kinds.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            attribute.value.programmaticStreamSerializationAllowed = 1
        config.attrs, config.numAttrs = [attribute], int(self.as_cluster or self.module.card.launches_early)
        return config
