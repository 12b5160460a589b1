"""Loads NVIDIA's libraries, of which a machine often has several versions, and checks what it got."""

import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from nettrain.backends.cuda import packages
from nettrain.backends.cuda.card import Card
from nettrain.errors import RunError

Version = tuple[int, ...]

CUDA_12_FOLDERS = {"nvrtc": "cuda_nvrtc", "cublasLt": "cublas", "cudart": "cuda_runtime"}  # in nvidia/
# From the first release of each range to before the last, cuBLAS can give wrong results on compute capability
# 10.x and 11.x when another kernel runs beside a product, as ours do. It is NVIDIA's bug 5807900.
FAULTY_CUBLAS = (((12, 8), (12, 9, 2)), ((13, 0), (13, 1, 1)), ((13, 2), (13, 2, 2)))


class Library(NamedTuple):
    name: str
    version: Version
    path: str
    cuda: int  # that it was built for

    def __str__(self) -> str:
        return f"{self.name} {packages.dotted(self.version)} ({self.path})"


def nvrtc() -> Library:
    path, major, minor = _load("nvrtc"), ctypes.c_int(), ctypes.c_int()
    ctypes.CDLL(path).nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return Library("NVRTC", (major.value, minor.value), path, major.value)


def cublas() -> Library:
    version = _version(ctypes.CDLL(path := _load("cublasLt")).cublasLtGetVersion())
    return Library("cuBLASLt", version, path, version[0])


def cudnn() -> Library:
    """One on LD_LIBRARY_PATH comes first, since any other would take its parts from there."""
    folders = [*_library_path(), *(Path(folder, "nvidia/cudnn/lib") for folder in sys.path)]
    library = ctypes.CDLL(path := _first(folders, "libcudnn.so.9") or _load("cudnn"))
    return Library(
        "cuDNN", _version(library.cudnnGetVersion()), path, library.cudnnGetCudartVersion() // 1000
    )


def nccl() -> Library:
    path, version = _load("nccl"), ctypes.c_int()
    ctypes.CDLL(path).ncclGetVersion(ctypes.byref(version))
    return Library("NCCL", _version(version.value), path, 0)


def load_for(card: Card) -> None:
    """Loads the libraries that every training needs. It must come before CuPy or nvmath looks for them."""
    try:
        loaded = nvrtc(), cublas()
    except (ImportError, OSError, RuntimeError) as error:
        raise packages.in_need_of_mending(f"the GPU's libraries do not load ({error})") from error
    for library in loaded:
        _check(library, card)


def cudnn_front_end(card: Card) -> Any:
    try:
        _check(library := cudnn(), card)
        # Left alone, it would take any libcudnn.so on that path, even a cuDNN 8, and would miss the packages
        # of `pip install --user`. It looks for cudart by name alone, and takes CUDA 12's before 13's.
        os.environ.setdefault("CUDNN_FRONTEND_CUDART_LIB_NAME", _load("cudart"))
        with _first_on_library_path(Path(library.path).parent), _torch_hidden():
            import cudnn as front_end
    except (ImportError, OSError, RuntimeError) as error:
        fault = f"conv needs cuDNN and nvidia-cudnn-frontend on the GPU, and they do not load ({error})"
        raise packages.in_need_of_mending(fault) from error
    return front_end


def _check(library: Library, card: Card) -> None:
    capability = packages.dotted(card.capability)
    if not packages.suits(library.cuda, card):
        fault = f"is for CUDA {library.cuda}, which does not suit {packages.machine_of(card)}"
    elif library.name == "cuBLASLt" and card.capability[0] in (10, 11) and _is_faulty(library.version):
        fault = f"can give wrong results on compute capability {capability} (NVIDIA's bug 5807900)"
    else:
        return
    if library.name == "cuDNN" and (folder := Path(library.path).parent) in _library_path():
        raise RunError(f"{library} {fault}. Take {folder} off LD_LIBRARY_PATH, or pass --device cpu.")
    raise packages.in_need_of_mending(f"{library} {fault}")


def _is_faulty(cublas: Version) -> bool:
    return any(first <= cublas < mended for first, mended in FAULTY_CUBLAS)


@functools.cache
def _load(name: str) -> str:
    """Gives its path. CuPy and nvmath ask cuda-pathfinder, which takes a library that is loaded already, and
    otherwise CUDA 13's before 12's. So where CuPy is for 12, and PyTorch may have brought 13, we go first."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    if name in CUDA_12_FOLDERS and packages.cupy_cuda() == 12:
        file = f"lib{name}.so.12"
        wheels = [Path(folder, "nvidia", CUDA_12_FOLDERS[name], "lib") for folder in sys.path]
        with suppress(OSError):  # It may yet be in a conda environment, or under CUDA_HOME.
            ctypes.CDLL(_first(wheels, file) or file, os.RTLD_GLOBAL)
    return str(load_nvidia_dynamic_lib(name).abs_path)


def _first(folders: list[Path], file: str) -> str | None:
    return next((str(folder / file) for folder in folders if os.path.exists(folder / file)), None)


def _library_path() -> list[Path]:
    return [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if folder]


def _version(number: int) -> Version:
    return number // 10_000, number // 100 % 100, number % 100


@contextmanager
def _first_on_library_path(folder: Path) -> Iterator[None]:
    before = os.environ.get("LD_LIBRARY_PATH")
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [str(folder), before]))
    try:
        yield
    finally:
        if before is None:
            del os.environ["LD_LIBRARY_PATH"]
        else:
            os.environ["LD_LIBRARY_PATH"] = before


@contextmanager
def _torch_hidden() -> Iterator[None]:
    """cuDNN's front end would spend seconds on importing PyTorch, wherever that is installed."""
    hidden = "torch" not in sys.modules
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if hidden:
            del sys.modules["torch"]
