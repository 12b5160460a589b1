"""`faulty.py RANK FAULT ARGUMENT...` is nettrain, with a fault in one rank's sixth block."""

import os
import signal
import sys
from pathlib import Path

from nettrain.cli import main
from nettrain.errors import RunError
from nettrain.ranks import world
from tests.commands.stopping import during_block


def fault(rank, kind):
    own = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
    Path(f"pid-{own}").write_text(str(os.getpid()))
    if ranks := world():  # A sweep's members train each on its own.
        ranks.meet()
    if own != rank:
        return
    if kind == "error":
        raise RunError("the GPU failed.")
    if kind == "bug":
        raise ZeroDivisionError
    signal.raise_signal(signal.Signals[kind])


if __name__ == "__main__":
    with during_block(6, lambda: fault(int(sys.argv[1]), sys.argv[2])):
        main(sys.argv[3:])
