"""Which of NVIDIA's libraries are loaded, with stand-ins built by gcc and the real cuda-pathfinder."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from nettrain.backends.cuda import packages
from nettrain.backends.cuda.card import CARDS, Card
from nettrain.backends.cuda.runtime import libraries
from nettrain.backends.cuda.runtime.libraries import Library
from nettrain.errors import RunError

CHECKOUT = Path(__file__).parents[2]
STAND_IN = """
int nvrtcVersion(int* major, int* minor) { *major = CUDA, *minor = 1; return 0; }
long cublasLtGetVersion() { return CUDA * 10000 + 902; }
long cudnnGetVersion() { return 91301; }
long cudnnGetCudartVersion() { return CUDA * 1000; }
"""
LIBRARIES = {
    "nvidia/cu13/lib": ["libnvrtc.so.13", "libcublasLt.so.13", "libcudart.so.13"],
    "nvidia/cuda_nvrtc/lib": ["libnvrtc.so.12"],
    "nvidia/cublas/lib": ["libcublasLt.so.12"],
    "nvidia/cuda_runtime/lib": ["libcudart.so.12"],
    "nvidia/cudnn/lib": ["libcudnn.so.9"],
    "cudnn-8": ["libcudnn.so"],
}
# It looks for cuDNN and cudart as the real one does.
FRONT_END = """
import os, sys
folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
found = [f"{folder}/{name}" for folder in folders for name in ("libcudnn.so.9", "libcudnn.so")]
paths = next(filter(os.path.exists, found)), os.environ["CUDNN_FRONTEND_CUDART_LIB_NAME"]
assert sys.modules["torch"] is None
"""
LOADING = """
import os, site, sys
site.getsitepackages = lambda: [sys.path[0]]
from cuda.pathfinder import load_nvidia_dynamic_lib
from nettrain.backends.cuda import card, packages
from nettrain.backends.cuda.runtime import libraries
packages.cupy_cuda, path = lambda: int(sys.argv[1]), os.environ["LD_LIBRARY_PATH"]
libraries.load_for(card.CARDS["sm_75"])
print(*(load_nvidia_dynamic_lib(name).abs_path for name in ("nvrtc", "cublasLt")))
print(*libraries.cudnn_front_end(card.CARDS["sm_75"]).paths)
print(libraries.nvrtc().version, libraries.cublas().version, libraries.cudnn().version)
assert os.environ["LD_LIBRARY_PATH"] == path and "torch" not in sys.modules
"""


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    """Both CUDAs, as when PyTorch has brought one and nettrain the other."""
    pytest.importorskip("cuda.pathfinder")
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    root = tmp_path_factory.mktemp("site-packages")
    for folder, names in LIBRARIES.items():
        (root / folder).mkdir(parents=True)
        for name in names:
            options = [
                f"-DCUDA={13 if '13' in name else 12}",
                f"-Wl,-soname,{name}",
                "-o",
                root / folder / name,
            ]
            subprocess.run(
                ["gcc", "-shared", "-fPIC", *options, "-xc", "-"], input=STAND_IN.encode(), check=True
            )
    (root / "cudnn.py").write_text(FRONT_END)
    (root / "loading.py").write_text(LOADING)
    return root


@pytest.mark.parametrize("cuda", [12, 13])
def test_the_libraries_are_those_of_cupys_cuda_and_cudnn_8_is_passed_over(site_packages, cuda):
    environment = {"PYTHONPATH": str(CHECKOUT), "LD_LIBRARY_PATH": str(site_packages / "cudnn-8")}
    environment["PYTHONPATH"] += os.pathsep + os.environ.get("PYTHONPATH", "")
    command = [sys.executable, site_packages / "loading.py", str(cuda)]
    *paths, versions = subprocess.check_output(command, env=environment, text=True).splitlines()
    names = [Path(path).name for line in paths for path in line.split()]
    assert names == [f"libnvrtc.so.{cuda}", f"libcublasLt.so.{cuda}", "libcudnn.so.9", f"libcudart.so.{cuda}"]
    assert versions == f"({cuda}, 1) ({cuda}, 9, 2) (9, 13, 1)"


@pytest.fixture
def loading(monkeypatch):
    """Checks a card, where these versions are what gets loaded."""
    monkeypatch.setattr(packages, "install_command", lambda: "pip install")

    def load(card, cublas, nvrtc=(12, 9)):
        monkeypatch.setattr(libraries, "nvrtc", lambda: Library("NVRTC", nvrtc, "/lib/nvrtc", nvrtc[0]))
        monkeypatch.setattr(libraries, "cublas", lambda: Library("cuBLASLt", cublas, "/lib/lt", cublas[0]))
        libraries.load_for(card)

    return load


FAULTY = [(12, 8, 3), (12, 9, 1), (13, 0, 0), (13, 1, 0), (13, 2, 1)]
SOUND = [(12, 9, 2), (13, 1, 1), (13, 2, 2), (13, 11, 0)]


@pytest.mark.parametrize("capability", [(9, 0), (10, 0), (10, 3), (11, 0), (12, 0)])
def test_a_faulty_cublas_is_refused_on_just_the_cards_that_it_fails(loading, capability):
    refused = []
    for version in FAULTY + SOUND:
        try:
            loading(Card(capability, 148, 227 << 10), version)
        except RunError as error:
            assert all(words in str(error) for words in ("/lib/lt", "wrong results", "pip install"))
            refused.append(version)
    assert refused == (FAULTY if capability[0] in (10, 11) else [])


def test_the_extras_accept_no_faulty_cublas():
    extras = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for version in FAULTY + SOUND:
        (wanted,) = (Requirement(text) for text in extras[f"cuda{version[0]}"] if "cublas" in text)
        assert wanted.specifier.contains(packages.dotted([*version, 3])) == (version in SOUND)


@pytest.mark.parametrize("card", [CARDS["sm_70"], Card((8, 0), 108, 163 << 10, cuda=(12, 4))])
def test_a_library_that_something_else_has_loaded_must_suit_the_card(loading, card):
    with pytest.raises(RunError, match=r"NVRTC 13.0 \(/lib/nvrtc\) is for CUDA 13, which does not suit"):
        loading(card, (12, 9, 2), nvrtc=(13, 0))


def test_a_cudnn_on_the_library_path_that_does_not_suit_is_named(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/cudnn")
    monkeypatch.setattr(
        libraries, "cudnn", lambda: Library("cuDNN", (9, 13, 0), "/opt/cudnn/libcudnn.so.9", 13)
    )
    with pytest.raises(RunError, match="Take /opt/cudnn off LD_LIBRARY_PATH"):
        libraries.cudnn_front_end(Card((8, 0), 108, 163 << 10, cuda=(12, 4)))


def test_without_cudnn_the_error_says_what_to_install(loading, monkeypatch):
    monkeypatch.setitem(sys.modules, "cudnn", None)
    monkeypatch.setenv("CUDNN_FRONTEND_CUDART_LIB_NAME", "")
    monkeypatch.setattr(libraries, "_load", str)
    monkeypatch.setattr(libraries, "cudnn", lambda: Library("cuDNN", (9, 13, 0), "/lib/cudnn", 13))
    torch = sys.modules.get("torch", "absent")
    with pytest.raises(RunError, match=r"(?s)conv needs cuDNN and nvidia-cudnn-frontend.*pip install"):
        libraries.cudnn_front_end(CARDS["sm_90"])
    assert sys.modules.get("torch", "absent") is torch
