"""Input that asks for too much is refused at once, in a process that is allowed little memory and time."""

import gzip
import os
import resource
import struct
from pathlib import Path

import pytest

from tests.commands.running import start

pytestmark = pytest.mark.usefixtures("project")
NESTED_ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 10)}]\n" for level in range(1, 12)
)
IDX = "data: {train: {inputs: images-idx3-ubyte, labels: labels-idx1-ubyte}}\nnetwork: [softmax]"
CASES = {
    "nested aliases": ({"net.yaml": NESTED_ALIASES}, [], ["100,000"]),
    "long config": ({"net.yaml": "# a comment\n" * 100_000}, [], ["1 MB"]),
    "many values": ({"net.yaml": f"data: [{'1, ' * 100_002}]"}, [], ["100,001", "100,000"]),
    "deep config": ({"net.yaml": "data: " + "[" * 5000 + "]" * 5000}, [], ["32"]),
    "wide layer": ({}, ["network.0.dense=1e12"], ["13,000,000,000,003 parameters", "GB is free"]),
    "layers over the cap": ({}, ["network=[dense: 20000, dense: 20000, softmax]"], ["1.07 GB is free"]),
    "many layers": ({}, ["network.2={repeat: {times: 1e9, layers: [relu]}}"], ["1,000,000,004", "10,000"]),
    "many listed layers": ({"net.yaml": f"network: [{'relu, ' * 10_001}]"}, [], ["10,001 layers", "10,000"]),
    "long formula": ({}, ["network.2={expr: x" + " + x" * 600 + "}"], ["2,401", "2,000"]),
    "IDX rows": (
        {
            "net.yaml": IDX,
            "images-idx3-ubyte": struct.pack(">4I", 0x803, 2**31, 28, 28) + bytes(784),
            "labels-idx1-ubyte": struct.pack(">2I", 0x801, 2**31) + bytes(1),
        },
        [],
        ["2,147,483,648"],
    ),
    "many columns": ({"train.csv": "1," * 10_000_000 + "1\n"}, [], ["10,000,001", "10,000,000"]),
    "long line": (
        {"train.csv": gzip.compress(b"x,kind\n1,") + gzip.compress(b"x" * 1_000_000) * 2000},
        [],
        ["train.csv:2", "100,000,000"],
    ),
    "LIBSVM index": (
        {"net.yaml": "data: {train: a.libsvm}\nnetwork: [softmax]", "a.libsvm": f"0 1:1\n1 {2**31}:1\n"},
        [],
        ["2,147,483,648", "10,000,000"],
    ),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize("name", CASES)
def test_the_refusal_gives_the_figure_and_the_limit(name):
    files, overrides, expected = CASES[name]
    for path, content in files.items():
        Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    few_threads = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # Each reserves memory.
    process = start("train", "net.yaml", *overrides, "--out", "run", preexec_fn=cap, env=few_threads)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 2, errors
    assert all(text in errors for text in expected), errors
    assert "Traceback" not in errors and not Path("run").exists()
