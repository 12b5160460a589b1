"""The CUDA back end: a plan is fused (fusion), printed as kernels (codegen) and replayed on the card
(runtime). Only the modules that talk to the card import CuPy, so all else runs without one."""

from contextlib import suppress

from nettrain.backends.base import Backend
from nettrain.backends.cuda.driver import install_advice, starting
from nettrain.errors import RunError
from nettrain.notes import note
from nettrain.plan import Precision


def preload(card: int) -> None:
    """Only saves time: imports the libraries while the card starts. Without a driver it does nothing."""
    with suppress(OSError, ImportError), starting(card):
        from nettrain.backends.cuda.backend import CudaBackend  # noqa: F401
        from nettrain.backends.cuda.runtime.cublas import Cublas  # noqa: F401


def open_gpu(precision: Precision, card: int = 0) -> Backend:
    try:
        from nettrain.backends.cuda.backend import CudaBackend
        from nettrain.backends.cuda.runtime.cublas import Cublas
        from nettrain.backends.cuda.runtime.gpu import Gpu, reported
        from nettrain.backends.cuda.runtime.tuning import Tuning
    except ImportError as error:
        advice = f"To mend them, {install_advice()}. Or pass --device cpu."
        raise RunError(f"the GPU's libraries do not load ({error}). {advice}") from error
    with reported():
        gpu = Gpu(card)
        cublas = Cublas(gpu, Tuning())
    usable = gpu.card.usable(precision)
    reason = "" if usable == precision else f", since cards older than Ampere have no {precision}"
    note(f"Running on the {gpu.name} in {usable}{reason}.")
    return CudaBackend(gpu, cublas, usable)
