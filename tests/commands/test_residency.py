"""`data.residency` through the command line."""

import json
import resource
import sys

import numpy as np
import pytest

from tests.commands.running import INDEX_LEARNER, REGRESSION, nettrain, outcome, score, start, train
from tests.commands.stopping import interrupt, short_blocks


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.parametrize("head", [(), REGRESSION, INDEX_LEARNER], ids=["softmax", "mse", "index"])
def test_where_rows_are_held_changes_no_bit(project, device, head):
    right = train(*head, "--device", device)
    for place in ("device", "host", "disk"):
        assert train(*head, f"data.residency={place}", "--device", device, out=place) == right | {
            "run": place
        }
        assert outcome(place) == outcome()
    assert score("disk", "--device", device) == right["test"]


def test_a_run_resumes_with_its_rows_elsewhere(project):
    interrupt(6, "data.residency=disk", out="moved")
    with short_blocks():
        resumed = nettrain("train", "net.yaml", "data.residency=host", "--out", "moved", "--resume")
    train()
    assert "data.residency was" in resumed.stderr and outcome("moved") == outcome()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts all allocations against ulimit -d")
def test_a_file_larger_than_the_memory_allowed_trains(project, monkeypatch):
    cap, rows = 300 << 20, 24_000
    labels = np.arange(rows) % 2
    inputs = np.lib.format.open_memmap("x.npy", "w+", np.float32, (rows, 4096))  # Most of it is a hole.
    inputs[:, 0] = labels
    np.save("y.npy", labels)
    config = {"data": {"train": {"inputs": "x.npy", "labels": "y.npy"}, "test": 0.05}, "network": ["softmax"]}
    (project / "big.yaml").write_text(json.dumps(config | {"train": {"epochs": 1, "learning_rate": 0.1}}))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    job = start(
        "train", "big.yaml", "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    )
    output, errors = job.communicate()
    assert inputs.nbytes > cap and "read from disk" in errors and job.returncode == 0, errors
    assert json.loads(output)["test"]["mistakes"] == {"1": 0}
