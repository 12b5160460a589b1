"""What all commands share: faults, signals, pipes and a quick start."""

import errno
import json
import os
import signal
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from nettrain.cli import main, schema
from nettrain.errors import DataError, RunError
from nettrain.notes import note, warn
from tests.commands.running import nettrain, refusal, start, train


@pytest.fixture
def run_as_command(monkeypatch):
    def run(function):
        monkeypatch.setattr(schema, "command", click.command()(function))
        return CliRunner().invoke(main, ["schema"], catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        (DataError("a.csv:3: bad."), 2, "Error: a.csv:3: bad.\n"),
        (RunError("Diverged."), 1, "Error: Diverged.\n"),
        (PermissionError(errno.EACCES, "Permission denied", "a"), 2, "Error: a: Permission denied.\n"),
        (OSError(errno.ENOSPC, "No space left on device"), 1, "Error: No space left on device.\n"),
        (
            MemoryError(),
            1,
            "Error: Out of memory. Free some, or try fewer rows, a smaller network or train.batch_size.\n",
        ),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_a_fault_becomes_a_message_and_a_status(run_as_command, fault, status, message):
    def fail():
        raise fault

    result = run_as_command(fail)
    assert (result.exit_code, result.stdout, result.stderr) == (status, "", message)


def test_sigterm_unwinds_the_stack(run_as_command):
    def stop():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            click.echo("cleaned up")

    result = run_as_command(stop)
    assert (result.exit_code, result.stdout) == (143, "cleaned up\n")


def test_notes_and_warnings_go_to_standard_error(run_as_command):
    result = run_as_command(lambda: (note("10% done"), warn("odd"), click.echo("result")))
    assert (result.stdout, result.stderr) == ("result\n", "Note: 10% done\nWarning: odd\n")


def test_a_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        result = subprocess.run(
            [sys.executable, "-m", "nettrain", "schema"], stdout=pipe, stderr=subprocess.PIPE
        )
    assert (result.returncode, result.stderr) == (141, b"")


def test_a_terminal_that_lacks_a_letter(project):
    process = start(
        "describe", "net.yaml", "data.label_map={ant: 蟻}", env=os.environ | {"PYTHONIOENCODING": "latin-1"}
    )
    output, errors = process.communicate()
    assert (process.returncode, "\\u87fb" in output) == (0, True), errors


def test_a_misspelt_command():
    assert "Did you mean 'train'?" in refusal("trian")


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "nettrain", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "describe" in result.stdout and "click" in imported
    assert not imported & {"numpy", "pyarrow", "yaml", "cupy", "tqdm"}


def test_shell_completion():
    typed = {"_NETTRAIN_COMPLETE": "bash_complete", "COMP_WORDS": "nettrain desc", "COMP_CWORD": "1"}
    assert CliRunner().invoke(main, env=typed).stdout == "plain,describe\n"


def test_schema():
    epochs = json.loads(nettrain("schema").stdout)["properties"]["train"]["allOf"][0]["anyOf"][0][
        "properties"
    ]["epochs"]
    assert (epochs["default"], epochs["allOf"][0]["minimum"]) == (20, 0)


@pytest.mark.parametrize(
    ("package", "arguments"),
    [
        ("onnx", ["export", "run", "-o", "m.onnx"]),
        ("matplotlib", ["report", "run"]),
        ("tensorboard", ["train", "net.yaml", "train.tensorboard=true", "--out", "second"]),
    ],
)
def test_a_missing_extra_gives_its_install_command(project, monkeypatch, package, arguments):
    train("train.epochs=1")
    before = sorted(os.listdir())
    monkeypatch.setitem(sys.modules, package, None)
    assert f"{sys.executable} -m pip install {package}" in refusal(*arguments)
    assert sorted(os.listdir()) == before
