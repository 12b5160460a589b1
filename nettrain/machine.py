"""What this machine gives the process: its memory, its cores, and a folder for caches."""

import math
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nettrain.ranks import launched

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def cache_folder(kind: str) -> Path:
    """Returns the folder for cached files of one kind, which can all be made again. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "nettrain" / kind


def memory_limit() -> int:
    """The machine's, or what `ulimit`, a container or a cluster's scheduler allows if that is less."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    ulimits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([machine, *(limit for limit in ulimits if limit != resource.RLIM_INFINITY), *cgroup_limits()])


def thread_count() -> int:
    """One for each core that the process may use, or fewer if the first of the usual variables says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min([cores, *cgroup_cores()])
    for name in THREAD_VARIABLES:
        asked = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP takes a count for each nesting.
        if asked.isdecimal() and int(asked):
            return min(int(asked), cores)
    return 1 if launched() > 1 else cores


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Bytes of memory."""
    for folder, version in _cgroups(root, "memory"):
        with suppress(OSError, ValueError):  # A group without a limit has no file, or says "max".
            yield int((folder / ("memory.max" if version == 2 else "memory.limit_in_bytes")).read_text())


def cgroup_cores(root: Path = Path("/")) -> Iterator[int]:
    """Quotas of CPU time, as cores. A container that has one still sees all of the machine's."""
    for folder, version in _cgroups(root, "cpu"):
        names = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):
            quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
            if quota > 0:
                yield math.ceil(quota / period)


def _cgroups(root: Path, controller: str) -> Iterator[tuple[Path, int]]:
    """The folders of the process's control group and of each one above it, with the version of cgroups."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                for folder in (group, *group.parents):
                    yield root / "sys/fs/cgroup" / controllers / folder, 1 if controllers else 2
