"""Turns kernels into the addresses of their code, building in the background what the cache lacks."""

import ctypes
import os
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, cached_property
from importlib.resources import files

from nettrain.backends.compiled.calls import Generated
from nettrain.backends.compiled.libraries import BuildError, Libraries, compiler_command, digest
from nettrain.backends.compiled.products import SCRATCH_NUMBERS

HEADERS = ("vectors.h", "functions.h", "loops.h")
RUNTIME = ("threads.c", "product.c", "rows.c", "images.c")  # the same for every plan
LOOPS_A_LIBRARY = 16  # Libraries are built side by side.


def _pasted(names: Iterable[str]) -> str:
    return "".join(files(__package__).joinpath("kernels", name).read_text("utf-8") for name in names)


class Compiler:
    def __init__(self, command: tuple[str, ...]) -> None:
        self._libraries = Libraries(command, _pasted(HEADERS))
        self._source = f"#define SCRATCH_NUMBERS {SCRATCH_NUMBERS}\n{_pasted(RUNTIME)}"
        self._runtime = f"runtime_{digest(self._source.encode())}"
        self._builders = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
        self._found: dict[str, ctypes.CDLL | Future[ctypes.CDLL]] = {}

    @cached_property
    def fault(self) -> str | None:
        """Why nothing can be compiled, if that is so. It tries the compiler, unless that once worked."""
        try:
            if not self._has(self._runtime) and not self._libraries.cached("trial"):
                self._libraries.build("#include <pthread.h>\n#include <stdatomic.h>\n", ["trial"])
        except BuildError as error:
            return str(error)
        return None

    def request(self, kernels: Iterable[str | Generated]) -> None:
        """Returns at once."""
        if not self._has(self._runtime):
            self._build({self._runtime: self._source})
        missing = [
            each
            for each in dict.fromkeys(kernels)
            if isinstance(each, Generated) and not self._has(each.name)
        ]
        for first in range(0, len(missing), LOOPS_A_LIBRARY):
            self._build({each.name: each.source for each in missing[first : first + LOOPS_A_LIBRARY]})

    def address(self, kernel: str | Generated) -> int:
        """Of a kernel that was requested. It waits for the build, and may raise BuildError."""
        key, name = (kernel.name, kernel.name) if isinstance(kernel, Generated) else (self._runtime, kernel)
        library = found.result() if isinstance(found := self._found[key], Future) else found
        return ctypes.cast(library[name], ctypes.c_void_p).value or 0

    def wait(self) -> None:
        wait([found for found in self._found.values() if isinstance(found, Future)])

    def _has(self, key: str) -> bool:
        if key not in self._found and (library := self._libraries.cached(key)):
            self._found[key] = library
        return key in self._found

    def _build(self, sources: dict[str, str]) -> None:
        built = self._builders.submit(self._libraries.build, "\n".join(sources.values()), list(sources))
        self._found |= dict.fromkeys(sources, built)


_compiler_for = cache(Compiler)
os.register_at_fork(after_in_child=_compiler_for.cache_clear)  # A child lacks the threads that build.


def system_compiler() -> Compiler:
    """One for the process, so that no kernel is built or loaded twice."""
    return _compiler_for(compiler_command())
