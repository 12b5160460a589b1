"""Turns kernels into the addresses of their code, building in the background what the cache lacks."""

import atexit
import ctypes
import os
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, wait
from functools import cache, cached_property
from importlib.resources import files

from nettrain.backends.compiled.calls import Generated, KernelCall
from nettrain.backends.compiled.libraries import BuildError, Libraries, compiler_command, digest, why_absent
from nettrain.backends.compiled.products import SCRATCH_NUMBERS

HEADERS = ("vectors.h", "functions.h", "loops.h")
WRITTEN = {  # The files of each library that is the same for every plan
    "runtime": ("threads.c", "tiles.h", "product.c", "rows.c"),
    "images": ("images.c",),
    "sequences": (
        "tiles.h",
        *(f"sequences/{name}" for name in ("packed.h", "scans.c", "attention.c", "spans.c", "ctc.c")),
        "sequences/one_step.c",
    ),
}
LOOPS_A_LIBRARY = 16  # Libraries are built side by side.
RUN = KernelCall("run", 0, [])  # which runs all other calls


def _pasted(names: Iterable[str]) -> str:
    return "".join(files(__package__).joinpath(f"kernels/{name}").read_text("utf-8") for name in names)


@cache
def _written(library: str) -> tuple[str, str]:
    """Returns the key and the source of a hand-written library."""
    source = f"#define SCRATCH_NUMBERS {SCRATCH_NUMBERS}\n{_pasted(WRITTEN[library])}"
    return f"{library}_{digest(source.encode())}", source


class Compiler:
    def __init__(self, command: tuple[str, ...]) -> None:
        self.name, self._libraries = command[0], Libraries(command, _pasted(HEADERS))
        self._cores = threading.Semaphore(min(os.cpu_count() or 1, 8))
        self._found: dict[str, ctypes.CDLL | Future[ctypes.CDLL]] = {}
        atexit.register(self._close, os.getpid())

    @cached_property
    def fault(self) -> str | None:
        """Why nothing can be compiled, if that is so. It tries the compiler, unless that once worked."""
        if absent := why_absent(self.name):
            return absent
        try:
            if not self._libraries.cached("trial"):
                self._libraries.build("#include <pthread.h>\n#include <stdatomic.h>\n", ["trial"])
        except BuildError as error:
            return str(error)
        return None

    def request(self, calls: Sequence[KernelCall]) -> None:
        """Returns at once."""
        for key, source in map(_written, dict.fromkeys(call.library for call in (RUN, *calls))):
            if not self._has(key):
                self._build({key: source})
        loops = dict.fromkeys(call.kernel for call in calls if isinstance(call.kernel, Generated))
        missing = [loop for loop in loops if not self._has(loop.name)]
        for first in range(0, len(missing), LOOPS_A_LIBRARY):
            self._build({loop.name: loop.source for loop in missing[first : first + LOOPS_A_LIBRARY]})

    def address(self, call: KernelCall) -> int:
        """Returns the address of a kernel that was requested.

        It waits for the build, and may raise BuildError.
        """
        name = call.kernel.name if isinstance(call.kernel, Generated) else call.kernel
        found = self._found[name if isinstance(call.kernel, Generated) else _written(call.library)[0]]
        library = found.result() if isinstance(found, Future) else found
        return ctypes.cast(library[name], ctypes.c_void_p).value or 0

    def wait(self) -> None:
        wait([found for found in self._found.values() if isinstance(found, Future)])

    def _has(self, key: str) -> bool:
        if key not in self._found and (library := self._libraries.cached(key)):
            self._found[key] = library
        return key in self._found

    def _build(self, sources: dict[str, str]) -> None:
        built: Future[ctypes.CDLL] = Future()

        def build() -> None:
            try:
                with self._cores:
                    built.set_result(self._libraries.build("\n".join(sources.values()), list(sources)))
            except Exception as error:
                built.set_exception(error)

        # Python would wait for an executor's threads before it ends, and Ctrl-C with it.
        threading.Thread(target=build, daemon=True).start()
        self._found |= dict.fromkeys(sources, built)

    def _close(self, process: int) -> None:
        if process == os.getpid():  # A forked child has neither the compilers nor the threads.
            self._libraries.stop()
            self.wait()


_compiler_for = cache(Compiler)
os.register_at_fork(after_in_child=_compiler_for.cache_clear)  # A child lacks the threads that build.


def system_compiler() -> Compiler:
    """One for the process, so that no kernel is built or loaded twice."""
    return _compiler_for(compiler_command())
