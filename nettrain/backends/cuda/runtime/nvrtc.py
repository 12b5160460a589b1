"""NVRTC called directly, which needs no card and can compile for any."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cuda.bindings import nvrtc

from nettrain.backends.cuda.card import Card
from nettrain.errors import RunError
from nettrain.machine import cache_folder

OPTIONS = ("--std=c++17",)
QUICKER_OPTIONS = ("--prec-div=false", "--prec-sqrt=false")
ADDED_BY_CUPY = ("-ftz=true",)


class Compiled(NamedTuple):
    ptx: bytes
    log: str


def options_for(exact: bool) -> tuple[str, ...]:
    """Returns NVRTC's options.

    Without `exact`, quotients and square roots may be off in their last two bits, which bf16 and tf32 round
    away in any case.
    """
    return OPTIONS if exact else OPTIONS + QUICKER_OPTIONS


def compiled(source: str, architecture: str, options: Sequence[str]) -> Compiled:
    """Compiles CUDA source. For `compute_80` it stops at PTX. For `sm_80` it also assembles that."""
    flags = [flag.encode() for flag in (*options, *ADDED_BY_CUPY, f"-arch={architecture}")]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        nvrtc.nvrtcGetProgramLog(program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1]))
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise RunError(f"NVRTC cannot compile our kernels for {architecture}:\n{log.decode()}")
        nvrtc.nvrtcGetPTX(program, ptx := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
        return Compiled(bytes(ptx).rstrip(b"\0"), log.decode())
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def ptx_file(source: str, card: Card, options: Sequence[str]) -> Path:
    """Compiles to a PTX file in the cache, since CuPy compiles only for the card that it finds."""
    target = card.architecture.replace("sm", "compute")
    key = repr((source, target, options, nvrtc.nvrtcVersion()))
    path = cache_folder("ptx") / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.ptx"
    if not path.exists():
        ptx = compiled(source, target, options).ptx
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            partial.write(ptx)
        Path(partial.name).replace(path)
    return path
