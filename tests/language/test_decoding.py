"""Generating with a kept state, against computing every step anew. And the choice of each token."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from nettrain.backends.compiled import CompiledBackend, one_step
from nettrain.backends.cpu import CpuBackend
from nettrain.backends.cuda.card import CARDS
from nettrain.engine import Engine
from nettrain.engine.checking import random_weights
from nettrain.engine.inference.decoder import Decoder, Sampling
from nettrain.errors import DivergedError, InputError
from nettrain.layers.base import Layer
from nettrain.network import Ensemble, Entry, Network
from nettrain.plan import ColumnNumber
from tests.language.networks import LanguageCase, logits_of

# Every causal layer that sees other steps. Each is added to its input, so that none hides a fault in another.
MIXING = [
    "attention: {heads: 4, key_heads: 2, causal: true, rotary_base: 50, bias: false}",
    "attention: {heads: 1, causal: true, rotary: false}",
    "conv: {filters: 24, kernel: 3, dilation: 2, padding: causal, groups: 2}",
    "context: [2, 0], dense: 24",
    "lstm: 24",
    "gru: 24",
]
EVERY_LAYER = LanguageCase(
    "embedding: 24, {positions: 9, name: x0}, "
    + "".join(f"{each}, {{expr: x + x{at}, name: x{at + 1}}}, " for at, each in enumerate(MIXING))
    + "rms_norm, softmax: {tied: true}"
)
GREEDY = Sampling(0)


def assert_agrees(engine, decoder, reference, context, length):
    """The logits that chose the last token are those of a whole pass over the tokens before it."""
    new = list(decoder.tokens(context, length, Sampling(3.0)))
    right = logits_of(reference, [*context, *new[:-1]])[-1]
    np.testing.assert_allclose(engine.backend.read(decoder.logits)[0], right, atol=2e-5 * abs(right).max())


def test_cached_steps_give_the_logits_of_a_whole_pass(backend):
    engine, reference = EVERY_LAYER.engine(backend), EVERY_LAYER.engine(CpuBackend(np.float64))
    decoder = Decoder(engine, window=16)
    # A short prompt follows a long one, so that nothing may be left of that.
    for context, length in [([3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5], 6), ([7], 4), ([2, 8], 1)]:
        assert_agrees(engine, decoder, reference, context, length)


@pytest.mark.parametrize("width", [64, 136])
def test_a_step_attends_over_hundreds_of_others(backend, width):
    """A GPU takes 256 at a time, and a wide head in longer pieces."""
    case = LanguageCase(f"embedding: {width}, attention: {{heads: 1, causal: true}}, softmax")
    engine, reference = case.engine(backend), case.engine(CpuBackend(np.float64))
    decoder, context = Decoder(engine, window=270), np.random.default_rng(0).integers(0, 11, 259).tolist()
    assert_agrees(engine, decoder, reference, context, 2)


def test_a_steps_products_agree_where_threads_share_them(compiling, monkeypatch):
    monkeypatch.setattr(one_step, "UNIT_NUMBERS", 50)
    engine, reference = EVERY_LAYER.engine(CompiledBackend(2)), EVERY_LAYER.engine(CpuBackend(np.float64))
    assert_agrees(engine, Decoder(engine, window=16), reference, [3, 1], 3)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_the_kernels_of_a_step_compile(architecture):
    pytest.importorskip("cuda.bindings.nvrtc")  # The next module needs it.
    from tests.cuda.test_compilation import CompilingGpu, compiling_backend

    case = LanguageCase("embedding: 64, attention: {heads: 1, causal: true}, softmax")
    gpu = CompilingGpu(CARDS[architecture])
    list(Decoder(case.engine(compiling_backend(gpu, "float32")), 300).tokens([1], 1, Sampling()))
    assert "attend_step<" in "".join(gpu.sources) and "vector_product<" in "".join(gpu.sources)


def test_an_ensemble_keeps_a_state_for_each_member():
    case = LanguageCase("embedding: 4, lstm: 4, attention: {heads: 1, causal: true}, softmax")
    one = case.network()
    network = Ensemble([Network(one.entries, one.signature, f"{at}/") for at in range(2)], [0.3, 0.7])
    engine = Engine(network, CpuBackend())
    engine.load(random_weights(network, seed=0))
    assert_agrees(engine, Decoder(engine, 8), engine, [1, 2, 3], 4)


@dataclass(frozen=True)
class RunningSum(Layer):
    kind, plugin = "running_sum", "mine"

    def forward(self, context, x):
        plan, steps = context.plan, x.shape[1]
        places = plan.reshape(plan.compute(ColumnNumber((steps,)), shape=x.shape[:2]), (*x.shape[:2], 1))
        return plan.matmul(plan.compute(ColumnNumber((steps,)) <= places), x)


def test_a_plugins_layer_may_look_back_in_its_own_way():
    plain = LanguageCase("embedding: 4, softmax").network()
    network = Network([plain.entries[0], Entry(RunningSum()), plain.entries[1]], plain.signature)
    engine = Engine(network, CpuBackend())
    engine.load(random_weights(network, seed=0))
    assert_agrees(engine, Decoder(engine, 8), engine, [1, 2, 3], 4)


def test_a_full_window_moves_by_a_quarter():
    engine, prompt = EVERY_LAYER.engine(CpuBackend(np.float64)), [3, 1, 4, 1, 5, 9, 2, 6, 5, 3]
    decoder, seen, generator, right = Decoder(engine, window=8), prompt[-8:], np.random.default_rng(0), []
    for _ in range(7):
        seen = seen if len(seen) <= 8 else seen[-6:]
        right.append(int(np.argmax(logits_of(engine, seen)[-1] + generator.gumbel(size=11))))
        seen = [*seen, right[-1]]
    assert list(decoder.tokens(prompt, 7, Sampling())) == right


def fixed_logits(backend, logits):
    engine = LanguageCase("embedding: 1, softmax", classes=len(logits), tokens=len(logits)).engine(backend)
    engine.load({p.name: np.zeros(p.shape) for p in engine.network.parameters} | {"1.bias": np.array(logits)})
    return engine


def test_each_draw_is_numpys_among_the_top_k_and_top_p(backend):
    logits = np.random.default_rng(1).normal(0, 2, 37).astype(np.float32)
    logits[0] = 50  # It is never written.
    decoder = Decoder(fixed_logits(backend, logits), window=64, first_token=1)
    both = Sampling(1.5, seed=3, top_k=9, top_p=0.7)
    for sampling in [
        Sampling(0.8, seed=5),
        both,
        replace(both, top_k=2, top_p=0.999),
        replace(both, top_p=1e-9),
    ]:
        order = 1 + np.argsort(-logits[1:])[: sampling.top_k]
        weights = np.exp(logits[order] / sampling.temperature)
        kept = order[np.cumsum(weights) - weights < (sampling.top_p or 2) * weights.sum()]
        noise = np.random.default_rng(sampling.seed).gumbel(size=(48, 36))[:, kept - 1]
        right = kept[np.argmax(logits[kept] + sampling.temperature * noise, axis=1)]
        assert list(decoder.tokens([1], 48, sampling)) == right.tolist()


@pytest.mark.parametrize("sampling", [GREEDY, Sampling(1e-300, top_p=0.5), Sampling(1e300, top_k=1)])
def test_extreme_options_take_the_likeliest_token(sampling):
    assert set(Decoder(fixed_logits(CpuBackend(), [0, 3, 5, 4]), 4).tokens([1], 9, sampling)) == {2}


def test_logits_that_are_not_finite_are_an_error(backend):
    with pytest.raises(DivergedError, match="not finite"):
        list(Decoder(fixed_logits(backend, [0, np.nan, 1]), 4).tokens([1], 2, GREEDY))


@pytest.mark.parametrize("options", [{"top_k": 0}, {"top_p": 0}, {"top_p": np.nan}, {"temperature": -1}])
def test_options_out_of_range_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Sampling(**options)
