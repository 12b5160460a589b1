"""The one rule for which CUDA to install, as the messages and the Makefile use it."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nettrain.backends.cuda import packages

CHECKOUT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip"]
V100, T4, MAXWELL = (7, 0), (7, 5), (5, 2)
MACHINES = {
    "bare": ({}, 13, []),
    "old driver": ({"version": 12040}, 12, []),
    "V100": ({"capability": V100}, 12, []),
    "a V100 among others": ({"others": [V100]}, 12, []),
    "a card too old to matter": ({"others": [MAXWELL]}, 13, []),
    "Colab, or a driver upgraded": ({"capability": T4, "installed": ["cupy-cuda12x"]}, 12, []),
    "PyTorch for CUDA 12": ({"installed": ["nvidia-cudnn-cu12"]}, 12, []),
    "PyTorch for 13, CuPy for 12": (
        {"installed": ["nvidia-cudnn-cu13", "cupy-cuda12x"]},
        13,
        ["cupy-cuda12x"],
    ),
    "two CuPys": ({"installed": ["cupy-cuda12x", "cupy-cuda13x"]}, 13, ["cupy-cuda12x", "cupy-cuda13x"]),
    "CuPy from source": ({"installed": ["cupy"]}, 13, ["cupy"]),
    "V100 with all for 13": (
        {"capability": V100, "installed": ["nvidia-cudnn-cu13", "cupy-cuda13x"]},
        12,
        ["nvidia-cudnn-cu13", "cupy-cuda13x"],
    ),
}


@pytest.mark.parametrize("name", MACHINES)
def test_the_command_suits_the_card_and_never_leaves_two_cupys(machine, name):
    state, cuda, removed = MACHINES[name]
    machine(**state)
    removal = [*PIP, "uninstall", "-y", *removed, "&&"] if removed else []
    assert shlex.split(packages.install_command()) == [
        *removal,
        *PIP,
        "install",
        "-e",
        f"{CHECKOUT}[cuda{cuda}]",
    ]
    assert packages.command_for_make("auto") == packages.install_command()


def test_an_installed_copy_gets_just_the_extra(machine, monkeypatch, tmp_path):
    machine(installed=["nettrain"])
    monkeypatch.setattr(packages, "CHECKOUT", tmp_path)
    assert shlex.split(packages.install_command()) == [*PIP, "install", "nettrain[cuda13]==1.2.3"]


@pytest.mark.parametrize(
    "state", [{"library": False}, {"status": 999}, {"capability": MAXWELL}, {"version": 11080}]
)
def test_make_installs_nothing_that_cannot_be_used_unless_it_is_told_to(machine, state):
    machine(installed=["cupy-cuda13x"], **state)
    assert packages.command_for_make("auto") == packages.command_for_make("") == ""
    assert "uninstall -y cupy-cuda13x && " in packages.command_for_make("cuda12")


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_runs_each_new_command_once(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").write_text('#!/bin/sh\n[ "$1" != -c ] || cat "$(dirname "$0")/command"\n')
    (tmp_path / "bin/python").chmod(0o755)
    log = tmp_path / "log"
    for word in ("", "first", "first", "second"):
        (tmp_path / "bin/command").write_text(word and f"echo {word} >>{shlex.quote(str(log))}")
        subprocess.run(["make", "-C", CHECKOUT, "install", f"VENV={tmp_path}"], check=True)
    assert log.read_text().split() == ["first", "second"]
