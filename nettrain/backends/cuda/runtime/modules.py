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

from nettrain.backends.cuda.card import Card
from nettrain.backends.cuda.runtime import nvrtc
from nettrain.backends.cuda.tasks import THREADS, Launch

Kernels = futures.Future[dict[str, Any]]  # by name
_started: dict[tuple[str, tuple[str, ...], int], Kernels] = {}


class Module:
    """Compiles in the background, since a run has several plans and NVRTC takes a second over each."""

    def __init__(self, source: str, exact: bool, card: Card) -> None:
        job = source, nvrtc.options_for(exact), runtime.getDevice()
        self.kernels = _started[job] = _started.get(job) or _compilers().submit(_compiled, *job)
        self.card = card

    def launch_of(self, name: str, blocks: int, shared_bytes: int, as_cluster: bool = False) -> Launch:
        return _Launch(self, name, blocks, shared_bytes, as_cluster)


def check(status: Any) -> None:
    """Of a call that went to the driver itself."""
    if status != driver.CUresult.CUDA_SUCCESS:
        raise cupy.cuda.driver.CUDADriverError(int(status))


def finish_compiling() -> None:
    futures.wait(_started.values())


@functools.cache
def _compilers() -> futures.ThreadPoolExecutor:
    return futures.ThreadPoolExecutor(4)


def _compiled(source: str, options: tuple[str, ...], device: int) -> dict[str, Any]:
    runtime.setDevice(device)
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
        self._config.hStream = driver.CUstream(cupy.cuda.get_current_stream().ptr)
        check(*driver.cuLaunchKernelEx(self._config, self._function, places.ctypes.data, 0))

    @functools.cached_property
    def _function(self) -> Any:
        kernel = self.module.kernels.result()[self.name]
        kernel.max_dynamic_shared_size_bytes = max(self.shared_bytes, kernel.max_dynamic_shared_size_bytes)
        return kernel.kernel.ptr

    @functools.cached_property
    def _config(self) -> Any:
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
        config.attrs, config.numAttrs = [attribute], int(self.module.card.has_clusters)
        return config
