"""CTC's loss and gradient against PyTorch's, at sizes where not every path can be tried."""

import numpy as np
import pytest

from nettrain.backends.cpu import CpuBackend
from nettrain.backends.cuda.card import CARDS
from nettrain.plan import Plan, Tensor
from nettrain.plan.ctc import BLANK, LOG_ZERO, NO_PATH, ctc_loss
from nettrain.plan.gradients import backpropagate
from tests.cases import backend_for
from tests.cuda.emulation import emulated_backend

# The steps and the label of each row
SHORT = [(19, [3, 3, 3, 1]), (7, []), (1, [4]), (5, [2, 2, 2]), (4, [2, 2, 2]), (19, [1, 2, 3, 4, 4] * 3)]
LONG = [(300, [1, 2, 3, 4, 4] * 27), (280, [2, 1])]  # More states and steps than a block has threads


def batch_of(rows):
    """Padding is steps that are surely blank."""
    steps, labels = zip(*rows, strict=True)
    logits = np.random.default_rng(0).normal(0, 2, (len(rows), max(steps), 5))
    x = logits - np.logaddexp.reduce(logits, -1, keepdims=True)
    x[np.arange(max(steps)) >= np.c_[list(steps)]] = np.where(np.arange(5) == BLANK, 0, LOG_ZERO)
    return x, np.array([np.pad(label, (0, max(map(len, labels)) - len(label))) for label in labels], int)


def ours(backend, x, picks):
    plan, given = Plan(backend.precision), Tensor(x.shape, life="state")
    loss = ctc_loss(plan, plan.compute(given, "float32"), plan.compute(plan.constant(picks), "int32"))
    ((_, gradient),) = backpropagate(plan, loss, [given])
    results = [plan.assign(Tensor(value.shape, life="state"), value) for value in (loss, gradient)]
    backend.write(given, x)
    backend.compile(plan).run(1, {})
    return map(backend.read, results)


BACKENDS = {
    "numpy": CpuBackend,
    "compiled": lambda: backend_for("cpu"),
    "emulated": emulated_backend,
    "cuda": lambda: backend_for("cuda"),
}


@pytest.mark.parametrize("rows", [SHORT, LONG], ids=["short", "long"])
@pytest.mark.parametrize("backend", [*list(BACKENDS)[:-1], pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_loss_and_gradient_are_torchs(backend, rows, request):
    if backend == "compiled":
        request.getfixturevalue("compiling")
    torch, (x, picks) = pytest.importorskip("torch"), batch_of(rows)
    loss, gradient = ours(BACKENDS[backend](), x, picks)
    steps, given = [row[0] for row in rows], torch.tensor(x, requires_grad=True)
    labels = torch.tensor(picks), steps, [len(row[1]) for row in rows]
    right = torch.nn.functional.ctc_loss(given.transpose(0, 1), *labels, reduction="none", zero_infinity=True)
    right.sum().backward()
    np.testing.assert_allclose(np.where(loss > NO_PATH, 0, loss)[:, 0], right.detach(), rtol=1e-5)
    for row, length in enumerate(steps):
        # PyTorch's gradient includes that of a log softmax. A float32 sum is only as exact as it is small.
        theirs = given.grad[row, :length].numpy() - np.exp(x[row, :length]) * bool(right[row])
        np.testing.assert_allclose(gradient[row, :length], theirs, atol=2e-6 * right[row].item() + 1e-6)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_the_kernels_compile(architecture):
    pytest.importorskip("cuda.bindings.nvrtc")  # The next module needs it.
    from tests.cuda import test_compilation as compiling

    gpu = compiling.CompilingGpu(CARDS[architecture])
    list(ours(compiling.compiling_backend(gpu, "bf16"), *batch_of(SHORT)))
    assert any("::gradient(" in source for source in gpu.sources)
