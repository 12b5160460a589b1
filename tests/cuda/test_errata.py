"""cuDNN's faulty engines are left out just where they are faulty."""

import pytest

from nettrain.backends.cuda.images import errata
from nettrain.plan.images import Convolve, WeightGradient
from tests.cases import Case, backend_for


@pytest.mark.parametrize(
    ("capability", "cudnn", "cublas", "forward", "backward"),
    [
        ((12, 0), (9, 13, 0), (13, 1, 1), (58, 63), (58, 63)),
        ((12, 0), (9, 24, 0), (12, 9, 2), (58, 63), (58, 63)),
        ((12, 0), (9, 24, 0), (13, 6, 1), (), ()),
        ((8, 6), (9, 23, 1), (13, 1, 1), (5,), ()),
        ((8, 6), (9, 23, 0), (13, 1, 1), (), ()),
        ((8, 6), (9, 24, 0), (13, 1, 1), (), ()),
        ((9, 0), (9, 23, 1), (13, 1, 1), (), ()),
    ],
)
def test_which_engines_are_faulty(capability, cudnn, cublas, forward, backward):
    faulty = errata.faulty_engines(capability, cudnn, cublas)
    assert (faulty.get(Convolve, ()), faulty.get(WeightGradient, ())) == (forward, backward)


@pytest.mark.gpu
@pytest.mark.card("has_cudnn")
def test_a_faulty_engine_is_never_launched(monkeypatch, tmp_path):
    from nettrain.backends.cuda.images import cudnn

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    launch, engines = cudnn._Problem.launch, []

    def recorded(problem, plan):
        engines.append(problem.graph.get_engine_and_knobs_at_index(plan)[0])
        return launch(problem, plan)

    monkeypatch.setattr(cudnn._Problem, "launch", recorded)
    case = Case("conv: 64, relu, softmax", shape=(12, 12, 64))
    case.trainer(backend_for("cuda", "bf16"))
    usual = engines[0]
    engines.clear()
    kinds = (Convolve, errata.InputGradient, WeightGradient)
    monkeypatch.setattr(cudnn, "faulty_engines", lambda *versions: dict.fromkeys(kinds, (usual,)))
    assert not case.disagreements(backend_for("cuda", "bf16"))
    assert engines and usual not in engines
