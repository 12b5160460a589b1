import functools
import gc
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["pytester", "tests.skips"]
pytest.register_assert_rewrite("tests.storage.released_runs")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Containers often forbid .pyc files. Every Python that a test starts would then compile nettrain.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

if "NETTRAIN_TEST_HUB" not in os.environ:
    os.environ["HF_HUB_OFFLINE"] = "1"  # No test may download a network by accident.
    os.environ["HF_HUB_CACHE"] = os.path.join(os.devnull, "hub")  # Nor may `init` find one in the cache.

# A shell starts its background jobs deaf to Ctrl-C, and the tests that send one would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Thousands of tiny networks would each wait for the C compiler. So only the commands' tests are compiled, as
# users' runs are, and the tests that use `compiling`.
# Workers inherit this environment, so the user's own choice travels under another name.
COMPILER = os.environ.setdefault("NETTRAIN_TEST_CC", os.environ.get("CC", ""))
os.environ["CC"] = "false"
COMPILED = (
    "commands/*",
    "plugins/*",
    "storage/test_version_*",
    *(f"{kind}/test_commands.py" for kind in ("pretrained", "sequences", "speech")),
)
# These wait for compilers or for many processes. `make test` leaves them to `make test-all`.
SLOW = (
    *(f"cuda/test_{name}.py" for name in ("compilation", "emulated", "images")),
    *(f"commands/test_{name}.py" for name in ("kills", "limits")),
    "parallel/*",
    "backends/test_operations.py",
    "backends/compiled/test_results.py",
    "test_docs.py",
)


@functools.cache
def real_card():
    """None without a GPU."""
    from nettrain.backends import why_no_gpu
    from nettrain.backends.cuda.driver import describe

    return None if why_no_gpu() else describe(0)[1]


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU, and is skipped without one")
    config.addinivalue_line("markers", "slow: its file is in SLOW")
    config.addinivalue_line("markers", "in_numpy: is never compiled, though its file is in COMPILED")
    config.addinivalue_line("markers", "card(feature): needs a GPU whose `Card` has that property")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    if not hasattr(session.config, "workerinput"):  # Workers and ranks inherit the folder.
        folder = tempfile.TemporaryDirectory()
        session.config.add_cleanup(folder.cleanup)
        os.environ["EMULATED_KERNELS"] = folder.name


def pytest_itemcollected(item):
    if any(item.path.match(f"tests/{pattern}") for pattern in SLOW):
        item.add_marker("slow")


def pytest_collection_finish():
    """Looking for garbage among all that the tests import would take a tenth of their time."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_runtest_setup(item):
    if not item.get_closest_marker("gpu"):
        return
    if not real_card():
        pytest.skip("needs a GPU")
    features = [marker.args[0] for marker in item.iter_markers("card")]
    if hasattr(item, "callspec") and item.callspec.params.get("precision") in ("bf16", "tf32"):
        features.append("has_tensor_cores")
    for feature in features:
        if not getattr(real_card(), feature):
            pytest.skip(f"needs a GPU that {feature.replace('_', ' ')}")


def pytest_runtest_teardown():
    """A plugin's classes must not outlive the test that loaded them."""
    for module, name in (("nettrain.layers.base", "LAYERS"), ("nettrain.data.inputs.base", "INPUTS")):
        known = getattr(sys.modules.get(module), name, {})
        for kind in [kind for kind, each in known.items() if each.plugin]:
            del known[kind]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(autouse=True, scope="session")
def short_slabs():
    """A CSV file of a megabyte or two then comes in several chunks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nettrain.data.readers.text.reader._LEAST_SLAB", 0)
        yield


@pytest.fixture(autouse=True)
def compiled_commands(request):
    """Without a compiler they run in NumPy, and do not skip."""
    is_listed = any(request.path.match(f"tests/{pattern}") for pattern in COMPILED)
    # With a patch of its own, a test's `monkeypatch.undo()` cannot change the path half-way.
    with pytest.MonkeyPatch.context() as patch:
        if is_listed and not request.node.get_closest_marker("in_numpy"):
            patch.setenv("CC", COMPILER)
        yield


@pytest.fixture
def compiling(monkeypatch):
    """The CPU takes its compiled path."""
    from nettrain.backends.compiled.compiler import system_compiler
    from nettrain.backends.compiled.libraries import compiler_command

    monkeypatch.setenv("CC", COMPILER)
    if not shutil.which(compiler_command()[0]) or COMPILER == "false":
        pytest.skip("needs a C compiler")
    assert system_compiler().fault is None


@pytest.fixture(scope="session")
def shared_data():
    """Public data sets that are kept beside the checkout, not in it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder
