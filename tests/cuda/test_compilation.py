"""The kernels that the example configs generate compile for each kind of card, with no card at hand."""

import functools
import re
import runpy
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from nettrain import data
from nettrain.backends.cuda.card import Card
from nettrain.backends.cuda.runtime import shuffling, snapshots
from nettrain.config import load_config
from nettrain.data.settings import Source
from nettrain.engine import Engine, Predictor, Scorer, Trainer
from nettrain.storage.model import network_of
from nettrain.tasks.prepare import goal_of, recipe_of
from tests.cuda.emulation import EmulatedGpu, emulated_backend

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))
CARDS = {
    "sm_75": Card((7, 5), 40, 64 << 10),  # T4
    "sm_80": Card((8, 0), 108, 163 << 10),  # A100
    "sm_89": Card((8, 9), 128, 99 << 10),  # RTX 4090
    "sm_90": Card((9, 0), 132, 227 << 10),  # H100
    "sm_120": Card((12, 0), 170, 99 << 10),  # RTX 5090
}
# These take longest, and the digits' configs have the same kinds of kernel. One card each is enough.
ONE_CARD = {"mnist-conv": "sm_90", "mnist-index": "sm_75", "fashion-mnist-conv": "sm_89"}
EXAMPLES = [
    pytest.param(path, card, id=f"{path.stem}-{card}")
    for path in CONFIGS
    for card in CARDS
    if ONE_CARD.get(path.stem, card) == card
]


@functools.cache
def options(exact):
    """Those of modules.py, which CuPy need not be installed to read, and the one that CuPy adds."""
    with mock.patch.dict(sys.modules, dict.fromkeys(["cupy", "cupy.cuda"], mock.Mock())):
        gpu = runpy.run_path(find_spec("nettrain.backends.cuda.runtime.modules").origin)
    return (*gpu["NVRTC_OPTIONS"], *(() if exact else gpu["QUICKER_OPTIONS"]), "-ftz=true")


@functools.cache
def static_shared_bytes(source, architecture, exact):
    """Compiles to a cubin, and gives what each kernel declares."""
    flags = [flag.encode() for flag in (*options(exact), f"-arch={architecture}", "--ptxas-options=-v")]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    nvrtc.nvrtcGetProgramLog(program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1]))
    cubin_bytes = nvrtc.nvrtcGetCUBINSize(program)[1]
    nvrtc.nvrtcDestroyProgram(program)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS and cubin_bytes, log.decode()
    uses = re.findall(r"entry function '(\w+)'.*?Used \d+ registers([^\n]*)", log.decode(), re.DOTALL)
    return {name: sum(map(int, re.findall(r"(\d+) bytes smem", rest))) for name, rest in uses}


class CompilingGpu(EmulatedGpu):
    """Has no memory and runs nothing."""

    def __init__(self, architecture):
        super().__init__(CARDS[architecture])
        self.architecture, self.shared_bytes = architecture, []

    def zeros(self, size):
        return mock.NonCallableMock(ptr=0)

    def upload(self, address, array):
        pass

    def download(self, places):
        return [np.zeros(size, np.uint8) for _, size in places]

    def clear(self, address, size):
        pass

    def record(self, nodes):
        return lambda: None

    def compile(self, source, exact):
        declared = static_shared_bytes(source, self.architecture, exact)

        def launch_of(name, blocks, shared_bytes, *more, **named):
            self.shared_bytes.append(declared[name] + shared_bytes)
            return lambda addresses: None

        return launch_of


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """Blank images in the shape of MNIST and Fashion-MNIST, which are not in the checkout."""
    folder, sources = tmp_path_factory.mktemp("images"), {}
    for split, rows in {"train": 60_000, "test": 10_000}.items():
        sources[split] = Source(inputs=folder / f"{split}.npy", labels=folder / f"{split}-labels.npy")
        np.lib.format.open_memmap(sources[split].inputs, "w+", np.uint8, (rows, 28, 28)).flush()
        np.save(sources[split].labels, np.arange(rows) % 10)
    return sources


@pytest.fixture(scope="module")
def example(request, stand_ins):
    config = load_config(request.param)
    settings = replace(config.data, **stand_ins) if "mnist" in request.param.stem else config.data
    return config, data.load(settings, goal_of(config))


@pytest.mark.parametrize(("example", "architecture"), EXAMPLES, indirect=["example"])
def test_an_example_compiles_and_fits_in_shared_memory(example, architecture):
    (config, dataset), card = example, CARDS[architecture]
    backend = emulated_backend(card.usable(config.precision), card=card)
    gpu = backend.gpu = CompilingGpu(architecture)
    network = network_of(config, dataset.encoding.signature)
    engine, held_out = Engine(network, backend), (dataset.test or dataset.valid).examples

    trainer = Trainer(Engine(network.members[0], backend), dataset.train.examples, recipe_of(config))
    trainer.run(0, 0, np.zeros(trainer.steps_per_epoch))  # Shuffling rows and adding totals have kernels too.
    trainer.finish_epoch()
    if config.head != "index_learner":
        Scorer(engine, held_out, config.train.top_k, classifying=config.head == "softmax")
    layer = Predictor.HEAD_INPUT if config.head == "index_learner" else None
    Predictor(engine, layer).outputs(held_out.take(slice(1000)))
    assert 0 < max(gpu.shared_bytes) <= card.shared_bytes


@pytest.mark.parametrize("architecture", CARDS)
@pytest.mark.parametrize("module", [shuffling, snapshots])
def test_the_kernels_that_run_between_steps_compile(module, architecture):
    assert static_shared_bytes(module.SOURCE, architecture, True) == {"kernel0": 0}
