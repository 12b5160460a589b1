"""The processes that `mpiexec` or `srun` started together. One on its own never imports mpi4py."""

import atexit
import functools
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from nettrain.errors import InputError
from nettrain.extras import require
from nettrain.notes import note, warn

if TYPE_CHECKING:
    from numpy.typing import NDArray

T = TypeVar("T")

# Slurm's comes last, since mpiexec may use srun to start one helper on each machine.
COUNT_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
LONGEST_NAP = 0.02
SECONDS_TO_FORWARD = 0.5  # On an abort, the launcher drops whatever output it has not yet passed on.
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)  # that stop a run, whichever rank gets one


class Ranks:
    """Every rank must make the same calls in the same order."""

    def __init__(self) -> None:
        from mpi4py import MPI
        from mpi4py.util import pkl5

        self._all = pkl5.Intracomm(MPI.COMM_WORLD)  # It sends arrays without a copy, and past 2 GB.
        self.rank, self.count = self._all.rank, self._all.size
        neighbors = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_rank, self.local_count = neighbors.Get_rank(), neighbors.Get_size()  # on this machine
        self.failed = False

    def broadcast(self, value: Any = None) -> Any:
        """Rank 0's value."""
        received = self._all.bcast(value)
        return received if self.rank else value

    def exchange(self, value: T) -> list[T]:
        """Each rank's value."""
        return self._all.allgather(value)

    def gather(self, value: T) -> list[T]:
        """Each rank's value on rank 0, and nothing on the others."""
        return self._all.gather(value) or []

    def sum(self, values: "NDArray[Any]", out: "NDArray[Any]") -> None:
        self._all.Allreduce(values, out)

    def meet(self) -> None:
        """Waits for all. MPI's own waiting would spin, and take a core from a rank that still has work."""
        request, began = self._all.Ibarrier(), time.monotonic()
        while not request.Test():
            time.sleep(min((time.monotonic() - began) / 20, LONGEST_NAP))

    def start_sum(self, values: "NDArray[Any]", out: "NDArray[Any]") -> Callable[[], bool]:
        """Returns at once, with what says whether `out` has the sum yet."""
        return self._all.Iallreduce(values, out).Test

    @contextmanager
    def in_step(self) -> Iterator[None]:
        """A fault in here leaves the others waiting for ever, so all are ended once it has been reported."""
        try:
            yield
        except BaseException as error:
            self.failed = True
            atexit.register(self._abort, error)
            raise

    def _abort(self, error: BaseException) -> None:
        # Holding the error keeps its frames alive: freeing GPU resources could wait on a stuck reduction.
        sys.stderr.flush()
        time.sleep(SECONDS_TO_FORWARD)
        self._all.Abort(getattr(error, "exit_status", 1))


_world: Ranks | None = None


def launched() -> int:
    """How many ranks the launcher says there are."""
    variables = _count_variables()
    return int(os.environ[variables[0]]) if variables else 1


def _count_variables() -> list[str]:
    """A shell hands on what srun set for it, but Open MPI's variable is never srun's."""
    names = COUNT_VARIABLES[:1] if _typed_in_sruns_shell() else COUNT_VARIABLES
    return [name for name in names if os.environ.get(name, "").isdecimal()]


def _typed_in_sruns_shell() -> bool:
    """Tells whether this was typed in the shell of `srun --pty bash`.

    Ranks that are launched from it get its variables, but not its terminal.
    """
    if "SLURM_PTY_PORT" not in os.environ or os.environ.get("SLURM_TASK_PID") == str(os.getpid()):
        return False
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True


@functools.cache
def explain_training_alone() -> None:
    """Says once why there is a single process, to a user who may expect several ranks."""
    tasks, processes = (os.environ.get(name, "1") for name in ("SLURM_STEP_NUM_TASKS", "WORLD_SIZE"))
    if "TORCHELASTIC_RUN_ID" in os.environ and processes != "1":
        warn(
            f"Each of torchrun's {processes} processes trains a run of its own, and all take the first GPU. "
            f"To train one run together, start them with mpiexec -n {processes}."
        )
    elif tasks != "1":
        note(
            f"Training in one process, though this shell is one of {tasks} tasks. Ranks need srun or mpiexec."
        )


def _way_out() -> str:
    return f"If this is the only process, run: unset {' '.join(_count_variables())}"


def world() -> Ranks | None:
    """Returns the ranks, or None for a process that is on its own or has not met the others."""
    return _world


@contextmanager
def on_its_own() -> Iterator[None]:
    """Whatever trains in here does so on this rank alone."""
    global _world
    ranks, _world = _world, None
    try:
        yield
    finally:
        _world = ranks


def connect() -> Ranks:
    global _world
    count = launched()
    try:
        require("mpi4py", f"Training on {count} ranks")
        ranks = Ranks()
    except InputError as error:
        raise InputError(f"{error}\n{_way_out()}") from None
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"Training on {count} ranks needs an MPI library, and mpi4py finds none: {error}\n"
            f"Load your cluster's MPI module, or pip install mpich.\n{_way_out()}"
        ) from error
    if ranks.count != count:
        raise InputError(
            f"{count} ranks were started, but MPI joins only {ranks.count}, so each would train on its own.\n"
            "Use the mpiexec of the MPI library that mpi4py loads, or give srun its --mpi=pmix or --mpi=pmi2."
            f"\n{_way_out()}"
        )
    _world = ranks
    return ranks


def one_thread_a_rank() -> None:
    """Must come before NumPy is imported. Ranks that each take every core slow one another tenfold."""
    if launched() > 1 and "OMP_NUM_THREADS" not in os.environ:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def require_alone(what: str) -> None:
    if (count := launched()) > 1:
        raise InputError(
            f"{what} runs in one process, but {count} ranks were started. Start just one.\n{_way_out()}"
        )
