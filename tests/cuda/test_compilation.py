"""The kernels that the example configs generate compile for each kind of card, with no card at hand."""

import importlib
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from nettrain import data
from nettrain.backends.cuda.backend import CudaBackend
from nettrain.backends.cuda.card import CARDS
from nettrain.backends.cuda.runtime import shuffling, snapshots
from nettrain.config import load_config
from nettrain.data.source import Source
from nettrain.engine import Engine, Predictor, Scorer, Trainer
from nettrain.storage.members import network_of
from nettrain.tasks.prepare import hparams_of
from tests.cases import Case
from tests.cuda.emulation import EmulatedCublas, EmulatedCudnn, EmulatedGpu

library = pytest.importorskip("cuda.bindings.nvrtc")
nvrtc = importlib.import_module("nettrain.backends.cuda.runtime.nvrtc")  # It needs that library.

SHIPPED = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))
# The kernels for sequences are slow to compile, so one network below stands for their configs.
CONFIGS = {path.stem: path for path in SHIPPED if not path.stem.startswith(("shapes", "shakespeare"))}
# CUDA 13 has dropped the cards before sm_75.
ARCHITECTURES = [name for name in CARDS if int(name[3:]) in library.nvrtcGetSupportedArchs()[1]]
# These take longest, and the digits' configs have the same kinds of kernel. One card each is enough.
ONE_CARD = {
    "cifar10": ["sm_80"],
    "mnist-conv": ["sm_90"],
    "mnist-index": ["sm_75"],
    "fashion-mnist-conv": ["sm_89"],
}
# Optimising is half of the compiler's work, and refuses nothing.
UNOPTIMISED = ("--Ofast-compile=max", "--minimal") if library.nvrtcVersion()[1:] >= (12, 9) else ()


def static_shared_bytes(source, architecture, exact, options=()):
    """Compiles to machine code, and gives what each kernel declares."""
    log = nvrtc.compiled(
        source, architecture, (*nvrtc.options_for(exact), *options, "--ptxas-options=-v")
    ).log
    uses = re.findall(r"entry function '(\w+)'.*?Used \d+ registers([^\n]*)", log, re.DOTALL)
    return {name: sum(map(int, re.findall(r"(\d+) bytes smem", rest))) for name, rest in uses}


ROUTINE = re.compile(r"^INLINE void (routine\d+)(\(.*?^})", re.MULTILINE | re.DOTALL)
KERNEL = re.compile(r'^extern "C" __global__ .*?^}', re.MULTILINE | re.DOTALL)
OLDEST_CARD = {}  # that each generated kernel has been compiled for, in this process


def new_kernels(source, exact, card):
    """Without those that have been compiled for this card or an older one, whose instructions it has too."""
    routines = dict(ROUTINE.findall(source))

    def unless_compiled(kernel):
        code = re.sub(r"\b(routine|kernel)\d+\b", lambda name: routines.get(name[0], ""), kernel[0])
        if OLDEST_CARD.get((code, exact), (99, 0)) <= card.capability:
            return ""
        OLDEST_CARD[code, exact] = card.capability
        return kernel[0]

    if routines:
        source = KERNEL.sub(unless_compiled, source)
    return ROUTINE.sub(lambda routine: routine[0] * (source.count(f"{routine[1]}(") > 1), source)


class Nowhere:
    ptr = 0


class CompilingGpu(EmulatedGpu):
    """Has no memory and runs nothing."""

    def __init__(self, card, quickly=True):
        super().__init__(card)
        self.quickly, self.sources, self.shared_bytes = quickly, [], []

    def zeros(self, size):
        return Nowhere()

    def upload(self, address, array):
        pass

    def download(self, places):
        return [np.zeros(size, np.uint8) for _, size in places]

    def clear(self, address, size):
        pass

    def record(self, nodes):
        return lambda: None

    def compile(self, source, exact):
        self.sources.append(source)
        source = new_kernels(source, exact, self.card) if self.quickly else source
        if "__global__" in source:
            declared = static_shared_bytes(source, self.card.architecture, exact, UNOPTIMISED * self.quickly)
            assert declared and not any(declared.values()), "Nothing counts static shared memory."

        def launch_of(name, blocks, shared_bytes, *more, **named):
            self.shared_bytes.append(shared_bytes)
            return lambda addresses: None

        return launch_of


