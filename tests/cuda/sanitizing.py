"""A pytest plugin for runs under compute-sanitizer, which benchmarks/gpu.sh starts side by side."""

import pytest

from nettrain.backends.cuda.backend import CudaBackend


def pytest_addoption(parser):
    parser.addoption("--shard", default="1/1", help="Run every N-th test from the K-th on: K/N.")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    first, step = map(int, config.getoption("shard").split("/"))
    items[:] = items[first - 1 :: step]


@pytest.fixture(scope="session", autouse=True)
def _exact_allocations():
    """In CuPy's pool, an access past a tensor's end would land in memory that the process owns."""
    import cupy

    kept = []  # Freeing waits for the card, which must not happen within a capture.

    def allocate(size):
        kept.append(cupy.cuda.Memory(size))
        return cupy.cuda.MemoryPointer(kept[-1], 0)

    cupy.cuda.set_allocator(allocate)


@pytest.fixture(autouse=True)
def _untuned(monkeypatch):
    """Timing under the sanitizer is slow, and must not reach the cache."""
    compile = CudaBackend.compile
    monkeypatch.setattr(CudaBackend, "compile", lambda self, plan, tune=False: compile(self, plan))
