"""The CUDA back end: a plan is fused (fusion), printed as kernels (codegen) and replayed on the card
(runtime). Only the modules that talk to the card import CuPy, so all else runs without one."""

from contextlib import suppress
from functools import partial
from threading import Thread, main_thread
from typing import TYPE_CHECKING

from nettrain.backends.base import Backend
from nettrain.backends.cuda import driver, packages
from nettrain.backends.cuda.runtime import libraries
from nettrain.backends.cuda.runtime.tuning import Tuning
from nettrain.errors import RunError
from nettrain.notes import note
from nettrain.plan import Precision

if TYPE_CHECKING:
    from nettrain.backends.cuda.runtime.cublas import Cublas


def open_gpu(precision: Precision, number: int = 0) -> Backend:
    """The card and its libraries take most of a second to start. They do so while the caller reads data."""
    name, card = driver.describe(number)
    if (cuda := packages.cupy_cuda()) and not packages.suits(cuda, card):
        raise packages.in_need_of_mending(
            f"CuPy is for CUDA {cuda}, which does not suit {packages.machine_of(card)}"
        )
    usable = card.usable(precision)
    reason = "" if usable == precision else f", since cards older than Ampere have no {precision}"
    note(f"Running on the {name} in {usable}{reason}.")
    try:
        from nettrain.backends.cuda.backend import CudaBackend
    except ImportError as error:
        raise _not_loading(error) from error
    starting = [
        Thread(target=driver.start_context, args=[number]),
        Thread(target=_warm_up, args=[number, usable]),
    ]
    for thread in starting:
        thread.start()
    return CudaBackend(partial(_connect, number, after=starting), usable)


def _connect(number: int, tuning: Tuning, after: list[Thread]) -> "Cublas":
    for thread in after:
        thread.join()
    libraries.load_for(driver.describe(number)[1])
    try:
        from nettrain.backends.cuda.runtime.cublas import Cublas
        from nettrain.backends.cuda.runtime.gpu import Gpu, Working
    except ImportError as error:
        raise _not_loading(error) from error
    with Working():
        return Cublas(Gpu(number), tuning)


def _warm_up(number: int, precision: Precision) -> None:
    with suppress(Exception):  # It only saves time. Its fault will come again where it can be reported.
        cublas = _connect(number, Tuning(), after=[])
        if not main_thread().is_alive():
            return  # The command has failed already, and is waiting to exit.
        cublas.gpu.warm_up()
        cublas.warm_up(precision)


def _not_loading(error: ImportError) -> RunError:
    return packages.in_need_of_mending(f"the GPU's libraries do not load ({error})")