def stand_ins(folder, shape, counts):
    """Blank images, for a set that is not in the checkout."""
    sources = {}
    for split, rows in zip(("train", "test"), counts, strict=True):
        sources[split] = Source(inputs=folder / f"{split}.npy", labels=folder / f"{split}-labels.npy")
        np.lib.format.open_memmap(sources[split].inputs, "w+", np.uint8, (rows, *shape)).flush()
        np.save(sources[split].labels, np.arange(rows) % 10)
    return sources


def example(name, folder=None):
    config, sources = load_config(CONFIGS[name]), {}
    if "mnist" in name:
        sources = stand_ins(folder, (28, 28), (60_000, 10_000))
    elif name == "cifar10":
        sources = stand_ins(folder, (32, 32, 3), (4_000, 1_000))
    return config, data.load(replace(config.data, **sources), config.head.goal)


def compiling_backend(gpu, precision):
    backend = CudaBackend(lambda tuning: EmulatedCublas(gpu, epilogues=True), gpu.card.usable(precision))
    backend.cudnn = EmulatedCudnn()
    return backend


def assert_compiles_and_fits(config, dataset, gpu):
    backend = compiling_backend(gpu, config.precision)
    network = network_of(config, dataset.encoding.signature)
    engine, held_out = Engine(network, backend), (dataset.test or dataset.valid).examples

    trainer = Trainer(Engine(network.members[0], backend), dataset.train.examples, hparams_of(config))
    trainer.run(0, 0, np.zeros(trainer.steps_per_epoch))  # Shuffling rows and adding totals have kernels too.
    trainer.finish_epoch()
    if config.head.kind != "index_learner":
        Scorer(
            engine,
            held_out,
            config.train.top_k,
            keep=partial(config.head.summary, target=engine.network.target),
        )
    layer = Predictor.HEAD_INPUT if config.head.kind == "index_learner" else None
    Predictor(engine, layer).outputs(held_out.take(slice(1000)))
    assert 0 < max(gpu.shared_bytes) <= gpu.card.shared_bytes, gpu.card


@pytest.mark.parametrize("name", CONFIGS)
def test_an_example_compiles_and_fits_in_shared_memory(name, tmp_path):
    loaded = example(name, tmp_path)
    for architecture in ONE_CARD.get(name, ARCHITECTURES):
        assert_compiles_and_fits(*loaded, CompilingGpu(CARDS[architecture]))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_one_example_compiles_just_as_on_each_card(architecture):
    assert_compiles_and_fits(*example("letter-sigmoid"), CompilingGpu(CARDS[architecture], quickly=False))


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_the_kernels_for_sequences_compile_and_fit(architecture):
    """The LSTM takes a cluster where there are any."""
    entries = "embedding: 64, attention: {heads: 1, causal: true}, lstm: 256, global_pool: max, softmax"
    gpu = CompilingGpu(CARDS[architecture])
    Case(entries, (200, 1), rows=16, ragged=True, tokens=9).trainer(compiling_backend(gpu, "bf16"))
    assert 0 < max(gpu.shared_bytes) <= gpu.card.shared_bytes


@pytest.mark.parametrize(("architecture", "precision"), [("sm_75", "float32"), ("sm_89", "tf32")])
def test_the_widest_attention_head_compiles(architecture, precision):
    gpu = CompilingGpu(CARDS[architecture])
    case = Case("attention: {heads: 1}, global_pool: max, softmax", (32, 256), rows=16, ragged=True)
    case.trainer(compiling_backend(gpu, precision))
    assert re.search(r"Attention<[^>]*true>::backward_keys", "".join(gpu.sources))


def test_column_sums_beside_a_deep_product_fit_a_small_card():
    formula = "{formula: a * x + b + c * x ** 2 + d * x ** 3, params: {a: 1, b: 0, c: 0, d: 0}}"
    entries = f"dense: 64, expr: {formula}, dense: 64, layer_norm, prelu, softmax"
    gpu = CompilingGpu(CARDS["sm_89"])
    Case(entries, (336,), rows=336, batch_size=336).trainer(compiling_backend(gpu, "tf32"))
    assert 0 < max(gpu.shared_bytes) <= gpu.card.shared_bytes


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("module", [shuffling, snapshots])
def test_the_kernels_that_run_between_steps_compile(module, architecture):
    assert static_shared_bytes(module.SOURCE, architecture, True) == {"kernel0": 0}


def test_a_held_card_gets_the_older_cards_ptx(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for name in ("sm_75", "sm_89"):
        ptx = nvrtc.ptx_file(snapshots.SOURCE, CARDS[name], nvrtc.options_for(exact=True)).read_text()
        assert f".target {name}" in ptx and ".entry kernel0" in ptx and "\0" not in ptx
