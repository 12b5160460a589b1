"""Starting ranks with a real mpiexec. They talk through shared memory, and NCCL's over the loopback."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.commands.running import without_pandas

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",  # A rank that waits then leaves its core to the others.
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "16",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
}
# NCCL lets ranks share a GPU only if it takes them for different machines.
AS_OWN_MACHINE = ["sh", "-c", 'NCCL_HOSTID=rank$PMI_RANK$OMPI_COMM_WORLD_RANK exec "$@"', "sh"]


@contextmanager
def launched(count, *arguments):
    """Python with these arguments on so many ranks. None outlives the block."""
    pytest.importorskip("mpi4py")
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if mpiexec is None:
        pytest.skip("needs mpiexec")
    command = [mpiexec, "-n", str(count), *AS_OWN_MACHINE, sys.executable, *map(str, arguments)]
    path = os.pathsep.join([str(ROOT), without_pandas()])
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        command, env=os.environ | ENVIRONMENT | {"PYTHONPATH": path}, text=True, **pipes
    ) as job:
        try:
            yield job
        finally:
            job.kill()  # Ranks end when they lose their launcher.


def on_ranks(count, *arguments, status=0):
    """Standard output and standard error."""
    with launched(count, *arguments) as job:
        output, errors = job.communicate(timeout=240)
    assert job.returncode == status, errors
    return output, errors
