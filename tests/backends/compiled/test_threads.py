import os
import signal
import threading
import time

import numpy as np
import pytest

from nettrain.backends.compiled import CompiledBackend
from nettrain.plan import Plan, Tensor


def counter(members=1):
    """A function that runs so many steps on three threads, and gives how many have been run in all."""
    backend, plan, count = CompiledBackend(3), Plan(), Tensor((4096,), life="state", members=members)
    plan.members = members
    plan.assign(count, count + 1)
    program = backend.compile(plan)

    def run(steps):
        program.run(steps, {})
        return set(np.unique(backend.read(count)))

    assert run(1) == {1}
    return run


@pytest.mark.parametrize("members", [1, 6])
def test_ctrl_c_ends_a_block_that_would_take_days(members):
    run = counter(members)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        run(1 << 40)


def test_programs_in_several_threads_of_python_lose_no_step():
    found = []
    threads = [
        threading.Thread(target=lambda run=run: found.append(run(500))) for run in [counter(), counter()]
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [{501}] * 2


def test_helpers_that_have_gone_to_sleep_lose_no_step():
    run = counter()
    for done in range(2, 20):
        time.sleep(done / 10_000)
        assert run(1) == {done}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_go_on():
    run = counter()
    if not (child := os.fork()):
        os._exit(run(10) != {11})
    assert os.waitpid(child, 0)[1] == 0
