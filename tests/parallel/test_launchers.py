"""Launchers that leave a process alone, though its environment speaks of several."""

import os
import shutil
import subprocess
import sys

import pytest

from nettrain import ranks
from tests.commands.running import nettrain, refusal
from tests.parallel.launching import ENVIRONMENT, ROOT

SHELL = {"SLURM_STEP_NUM_TASKS": "4", "PMI_SIZE": "4", "SLURM_PTY_PORT": "40000", "SLURM_TASK_PID": "1"}
COUNT = f'"{sys.executable}" -c "from nettrain.ranks import launched; print(str(launched()).ljust(2))"'


@pytest.fixture(autouse=True)
def unexplained():
    ranks.explain_training_alone.cache_clear()


def typed_in_sruns_shell(line):
    """What it prints, in a shell with a terminal of its own."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | ENVIRONMENT | SHELL | {"PYTHONPATH": str(ROOT), "PATH": path}
    log_in = (
        "import os, sys; out = os.dup(1); os.login_tty(0); os.dup2(out, 1); os.execvp('sh', sys.argv[1:])"
    )
    ours, theirs = os.openpty()
    with open(ours), open(theirs) as terminal:
        command = [sys.executable, "-c", log_in, "sh", "-c", line]
        return subprocess.check_output(
            command, stdin=terminal, env=environment, text=True, timeout=60
        ).split()


@pytest.mark.parametrize(
    ("line", "count"),
    [
        (COUNT, "1"),
        (f"setsid --wait {COUNT}", "4"),  # as a further srun starts its tasks
        (f"export SLURM_TASK_PID=$$; exec {COUNT}", "4"),  # srun --pty nettrain
        (f"OMPI_COMM_WORLD_SIZE=2 {COUNT}", "2"),
    ],
    ids=["typed", "launched", "the task itself", "Open MPI"],
)
@pytest.mark.skipif(not shutil.which("setsid"), reason="needs setsid")
def test_only_what_is_typed_in_sruns_shell_is_alone(line, count):
    assert typed_in_sruns_shell(line) == [count]


@pytest.mark.skipif(not shutil.which("mpiexec", path=os.path.dirname(sys.executable)), reason="needs MPICH")
def test_mpiexec_starts_ranks_from_sruns_shell():
    assert typed_in_sruns_shell(f"mpiexec -n 2 {COUNT}") == ["2", "2"]


def test_sruns_shell_trains_with_a_note(project, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    monkeypatch.setattr(ranks, "_typed_in_sruns_shell", lambda: True)
    assert "in one process, though this shell is one of 4" in nettrain("train", "net.yaml").stderr


@pytest.mark.parametrize("command", ["train", "sweep"])
def test_a_refusal_says_how_to_go_on_alone(project, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    for name in ("PMI_SIZE", "SLURM_STEP_NUM_TASKS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.setenv(name, "4")
    assert refusal(command, "net.yaml", "train.seed=0").endswith("unset PMI_SIZE SLURM_STEP_NUM_TASKS\n")


@pytest.mark.parametrize("processes", [1, 4])
def test_torchrun_gets_a_warning(project, monkeypatch, processes):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("WORLD_SIZE", str(processes))
    assert ("mpiexec -n" in nettrain("train", "net.yaml", "train.epochs=1").stderr) == (processes > 1)
