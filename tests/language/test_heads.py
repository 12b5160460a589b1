"""A head that is tied to the embedding, and the loss in slices."""

from dataclasses import replace

import numpy as np
import pytest

from nettrain.backends.compiled.arena import lay_out
from nettrain.backends.cpu import CpuBackend
from nettrain.backends.fusion.memory import Aliases
from nettrain.engine.checking import check_gradients, failures
from nettrain.errors import ConfigError
from nettrain.layers.heads import slices
from nettrain.plan import Plan, tensors_of
from nettrain.tasks.analysis.held_out import summarising_scorer
from tests.cases import Case, backend_for
from tests.language.networks import LanguageCase

BODY = "embedding: 8, attention: {heads: 2, key_heads: 1, causal: true, bias: false}, rms_norm"
TIED = LanguageCase(f"{BODY}, softmax: {{tied: true}}", classes=300, tokens=300, ragged=True)
CASES = {
    "tied": TIED,
    "sparse and in parts": replace(TIED, hparams={"sparse_embeddings": True, "accumulate": 2}),
    "weighted": LanguageCase(
        f"{BODY}, softmax: {{class_weights: balanced, label_smoothing: 0.1}}", weighted=True
    ),
    "two tokens": LanguageCase(f"{BODY}, softmax: {{tied: true, bias: true}}", classes=2, tokens=2),
}


@pytest.fixture
def cut(monkeypatch):
    """Makes a slice at most five steps."""
    return lambda case: monkeypatch.setattr(slices, "MOST_LOGITS", 5 * case.classes)


@pytest.mark.parametrize("name", CASES)
def test_slices_train_and_score_as_the_whole_does(name, cut):
    def results():
        losses, weights = case.train(CpuBackend(np.float64), steps=4)
        scorer = summarising_scorer(case.engine(CpuBackend(np.float64)), case.examples(), (1, 2), by_row=True)
        score = scorer.score()
        numbers = [score["nll"], score.get("auc", 0), *score["mistakes"].values()]
        return [losses, *weights.values(), numbers, scorer.outputs(), scorer.row_losses()[""]]

    case = CASES[name]
    whole = results()
    cut(case)
    for found, right in zip(results(), whole, strict=True):
        np.testing.assert_allclose(found, right, rtol=1e-9, atol=1e-12)


def test_a_tied_tables_gradient_matches_finite_differences():
    assert [p.name for p in TIED.network().parameters if 300 in p.shape] == ["0.table"]
    findings = check_gradients(TIED.network(), TIED.examples())
    assert findings and not failures(findings)


GPU = [pytest.param("cuda", each, marks=pytest.mark.gpu) for each in ("float32", "bf16")]


@pytest.mark.parametrize(("device", "precision"), [("cpu", "float32"), ("emulated", "bf16"), *GPU])
def test_slices_of_a_tied_head_agree_on_each_back_end(device, precision, cut, compiling):
    cut(TIED)
    assert not replace(TIED, rows=4).disagreements(backend_for(device, precision))


def test_no_two_slices_of_logits_are_held_at_once(cut):
    class Measuring(CpuBackend):
        def compile(self, plan: Plan, tune=False):
            operations = plan.operations()
            sizes.append(lay_out([tensors_of([each]) for each in operations], Aliases(operations))[1])
            return super().compile(plan)

    case, sizes = LanguageCase("embedding: 2, softmax", (50, 1), 1000, tokens=1000, rows=4), []
    cut(case)
    summarising_scorer(case.trainer(Measuring()).engine, case.examples(), (1,))
    assert len(sizes) >= 2 and max(sizes) < 4 * (4 * 50 * 1000) / 8


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (Case("dense: 3, softmax: {tied: true}"), "needs running text"),
        (LanguageCase("embedding: 4, dense: 5, softmax: {tied: true}"), "width of 4, but is given 5"),
        (LanguageCase("embedding: 4, {softmax: {tied: true}, frozen: true}"), "belongs to the embedding"),
        (LanguageCase("embedding: 8, attention: {heads: 4, key_heads: 3}, softmax"), "cannot share 3"),
        (
            LanguageCase("embedding: 8, attention: {heads: 4, rotary: false, rotary_base: 9}, softmax"),
            "no effect",
        ),
    ],
)
def test_what_cannot_be_built_is_refused(case, cause):
    with pytest.raises(ConfigError, match=cause):
        case.network()
