"""The command line. Each public module here is one command: `NAME.py` defines a click command `command`.

`--help` imports them all, so a command imports the rest of nettrain inside its function.
"""

import atexit
import gc
import importlib
import io
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import click

from nettrain.errors import InputError, NettrainError, RunError, suggestion
from nettrain.extras import refuse_windows
from nettrain.notes import logger
from nettrain.version import VERSION

BAD_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)
BROKEN_PIPE = 141  # what a shell reports for any tool whose reader, such as `head`, has left


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(m.name for m in pkgutil.iter_modules(__path__) if not m.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        with faults_as_messages():
            refuse_windows()
        names = self.list_commands(ctx)
        if cmd_name not in names:
            if ctx.resilient_parsing:  # shell completion of a half-typed line
                return None
            ctx.fail(f"No such command {cmd_name!r}. {suggestion(cmd_name, names)}")
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # A terminal may lack a letter of some name.
        with notes_on_stderr(), exit_on_sigterm(), faults_as_messages():
            super().invoke(ctx)
            print(end="", flush=True)  # A full disk or a closed pipe must show here, not as Python exits.


class NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        kind = "Warning" if record.levelno >= logging.WARNING else "Note"
        click.echo(f"{kind}: {record.getMessage()}", err=True)


@contextmanager
def notes_on_stderr() -> Iterator[None]:
    handler, level = NoteHandler(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Unwinds the stack, unlike the default action, so that half-written files are removed."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def faults_as_messages() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit.
        sys.exit(BROKEN_PIPE)
    except NettrainError as error:
        fail(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
        fail(InputError(message) if isinstance(error, BAD_PATH) else RunError(message))
    except MemoryError:
        fail(RunError("Out of memory. Free some, or try fewer rows, a smaller network or train.batch_size."))


def fail(error: NettrainError) -> NoReturn:
    click.echo(f"Error: {error}", err=True)
    sys.exit(error.exit_status)


@click.group(cls=Commands, name="nettrain", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="nettrain %(version)s")
@click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE.py",
    type=click.Path(exists=True, dir_okay=False),
    help="Run this file first, for the layers and heads that it defines. May be repeated.",
)
def main(plugins: tuple[str, ...]) -> None:
    """Train a neural network from ten lines of YAML, on a GPU or a CPU."""
    atexit.register(gc.freeze)  # Python's last collections would take a tenth of a second, for nothing.
    if len({Path(path).stem for path in plugins}) < len(set(map(os.path.realpath, plugins))):
        raise InputError("two plugins have the same file name, by which models know them. Rename one.")
    if plugins:
        from nettrain.ranks import one_thread_a_rank

        one_thread_a_rank()  # A plugin imports NumPy, after which it is too late.
        from nettrain.plugins import load

        for path in plugins:
            load(path)
