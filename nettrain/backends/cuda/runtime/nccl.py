"""Sums over the ranks' GPUs. NCCL queues them on a stream like any kernel, so they are part of the graph."""

import functools
from collections.abc import Sequence
from typing import Any

import cupy

from nettrain.backends.cuda.layout import byte_count, numpy_type
from nettrain.backends.cuda.tasks import Launch
from nettrain.errors import RunError
from nettrain.plan.operations import AllReduce
from nettrain.ranks import Ranks

TYPES = {"bf16": "NCCL_BFLOAT16", "float32": "NCCL_FLOAT32"}


def _nccl() -> Any:
    from cupy.cuda import nccl

    if not nccl.available:
        package = f"nvidia-nccl-cu{cupy.cuda.runtime.runtimeGetVersion() // 1000}"
        raise RunError(
            f"training on several GPUs needs NCCL, which does not load. Run pip install {package}."
        )
    return nccl


@functools.cache
def _communicator(ranks: Ranks) -> Any:
    nccl = _nccl()
    name = ranks.broadcast(None if ranks.rank else nccl.get_unique_id())
    try:
        return nccl.NcclCommunicator(ranks.count, name, ranks.rank)
    except nccl.NcclError as error:
        raise RunError(
            f"NCCL cannot join the {ranks.count} ranks ({error}). Each needs a GPU of its own, and the "
            f"{ranks.local_count} on this machine see {cupy.cuda.runtime.getDeviceCount()}.\n"
            "Start one rank for each GPU, or set NCCL_DEBUG=WARN for NCCL's own account."
        ) from error


def launch_of(operation: AllReduce) -> Launch:
    nccl, communicator, source = _nccl(), _communicator(operation.ranks), operation.source
    count, kind = byte_count(source) // numpy_type(source).itemsize, getattr(nccl, TYPES[source.dtype])

    def launch(addresses: Sequence[int]) -> None:
        communicator.allReduce(*addresses, count, kind, nccl.NCCL_SUM, cupy.cuda.get_current_stream().ptr)

    return launch
