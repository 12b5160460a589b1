"""CUDA source compiled for the CPU with g++, against emulation.h."""

import ctypes
import fcntl
import functools
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

HEADER = Path(__file__).with_name("emulation.h")
COMMAND = ["g++", "-std=c++17", "-w", "-pipe", "-fPIC", "-fno-gnu-unique", "-fno-exceptions"]
# It reports each load and store, to emulation.cpp in place of the sanitizer's library.
WATCHED = [*COMMAND, "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"]


class Compiler:
    """Builds what all kernels share just once: the code that runs threads, and a precompiled header.

    The processes of one test run share a folder, so that none builds what another has.
    """

    def __init__(self):
        self._own = tempfile.TemporaryDirectory()
        self._folder = Path(os.environ.get("EMULATED_KERNELS", self._own.name))
        self._built("emulation.h.gch", [*WATCHED, "-xc++-header", HEADER])
        self._built(HEADER.name, ["sh", "-c", 'cp "$0" "$2"', HEADER])  # Some compilers refuse the other.
        self._threads = self._built("threads.so", [*COMMAND, "-O2", "-shared", HEADER.with_suffix(".cpp")])
        self.launch = ctypes.PyDLL(self._threads).launch  # PyDLL holds the GIL, so launches never overlap.
        self.launch.restype = ctypes.c_char_p

    def library(self, source):
        exports = [f"EXPORT({name})" for name in re.findall(r"__global__ .*?(kernel\d+)\(", source)]
        # The standard libraries are loaded already, and reading them again would be most of the linking.
        options = ["-shared", "-nostdlib", "-include", self._folder / HEADER.name]
        command = [*WATCHED, *options, "-xc++", "-", "-xnone", self._threads]
        name = f"{hashlib.sha256(source.encode()).hexdigest()}.so"
        return ctypes.CDLL(self._built(name, command, "\n".join([source, *exports])))

    def _built(self, name, command, source=""):
        path = self._folder / name
        with open(f"{path}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                subprocess.run([*command, "-o", path], input=source, text=True, check=True)
        return path


compiler = functools.cache(Compiler)


@functools.cache
def compiled(source):
    """Gives `launch_of`, as `Gpu.compile` does."""
    library = compiler().library(source)

    def launch_of(name, blocks, shared_bytes, as_cluster=False):
        declared = re.search(rf"__cluster_dims__\((\d+).* {name}\(", source)
        cluster = blocks if as_cluster else int(declared[1]) if declared else 1
        arguments = library[f"body_of_{name}"], blocks, shared_bytes, cluster

        def launch(addresses):
            if race := compiler().launch(*arguments, (ctypes.c_void_p * len(addresses))(*addresses)):
                raise AssertionError(f"A race in {name}: {race.decode()}.")

        return launch

    return launch_of
