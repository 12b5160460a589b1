"""Builds C into shared libraries with the system's compiler, and keeps them for later runs."""

import ctypes
import hashlib
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from nettrain.machine import cache_folder

# No fast-math, which would assume that there is no NaN.
FLAGS = ["-std=gnu11", "-O2", "-ffp-contract=fast", "-fno-math-errno", "-w", "-shared", "-fPIC", "-pipe"]
X86_FLAGS = ["-march=native", "-mprefer-vector-width=512"]
ARM_FLAGS = [
    "-fno-schedule-insns"
]  # GCC would move loads up until a tile's sums no longer fit the registers.
LONGEST_SECONDS = 300
MAC_STUBS = Path("/usr/bin")


class BuildError(Exception):
    """Compiled code could not be built. Its text can follow "since"."""


def compiler_command() -> tuple[str, ...]:
    """Returns the command in `CC`, or else the first of the usual compilers that is installed."""
    installed = (name for name in ("cc", "gcc", "clang") if not why_absent(name))
    try:
        return tuple(shlex.split(os.environ.get("CC", "")) or [next(installed, "cc")])
    except ValueError:  # an unclosed quote
        return (os.environ["CC"],)


def why_absent(compiler: str) -> str | None:
    """Says why a compiler cannot be run, if so.

    Without the developer tools, a Mac's /usr/bin/cc is a stub that opens a dialog when it is run.
    """
    if not (path := shutil.which(compiler)):
        return f"there is no C compiler called {compiler}"
    if sys.platform == "darwin" and Path(path).resolve().parent == MAC_STUBS and not _has_developer_tools():
        return "this Mac has no developer tools (to get its C compiler, run xcode-select --install)"
    return None


@cache
def _has_developer_tools() -> bool:
    """Asking for their folder opens no dialog. After an upgrade of macOS, the folder can be left empty."""
    with suppress(OSError):
        found = subprocess.run([MAC_STUBS / "xcode-select", "--print-path"], capture_output=True, text=True)
        return not found.returncode and Path(found.stdout.strip(), "usr/bin").is_dir()
    return False


def processor() -> str:
    """Differs between any two machines that might not run each other's code."""
    with suppress(OSError):
        facts = r"^(?:flags|features|model name|cpu part|isa)\s*:.*"
        if found := re.findall(facts, Path("/proc/cpuinfo").read_text(), re.IGNORECASE | re.MULTILINE):
            return "\n".join([platform.machine(), *platform.libc_ver(), *sorted(set(found))])
    return f"{platform.machine()} {platform.node()}"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _kill(compiler: "subprocess.Popen[bytes]") -> None:
    """Kills a compiler and the programs that it has started, unless it has ended."""
    if compiler.returncode is None:
        with suppress(OSError):
            os.killpg(compiler.pid, signal.SIGKILL)


class Libraries:
    """The cache holds libraries, named by the digests of their bytes, and for each key a file that names one.

    Whatever is missing, damaged or half-written there is built again, so processes need no lock.
    """

    def __init__(self, command: Sequence[str], headers: str) -> None:
        """Every source follows `headers`."""
        flags = [*FLAGS, *{"x86_64": X86_FLAGS, "aarch64": ARM_FLAGS}.get(platform.machine(), [])]
        self.name, self._headers = command[0], headers
        self._command = [*command, *flags]
        self._loaded: dict[str, ctypes.CDLL] = {}
        self._running: set[subprocess.Popen[bytes]] = set()
        self._stopped = False
        self._folder: Path | None = None
        with suppress(OSError, RuntimeError):  # The compiler, or the user's home, may not exist.
            status = os.stat(shutil.which(self.name) or "")
            facts = [self._command, status.st_size, status.st_mtime_ns, processor(), headers]
            self._folder = cache_folder("cpu") / digest(repr(facts).encode())

    def cached(self, key: str) -> ctypes.CDLL | None:
        with suppress(OSError, ValueError):
            return self._named((self._folder / key).read_text("ascii")) if self._folder else None
        return None

    def _named(self, name: str) -> ctypes.CDLL | None:
        if name not in self._loaded and self._is_kept(name):
            with suppress(OSError):
                self._loaded[name] = ctypes.CDLL(f"{self._folder}/{name}.so")
        return self._loaded.get(name)

    def _is_kept(self, name: str) -> bool:
        with suppress(OSError):
            return self._folder is not None and digest((self._folder / f"{name}.so").read_bytes()) == name
        return False

    def build(self, source: str, keys: Sequence[str]) -> ctypes.CDLL:
        """Each of the keys will find it in the cache, if that can be written."""
        try:
            with tempfile.TemporaryDirectory(prefix="nettrain-") as folder:
                path = Path(folder, "library.so")
                self._compile(self._headers + source, path)
                self._keep(library := path.read_bytes(), keys)
                # Either of the two folders may forbid running code.
                return self._named(digest(library)) or ctypes.CDLL(str(path))
        except (OSError, subprocess.TimeoutExpired) as error:
            raise BuildError(f"the C compiler {self.name} does not work ({error})") from error

    def stop(self) -> None:
        """Makes every build fail at once, now and later."""
        self._stopped = True
        for compiler in list(self._running):
            _kill(compiler)

    def _compile(self, source: str, out: Path) -> None:
        if absent := why_absent(self.name):
            raise BuildError(absent)
        with subprocess.Popen(
            [*self._command, "-x", "c", "-", "-o", out, "-pthread", "-lm"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"TMPDIR": str(out.parent)},  # One that is stopped leaves its files behind.
            start_new_session=True,  # Ctrl-C must not make it seem to have failed.
        ) as compiler:
            self._running.add(compiler)
            try:
                output = compiler.communicate(source.encode(), 0 if self._stopped else LONGEST_SECONDS)[0]
            finally:
                self._running.discard(compiler)
                _kill(compiler)
        if compiler.returncode:
            lines = output.decode(errors="replace").splitlines()
            said = next((f" ({line.strip()})" for line in lines if "error" in line), "")
            raise BuildError(f"the C compiler {self.name} does not work{said}")

    def _keep(self, library: bytes, keys: Sequence[str]) -> None:
        if self._folder:
            name = digest(library)
            with suppress(OSError):
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=self._folder) as partial:
                    # Over NFS, replacing a library would crash any other machine that has it loaded.
                    files = {} if self._is_kept(name) else {f"{name}.so": library}
                    for file, content in (files | dict.fromkeys(keys, name.encode())).items():
                        Path(partial, file).write_bytes(content)
                        Path(partial, file).replace(self._folder / file)
