"""Stopping a run in this process at a chosen point."""

import signal
from contextlib import contextmanager
from unittest.mock import patch

from nettrain.engine import Trainer
from nettrain.engine.training.worker import Worker
from tests.commands.running import nettrain


@contextmanager
def short_blocks(steps=3):
    """Cuts a small epoch into several blocks, as a long one would be."""
    build = Trainer.__init__

    def build_with_short_blocks(trainer, *arguments):
        build(trainer, *arguments)
        trainer.block_steps = steps

    with patch.object(Trainer, "__init__", build_with_short_blocks):
        yield


@contextmanager
def during_block(number, action):
    """Calls `action` in that block, counted from 1. An epoch of the small project has four."""
    run, blocks = Worker.run, []

    def counted(worker, *arguments):
        run(worker, *arguments)
        blocks.append(None)
        if len(blocks) == number:
            action()

    with short_blocks(), patch.object(Worker, "run", counted):
        yield


def interrupt(block, *arguments, out="run"):
    with during_block(block, lambda: signal.raise_signal(signal.SIGTERM)):
        return nettrain("train", "net.yaml", *arguments, *(["--out", out] if out else []), status=143)
