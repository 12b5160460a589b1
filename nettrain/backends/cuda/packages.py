"""Which cards are supported, which CUDA suits a machine, and the command that installs it."""

import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from nettrain.backends.cuda import driver
from nettrain.backends.cuda.card import Card
from nettrain.errors import RunError

if TYPE_CHECKING:
    from importlib.metadata import Distribution

OLDEST_CARDS = {12: (6, 0), 13: (7, 5)}  # by CUDA. Before 6.0 there is no atomic addition of doubles.
MODULES = {
    "cupy": "CuPy",
    "nvmath": "nvmath-python",
    "cuda.bindings": "cuda-bindings",
    "cuda.pathfinder": "cuda-pathfinder",
    "ml_dtypes": "ml-dtypes",
}
# The packages of one family write the same files, and pip does not know it. Each is given with its CUDA.
CUDNNS = {"nvidia-cudnn-cu12": 12, "nvidia-cudnn-cu13": 13}
CUPYS = {"cupy-cuda11x": 11, "cupy-cuda12x": 12, "cupy-cuda13x": 13, "cupy": None}
FAMILIES = (CUDNNS, CUPYS)
CHECKOUT = Path(__file__).parents[3]  # unless nettrain was installed as a copy


def suits(cuda: int, card: Card) -> bool:
    """Whether that CUDA's libraries run on the card and its driver."""
    return 12 <= cuda <= card.cuda[0] and card.capability >= OLDEST_CARDS[min(cuda, 13)]


def why_unsupported(name: str, card: Card) -> str | None:
    if card.capability < OLDEST_CARDS[12]:
        found, needed = dotted(card.capability), dotted(OLDEST_CARDS[12])
        return f"the {name} is too old (its compute capability is {found}, and nettrain needs {needed})"
    if card.cuda < (12, 0):
        return f"the NVIDIA driver is too old (it runs CUDA {dotted(card.cuda)}; 12.0 came with driver 525)"
    return None


def machine_of(card: Card) -> str:
    return f"compute capability {dotted(card.capability)} with a driver for CUDA {dotted(card.cuda)}"


def dotted(version: Iterable[int]) -> str:
    return ".".join(map(str, version))


def missing() -> list[str]:
    return [package for module, package in MODULES.items() if not _importable(module)]


def installed(packages: Iterable[str]) -> dict[str, "Distribution"]:
    from importlib import metadata  # It is slow to import, and a run on the CPU has no use for it.

    found = {}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.distribution(package)
    return found


def cupy_cuda() -> int | None:
    """The CUDA that CuPy was built for. None if its package's name does not say, or if there are two."""
    cudas = [CUPYS[package] for package in installed(CUPYS)]
    return cudas[0] if len(cudas) == 1 else None


def best_cuda() -> int | None:
    """Chooses among the CUDAs that suit every supported card: the one that is here already, or else the
    newest.

    cuDNN's counts before CuPy's, since PyTorch needs the cuDNN that it brought.
    """
    cards = [card for _, card in map(driver.describe, range(driver.gpu_count())) if suits(12, card)]
    suitable = {cuda for cuda in OLDEST_CARDS if cards and all(suits(cuda, card) for card in cards)}
    for family in FAMILIES:
        if present := suitable.intersection(family[package] for package in installed(family)):
            return max(present)
    return max(suitable, default=None)


def install_command(cuda: int | None = None) -> str:
    """Returns the command that installs the GPU's packages.

    It first removes any family that has a package for another CUDA.
    """
    cuda, pip = cuda or best_cuda(), f"{shlex.quote(sys.executable)} -m pip"
    clashing = [
        package
        for family in FAMILIES
        if any(family[package] != cuda for package in installed(family))
        for package in installed(family)
    ]
    copy = None if (CHECKOUT / "pyproject.toml").exists() else installed(["nettrain"]).get("nettrain")
    if copy:  # pip finds this version installed, and only adds the extra.
        install = f"{pip} install 'nettrain[cuda{cuda}]=={copy.version}'"
    else:
        install = f"{pip} install -e {shlex.quote(f'{CHECKOUT}[cuda{cuda}]')}"
    return f"{pip} uninstall -y {' '.join(clashing)} && {install}" if clashing else install


def command_for_make(extra: str) -> str:
    """`extra` is auto, cuda12, cuda13 or empty. Where there is no GPU to use, training will say why."""
    with suppress(RunError):
        if cuda := best_cuda() if extra == "auto" else int(extra.removeprefix("cuda") or 0):
            return install_command(cuda)
    return ""


def in_need_of_mending(fault: str) -> RunError:
    return RunError(f"{fault}. Pass --device cpu, or mend it with:\n    {install_command()}")


def _importable(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # of the package that would hold it
        return False
