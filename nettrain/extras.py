"""What nettrain needs of the system and its optional parts, and how to get what is missing."""

import importlib.util
import shlex
import sys

from nettrain.errors import InputError


def require(package: str, purpose: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise InputError(
            f"{purpose} needs the {package} package, which is not installed. Install it with:\n"
            f"    {install_command(package)}"
        )


def install_command(package: str) -> str:
    """Names the package itself, since pip would look for `nettrain[extra]` on PyPI, where it is not."""
    return f"{shlex.quote(sys.executable)} -m pip install {package}"


def refuse_windows() -> None:
    """Must come before the imports of fcntl, resource and the signals that Windows lacks."""
    if sys.platform == "win32":
        raise InputError(
            "nettrain does not run on Windows itself. Use WSL, which can use an NVIDIA GPU too: "
            "run wsl --install, and install nettrain there."
        )
