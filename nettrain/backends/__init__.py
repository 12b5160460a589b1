"""Back ends run plans. They know nothing of layers, and only `cuda` imports CuPy."""

from typing import Literal

from nettrain.backends.base import Backend, Program
from nettrain.backends.compiled import CompiledBackend
from nettrain.backends.cuda import open_gpu, packages
from nettrain.backends.cuda.driver import allow_queues, describe, gpu_count, start_early
from nettrain.errors import InputError
from nettrain.notes import note
from nettrain.plan import Precision

__all__ = ["Backend", "Device", "Program", "allow_queues", "open_backend", "start_early", "why_no_gpu"]

Device = Literal["auto", "cpu", "cuda"]


def why_no_gpu(card: int = 0) -> str | None:
    """Says why the GPU is not used, or returns None if it is. One that is there but fails raises RunError."""
    if not gpu_count():
        return "there is no NVIDIA GPU"
    if unsupported := packages.why_unsupported(*describe(card)):
        return unsupported
    if missing := packages.missing():
        return f"{missing[0]} is not installed (to use the GPU, run {packages.install_command()})"
    return None


def open_backend(device: Device, precision: Precision, card: int = 0, urgent: bool = False) -> Backend:
    """`urgent` is for predictions, of which a few must not wait for the CPU's compiler."""
    reason = None if device == "cpu" else why_no_gpu(card)
    if device == "cuda" and reason:
        raise InputError(f"--device cuda was asked for, but {reason}.")
    if device == "cpu" or reason:
        backend = CompiledBackend(urgent=urgent)
        note(f"Running on the CPU in float32{f', since {reason}' if reason else ''}. {backend.describe()}")
        return backend
    return open_gpu(precision, card)
