"""What nettrain needs of the system and its optional parts, and how to get what is missing."""

import importlib.util
import shlex
import sys

from nettrain.errors import InputError

# The first major version that nettrain cannot use, as in pyproject.toml. tokenizers 1 has another interface.
TOO_NEW = {"tokenizers": 1}


def require(package: str, purpose: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise InputError(
            f"{purpose} needs the {package} package, which is not installed. Install it with:\n"
            f"    {install_command(package)}"
        )
    if package in TOO_NEW:
        version = importlib.import_module(package).__version__
        if int(version.partition(".")[0]) >= TOO_NEW[package]:
            raise InputError(
                f"{purpose} needs a version of {package} before {TOO_NEW[package]}, and {version} is "
                f"installed. Replace it with:\n    {install_command(package)}"
            )


def install_command(*packages: str) -> str:
    """Names the packages themselves, since pip would look for `nettrain[extra]` on PyPI, where it is not."""
    named = (f"'{each}<{TOO_NEW[each]}'" if each in TOO_NEW else each for each in packages)
    return f"{shlex.quote(sys.executable)} -m pip install {' '.join(named)}"


def refuse_windows() -> None:
    """Must come before the imports of fcntl, resource and the signals that Windows lacks."""
    if sys.platform == "win32":
        raise InputError(
            "nettrain does not run on Windows itself. Use WSL, which can use an NVIDIA GPU too: "
            "run wsl --install, and install nettrain there."
        )
