"""Outputs that the host holds are scored as those of a network on a back end are."""

import numpy as np
import pytest

from nettrain.backends.compiled import CompiledBackend
from nettrain.engine import Engine, Predictor, Scorer
from nettrain.engine.checking import random_weights
from nettrain.engine.inference import batch_size
from nettrain.engine.inference.outputs import OutputScorer
from nettrain.network import Ensemble, Network
from tests.cases import Case, backend_for

HEADS = {
    "two classes": Case("softmax", classes=2),
    "three classes": Case("softmax: {class_weights: balanced}"),
    "numbers": Case("mse"),
    "logs": Case("mae", log=True),
    "tags": Case("multilabel"),
    "quantiles": Case("quantile", targets=1),
}


@pytest.mark.parametrize("where", ["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", HEADS)
def test_an_average_of_members_outputs_is_the_ensembles(name, where):
    network, examples = HEADS[name].network(), HEADS[name].examples()
    head, signature = network.head, network.signature
    ensemble = Ensemble([Network(network.entries, signature, f"member{at}.") for at in range(3)], [1 / 3] * 3)
    ensemble.shares = shares = (0.7, 0, 0.3)
    engine = Engine(ensemble, backend_for(where))
    engine.load(random_weights(ensemble, seed=0))
    members = [Engine(member, backend_for("cpu")) for member in ensemble.members]
    for member in members:
        member.load(engine.weights())

    output_scorer = OutputScorer(head, signature.target, examples)
    mean = output_scorer.average(
        [Predictor(each, Predictor.HEAD_OUTPUT).outputs(examples) for each in members], shares
    )
    right = np.average([Predictor(each).outputs(examples) for each in members], axis=0, weights=shares)
    np.testing.assert_allclose(Predictor(engine).outputs(examples), right, atol=1e-5)
    np.testing.assert_allclose(output_scorer.predict(mean), head.restore(right, signature.target), 1e-5, 1e-5)
    found, right = output_scorer.score(mean), Scorer(engine, examples, (1,)).score()
    assert found.pop("mistakes", None) == right.pop("mistakes", None)
    assert found == pytest.approx(right, rel=1e-5)


def test_an_ensemble_predicts_the_same_when_each_thread_has_a_batch(compiling, monkeypatch):
    monkeypatch.setattr(batch_size, "MOST_ROWS", 256)
    one, examples = HEADS["three classes"].network(), HEADS["three classes"].examples()
    examples = examples.take(np.arange(1100) % len(examples))
    ensemble = Ensemble([Network(one.entries, one.signature, f"{at}/") for at in range(2)], [0.3, 0.7])

    def predicted(threads):
        engine = Engine(ensemble, CompiledBackend(threads))
        engine.load(random_weights(ensemble, seed=0))
        outputs = (predictor := Predictor(engine)).outputs(examples)
        assert [step.rows for step in predictor._steps.values()] == [256 * threads]
        return outputs

    np.testing.assert_array_equal(predicted(4), predicted(1))
