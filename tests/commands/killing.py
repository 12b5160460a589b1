"""Training processes that can be killed at a chosen moment, and that start in milliseconds.

They are forked from a server that has imported nettrain and done nothing else. CUDA does not survive a fork,
so each opens the GPU for itself, ahead of its turn.
"""

import multiprocessing
import os
import sys
import threading
import time
from collections import deque
from contextlib import contextmanager

from nettrain.backends import open_backend, why_no_gpu
from nettrain.cli import main
from tests.commands.stopping import short_blocks

PRELOADED = (
    *("nettrain.cli.train", "nettrain.tasks.training.train", "nettrain.data.readers.text.reader"),
    *("pytest", "unittest.mock", "click.testing", "pandas"),  # pyarrow imports pandas if it is installed.
)
FILE_EVENTS = ("open", "os.mkdir", "os.chmod", "os.rename", "os.remove", "os.rmdir", "os.truncate")


def work(connection, device):
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (for the life of the process)
    open_backend(device, "bf16")
    folder, arguments, moment = connection.recv()
    os.chdir(folder)
    if moment is None:
        main(arguments)
    events = 0

    def count(event, details):
        """Reports the chosen file operation. Two later it waits, so a slow killer cannot miss."""
        nonlocal events
        if event in FILE_EVENTS and "killed" in str(details[0]):
            events += 1
            if events == moment:
                connection.send("now")
            if events == moment + 2:
                threading.Event().wait()

    sys.addaudithook(count)
    with short_blocks():
        main(arguments, standalone_mode=False)
    connection.send("finished")
    threading.Event().wait()


class Workers:
    def __init__(self, device):
        self._device, self._waiting = device, deque()
        self._context = multiprocessing.get_context("forkserver")
        gpu = [] if why_no_gpu() else ["cupy", "nvmath.bindings.cublasLt", "nettrain.backends.cuda.backend"]
        self._context.set_forkserver_preload([*PRELOADED, *gpu])

    @contextmanager
    def _next(self, arguments, moment):
        while len(self._waiting) < (6 if self._device == "cuda" else 1):
            ours, theirs = self._context.Pipe()
            process = self._context.Process(target=work, args=(theirs, self._device))
            process.start()
            theirs.close()
            self._waiting.append((process, ours))
        process, connection = self._waiting.popleft()
        try:
            connection.send((os.getcwd(), [*arguments, "--device", self._device], moment))
            yield process, connection
        finally:
            process.kill()
            process.join()

    def finish(self, *arguments):
        with self._next(arguments, None) as (process, _):
            process.join(120)
            assert process.exitcode == 0

    def kill(self, *arguments, moment, delay):
        """Sends SIGKILL `delay` seconds after the `moment`-th operation on a folder named `killed`."""
        with self._next(arguments, moment) as (_, connection):
            assert connection.poll(120)
            connection.recv()  # Raises if the command failed.
            time.sleep(delay)

    def close(self):
        for process, _ in self._waiting:
            process.kill()
            process.join()
