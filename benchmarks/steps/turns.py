"""Runs jobs side by side, each in a process of its own, and lets each in turn have the machine to itself.

A job is a function of `alone`. Inside `with alone():` every other job is paused, with whatever processes it
has started, so that neither the card nor the cores are in use.
"""

import multiprocessing
import os
import signal
import time
import traceback
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait

SPAWN = multiprocessing.get_context("spawn")
TURN = "turn"
LONGEST_TURN = 30  # seconds. A job that hangs must not hold up the rest for good.


class Failure(str):
    """Why a job gave no result."""


def work(job, pipe, log):
    os.setpgid(0, 0)  # Signals then reach its compilers too.
    os.set_inheritable(pipe.fileno(), False)  # The pipe must close if this process crashes.
    with open(log, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)

    @contextmanager
    def alone():
        pipe.send(TURN)
        pipe.recv()
        yield
        pipe.send(None)

    try:
        pipe.send([job(alone)])
    except Exception as error:
        traceback.print_exc()
        pipe.send([Failure(f"failed with {repr(error)[:300]}. See {log}")])


class Worker:
    def __init__(self, name, job, log):
        self.name, self.log, (self.pipe, theirs) = name, log, SPAWN.Pipe()
        self.process = SPAWN.Process(target=work, args=(job, theirs, log))
        self.process.start()
        theirs.close()

    def signal(self, number):
        try:
            os.killpg(self.process.pid, number)
        except ProcessLookupError:  # It has no group yet.
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)

    def receive(self, seconds):
        """TURN, None at the end of a turn, or its outcome in a list."""
        with suppress(EOFError, OSError):
            if self.pipe.poll(seconds):
                return self.pipe.recv()
        return [Failure(f"crashed or hung. See {self.log}")]

    def take_turn(self, others):
        for other in others:
            other.signal(signal.SIGSTOP)
        with suppress(OSError):
            self.pipe.send(TURN)
        message = self.receive(LONGEST_TURN)
        for other in others:
            other.signal(signal.SIGCONT)
        return message

    def end(self):
        self.signal(signal.SIGKILL)
        self.process.join()  # Freeing its share of the card would disturb the next turn.


def side_by_side(jobs, at_once, seconds, logs):
    """Yields each job's name and its result or Failure, as soon as it is known. Jobs start in their order,
    and print to a file in the folder `logs`. What has not finished after so many seconds is given up."""
    waiting, workers, deadline = dict(jobs), [], time.monotonic() + seconds
    try:
        while (waiting or workers) and (left := deadline - time.monotonic()) > 0:
            for name in list(waiting)[: at_once - len(workers)]:
                workers.append(Worker(name, waiting.pop(name), logs / f"{'.'.join(name)}.log"))
            ready = wait([worker.pipe for worker in workers], min(left, 1))
            for worker in [each for each in workers if each.pipe in ready or not each.process.is_alive()]:
                message = worker.receive(0)
                if message == TURN:
                    message = worker.take_turn([other for other in workers if other is not worker])
                if message:
                    workers.remove(worker)
                    worker.end()
                    yield worker.name, message[0]
        yield from ((worker.name, Failure("not ready by the deadline")) for worker in workers)
        yield from ((name, Failure("not started by the deadline")) for name in waiting)
    finally:
        for worker in workers:
            worker.signal(signal.SIGKILL)
        for worker in workers:
            worker.process.join()
