"""What this machine offers nettrain, what is wrong with it, and whether it trains."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from nettrain.backends import why_no_gpu
from nettrain.backends.compiled.compiler import system_compiler
from nettrain.backends.cuda import driver, packages
from nettrain.backends.cuda.runtime import libraries
from nettrain.errors import RunError
from nettrain.tasks.in_memory import with_data_saved
from nettrain.tasks.training.train import train

PACKAGES = ("nettrain", "numpy", "pyarrow", "pillow", "safetensors", "click", "pyyaml")
GPU_PACKAGES = (
    *packages.CUPYS,
    *packages.CUDNNS,
    *("cuda-bindings", "cuda-pathfinder", "nvmath-python", "nvidia-cudnn-frontend", "ml-dtypes", "mpi4py"),
)
LIBRARIES = {
    "NVRTC": libraries.nvrtc,
    "cuBLASLt": libraries.cublas,
    "cuDNN": libraries.cudnn,
    "NCCL": libraries.nccl,
}

Row = tuple[str, str, str]  # a name, its version, and its path or other details


def software() -> Iterator[Row]:
    yield "Python", packages.dotted(sys.version_info[:3]), sys.executable
    yield from _packages(PACKAGES)
    compiler = system_compiler()
    if compiler.fault:
        yield "C compiler", "absent", f"On the CPU, steps run in NumPy, since {compiler.fault}."
    else:
        yield "C compiler", compiler.name, shutil.which(compiler.name) or ""


def gpus() -> Iterator[Row]:
    """Nothing where there is none."""
    cards = [driver.describe(number) for number in range(driver.gpu_count())]
    if not cards:
        return
    yield "NVIDIA driver", f"CUDA {packages.dotted(cards[0][1].cuda)}", ""
    for number, (name, card) in enumerate(cards):
        size = f"{card.multiprocessors} multiprocessors, {card.shared_bytes >> 10} KB of shared memory"
        yield f"GPU {number}", card.architecture, f"{name}: {size}"
    yield from _packages(GPU_PACKAGES)
    for name, load in LIBRARIES.items():
        row = name, "absent", "Only several GPUs need it." if name == "NCCL" else ""
        with suppress(ImportError, OSError, RuntimeError):
            library = load()
            row = name, packages.dotted(library.version), library.path
        yield row


def check_gpu() -> None:
    """Raises where there is a GPU that would go unused, or packages that overwrite each other."""
    if not driver.gpu_count():
        return
    if unsupported := packages.why_unsupported(*driver.describe(0)):
        raise RunError(f"{unsupported}. Training will use the CPU.")
    if missing := packages.missing():
        raise packages.in_need_of_mending(f"the GPU needs {', '.join(missing)}")
    for family in packages.FAMILIES:
        if len(found := packages.installed(family)) > 1:
            raise packages.in_need_of_mending(f"{' and '.join(found)} overwrite each other's files")


def train_briefly() -> str:
    """Trains through each library that training uses, and says how it went.

    The images' class is plain to see.
    """
    labels = np.arange(256) % 2
    images = np.random.default_rng(0).normal(labels.reshape(-1, 1, 1, 1), 0.5, (256, 6, 6, 8))
    config = {
        "data": {"train": {"inputs": images, "labels": labels}, "test": 0.25},
        "network": [{"conv": 8}, "relu", {"dense": 16}, "relu", "softmax"],
        "train": {"epochs": 5, "batch_size": 32, "learning_rate": 0.01},
    }
    with tempfile.TemporaryDirectory() as folder:
        test = train(with_data_saved(config, Path(folder)), out=Path(folder, "run"))["test"]
    outcome = f"{test['mistakes']['1']} mistakes in {test['rows']} test rows"
    if test["mistakes"]["1"] > test["rows"] // 10:
        raise RunError(f"a network made {outcome}, and should make none. Report it, with the table above.")
    return f"Trained 30 steps on the {'CPU' if why_no_gpu() else 'GPU'}: {outcome}."


def _packages(names: tuple[str, ...]) -> Iterator[Row]:
    for name, found in packages.installed(names).items():
        yield name, found.version, str(found.locate_file(""))
