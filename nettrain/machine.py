"""What this machine gives the process: its memory, and a folder for caches."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def cache_folder(kind: str) -> Path:
    """Where files of one kind are kept, which can all be made again. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "nettrain" / kind


def memory_limit() -> int:
    """The machine's, or what `ulimit`, a container or a cluster's scheduler allows if that is less."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    ulimits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([machine, *(limit for limit in ulimits if limit != resource.RLIM_INFINITY), *cgroup_limits()])


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Of the process's control group and of each one above it, in either version of cgroups."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents) if name else ():
                with suppress(OSError, ValueError):  # A group without a limit has no file, or says "max".
                    yield int((root / "sys/fs/cgroup" / controller / folder / str(name)).read_text())
