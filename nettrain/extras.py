"""Optional parts of nettrain, and how to install one that is missing."""

import importlib.util
import shlex
import sys

from nettrain.errors import InputError


def require(package: str, purpose: str) -> None:
    """Advises the package itself, since pip would look for `nettrain[extra]` on PyPI, where it is not."""
    if importlib.util.find_spec(package) is None:
        raise InputError(
            f"{purpose} needs the {package} package, which is not installed. Install it with:\n"
            f"    {shlex.quote(sys.executable)} -m pip install {package}"
        )
