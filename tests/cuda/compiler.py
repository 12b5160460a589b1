"""CUDA source compiled for the CPU with g++, against emulation.h."""

import ctypes
import functools
import itertools
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

HEADER = Path(__file__).with_name("emulation.h")
COMMAND = ["g++", "-std=c++17", "-w", "-pipe", "-fPIC", "-fno-gnu-unique", "-fno-exceptions"]
# It reports each load and store, to emulation.cpp in place of the sanitizer's library.
WATCHED = [*COMMAND, "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"]


class Compiler:
    """Builds what all kernels share just once: the code that runs threads, and a precompiled header."""

    def __init__(self):
        self._temporary, self._numbers = tempfile.TemporaryDirectory(), itertools.count()
        self._folder = Path(self._temporary.name)
        self._header, self._threads = shutil.copy(HEADER, self._folder), self._folder / "threads.so"
        subprocess.run([*WATCHED, "-xc++-header", self._header], check=True)
        source = HEADER.with_suffix(".cpp")
        subprocess.run([*COMMAND, "-O2", "-shared", "-o", self._threads, source], check=True)
        self.launch = ctypes.PyDLL(self._threads).launch  # PyDLL holds the GIL, so launches never overlap.
        self.launch.restype = ctypes.c_char_p

    def library(self, source):
        exports = [f"EXPORT({name})" for name in re.findall(r"__global__ .*?(kernel\d+)\(", source)]
        path = self._folder / f"{next(self._numbers)}.so"
        # The standard libraries are loaded already, and reading them again would be most of the linking.
        options = ["-shared", "-nostdlib", "-include", self._header, "-o", path]
        command = [*WATCHED, *options, "-xc++", "-", "-xnone", self._threads]
        subprocess.run(command, input="\n".join([source, *exports]), text=True, check=True)
        return ctypes.CDLL(path)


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
            race = compiler().launch(*arguments, (ctypes.c_void_p * len(addresses))(*addresses))
            assert not race, f"A race in {name}: {race.decode()}."

        return launch

    return launch_of
