"""Stopping a run by a signal, at a moment when it can be saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nettrain.ranks import SIGNALS


class Stopped(KeyboardInterrupt):
    """A signal ended the training. Like Ctrl-C anywhere else, it gets past `except Exception`."""

    def __init__(self, number: int, run: Path | None = None) -> None:
        saved = f" The checkpoint and the weights so far are in {run}." if run else ""
        super().__init__(f"Stopped by {signal.Signals(number).name}.{saved}")
        self.run = run  # None if nothing was saved
        self.exit_status = 130 if number == signal.SIGINT else 143


class Signals:
    """Raises `Stopped` at once, or while `deferred` only records the signal for the training loop."""

    def __init__(self) -> None:
        self.deferred = 0  # by so many runs
        self.received: int | None = None
        self.saved_in: Path | None = None
        self._received_at = 0.0

    def handle(self, number: int, frame: object) -> None:
        # Wrappers such as `timeout` deliver one signal twice, so only a later Ctrl-C means "do not wait".
        insists = self.received and number == signal.SIGINT and time.monotonic() > self._received_at + 1
        if insists or not self.deferred:
            raise Stopped(number, self.saved_in)
        if self.received is None:
            self.received, self._received_at = number, time.monotonic()

    @contextmanager
    def deferring(self) -> Iterator[None]:
        self.deferred += 1
        try:
            yield
        finally:
            self.deferred -= 1


@contextmanager
def catching_signals() -> Iterator[Signals]:
    signals = Signals()
    can_catch = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, signals.handle) for number in SIGNALS if can_catch}
    try:
        yield signals
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
