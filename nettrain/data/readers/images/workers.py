"""Shares work on many files among the cores. Most of a small image's time is Python's, so it takes processes.

They are new interpreters. A fork would copy a GPU library that is starting in another thread, and
multiprocessing's other ways would run the user's own script again.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from nettrain.errors import NettrainError, RunError
from nettrain.machine import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

TRIAL_SECONDS = 0.1  # of work in this process, by which the rest is estimated
SECONDS_A_WORKER = 0.5  # Less would not repay its start.


def map_over_cores(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` must be picklable. Of several errors, that of the first item is raised."""
    done, started = list[Result](), time.perf_counter()
    while len(done) < len(items) and (not done or time.perf_counter() - started < TRIAL_SECONDS):
        done.append(work(items[len(done)]))
    rest = items[len(done) :]
    seconds = (time.perf_counter() - started) * len(rest) / max(len(done), 1)
    count = int(min(thread_count(), len(rest), seconds / SECONDS_A_WORKER)) if rest else 0
    if count < 2:
        return done + [work(name) for name in rest]
    parts = [rest[len(rest) * at // count : len(rest) * (at + 1) // count] for at in range(count)]
    with ThreadPoolExecutor(count) as threads:
        return done + [result for part in threads.map(partial(_in_worker, work), parts) for result in part]


def _in_worker(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    # With -P it finds the modules that this process does, and none that lie in the current folder.
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    ended = subprocess.run(command, input=pickle.dumps((work, items)), capture_output=True, env=environment)
    if ended.returncode:
        cause = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RunError(
            f"A process that reads images ended with status {ended.returncode}. {cause}\n"
            "Set OMP_NUM_THREADS=1 to read them in this one."
        )
    results: list[Result] | NettrainError = pickle.loads(ended.stdout)
    if isinstance(results, NettrainError):
        raise results
    return results


def serve() -> None:
    work, items = pickle.load(sys.stdin.buffer)
    try:
        results: Any = [work(name) for name in items]
    except NettrainError as error:
        results = error
    pickle.dump(results, sys.stdout.buffer)
