"""`nettrain train` under mpiexec."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from nettrain.plan.operations import AllReduce
from tests.cases import CASES, backend_for
from tests.commands.running import metrics, refusal, score, tensors, train
from tests.parallel.launching import launched, on_ranks

FAULTY = Path(__file__).with_name("faulty.py")
# Four batches of 37 rows and one of 2. AdamW would blow up the rounding in a bias before the batch norm.
SETTINGS = ("train.batch_size=37", "network.0.dense.bias=false", "train.precision=float32")
TRAIN = ("train", "net.yaml", *SETTINGS)
ON_CPU = (*TRAIN, "--device", "cpu")


def assert_same_run(run, right):
    for (name, found), wanted in zip(tensors(run).items(), tensors(right).values(), strict=True):
        assert np.linalg.norm(found - wanted) < 1e-4 * np.linalg.norm(wanted), name
    for found, wanted in zip(metrics(run), metrics(right), strict=True):
        for split in ("train", "valid"):
            assert found[split] == wanted[split] | {"nll": pytest.approx(wanted[split]["nll"], rel=1e-4)}


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().rpartition(")")[2].split()[0] != "Z"


def test_ranks_make_one_run_and_speak_once(project, device):
    output, errors = on_ranks(2, "-m", "nettrain", *TRAIN, "--json", "--device", device)
    alone = train(*SETTINGS, "--device", device)
    assert json.loads(output)["test"]["mistakes"] == alone["test"]["mistakes"]
    assert os.listdir("runs") == ["net-1"]
    assert errors.count("Running on") == errors.count("among 2 ranks") == errors.count("epoch 4/4") == 1
    assert_same_run("runs/net-1", "run")


@pytest.mark.parametrize(("first", "then"), [(3, 2), (2, 1)])
def test_a_signal_to_one_rank_saves_a_run_that_other_ranks_resume(project, first, then):
    _, errors = on_ranks(first, FAULTY, 1, "SIGUSR1", *ON_CPU, "train.epochs=5", "--out", "part", status=143)
    assert errors.count("Stopped by") == 1 and len(metrics("part")) == 3
    on_ranks(then, "-m", "nettrain", *ON_CPU, "train.epochs=5", "--out", "part", "--resume")
    train(*SETTINGS, "train.epochs=5")
    assert_same_run("part", "run")


def test_a_stop_in_mid_epoch_keeps_every_ranks_scores(project):
    settings = (*SETTINGS, "train.batch_size=13")  # The sixth block is the second of an epoch's four.
    on_ranks(
        2, FAULTY, 0, "SIGINT", "train", "net.yaml", *settings, "--device", "cpu", "--out", "part", status=130
    )
    on_ranks(
        3, "-m", "nettrain", "train", "net.yaml", *settings, "--device", "cpu", "--out", "part", "--resume"
    )
    train(*settings)
    assert_same_run("part", "run")


def test_a_signal_to_the_launcher_saves_the_run(project):
    with launched(2, "-m", "nettrain", *ON_CPU, "train.epochs=100000", "--out", "run") as job:
        next(line for line in job.stderr if line.startswith("epoch"))
        job.send_signal(signal.SIGUSR1)
        _, errors = job.communicate(timeout=30)
    assert errors.count("Stopped by") == 1 and Path("run/weights.bin").exists()


@pytest.mark.parametrize(
    ("rank", "fault", "message"),
    [
        (1, "error", "Error: rank 1, on "),
        (0, "error", "Error: the GPU failed."),
        (1, "bug", "ZeroDivisionError"),
        (1, "SIGKILL", ""),
        (0, "SIGKILL", ""),
    ],
)
def test_a_fault_in_one_rank_ends_all_and_leaves_the_checkpoint(project, rank, fault, message):
    assert_fault_ends_all(rank, fault, message, "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize(("fault", "message"), [("error", "Error: rank 1, on "), ("SIGKILL", "")])
def test_a_fault_ends_all_nccl_ranks(project, fault, message):
    assert_fault_ends_all(1, fault, message, "cuda")


def assert_fault_ends_all(rank, fault, message, device):
    arguments = (*TRAIN, "train.checkpoint_every=0", "--device", device, "--out", "run")
    with launched(2, FAULTY, rank, fault, *arguments) as job:
        _, errors = job.communicate(timeout=120)
    deadline = Path("pid-0").stat().st_mtime + 30
    while any(is_running(int(path.read_text())) for path in Path().glob("pid-*")) and time.time() < deadline:
        time.sleep(0.05)
    assert time.time() < deadline and job.returncode != 0 and message in errors
    assert score("run")["rows"] == 61 and len(metrics()) == 2


def test_bad_input_and_divergence_are_reported_once(project):
    _, errors = on_ranks(3, "-m", "nettrain", *ON_CPU, "data.label=nothing", status=2)
    assert errors.count("Error: ") == 1 and "Abort" not in errors and not os.listdir("runs")
    _, errors = on_ranks(2, "-m", "nettrain", *ON_CPU, "train.learning_rate=1e38", status=1)
    assert errors.count("Error: Training diverged") == 1 and "Abort" not in errors


def test_ranks_with_different_commands_are_refused(project):
    code = "import os, nettrain.cli as c; c.main(['train', 'net.yaml', f'train.seed={os.getpid()}'])"
    assert "were given different commands" in on_ranks(2, "-c", code, status=2)[1]


def test_a_script_goes_on_in_rank_0_alone(project):
    code = "import nettrain\nfor _ in range(2): print(nettrain.train('net.yaml', device='cpu').path)"
    assert on_ranks(2, "-c", code)[0].split() == ["runs/net-1", "runs/net-2"]


@pytest.mark.parametrize("variable", ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_several_ranks_without_mpi4py_are_an_error(project, monkeypatch, variable):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "mpi4py" else find(name, *rest)
    )
    monkeypatch.setenv(variable, "4")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # The command would set it for the tests that follow.
    assert "4 ranks needs the mpi4py package" in refusal("train", "net.yaml")
    assert not Path("runs").exists()


def test_ranks_that_mpi_does_not_join_are_an_error(project):
    code = "import os, nettrain.cli as c; os.environ.update(PMI_SIZE='1'); import mpi4py.MPI;"
    code += "os.environ['OMPI_COMM_WORLD_SIZE'] = '4'; c.main(['train', 'net.yaml'])"
    assert "4 ranks were started, but MPI joins only 1" in on_ranks(1, "-c", code, status=2)[1]


def test_ranks_take_one_thread_each_before_numpy_loads(project):
    code = """if True:
        import os, sys, nettrain.cli
        for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
            os.environ.pop(name, None)
        def spy(event, details):
            if event == "import" and details[0] == "numpy":
                os.write(1, os.environ.get("OPENBLAS_NUM_THREADS", "all").encode())
        sys.addaudithook(spy)
        nettrain.cli.main(["train", "absent.yaml"])"""
    assert on_ranks(2, "-c", code, status=2)[0] == "11"


def test_one_process_pays_nothing(project, monkeypatch):
    code = (
        "import sys, nettrain; nettrain.train('net.yaml', device='cpu'); assert 'mpi4py' not in sys.modules"
    )
    # A Slurm job's script has SLURM_NTASKS, though only srun starts so many.
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"SLURM_NTASKS": "4"})
    backend, plans = backend_for("cpu"), []
    compile = backend.compile
    monkeypatch.setattr(backend, "compile", lambda plan, tune=False: plans.append(plan) or compile(plan))
    CASES["batch norm"].trainer(backend)
    assert plans and not any(isinstance(op, AllReduce) for plan in plans for op in plan.operations())


def test_ranks_share_the_rows_on_disk(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project / "cache"))
    _, errors = on_ranks(2, "-m", "nettrain", *ON_CPU, "data.residency=disk", "--out", "disk")
    train(*SETTINGS)
    assert errors.count("train.csv to ") == 1
    assert_same_run("disk", "run")
