import numpy as np
import pytest

from nettrain.optimizers import SGD, AdamW, Muon
from tests.cases import Case, backend_for

NETWORK = "dense: 12, tanh, dense: 4, softmax"  # Its gradients have full rank, so no rounding is magnified.


def first_step(optimizer, rate=0.01, **hparams):
    """Each weight before it, and how it moved."""
    case = Case(NETWORK, shape=(7,), classes=9, rate=rate, hparams={"optimizer": optimizer, **hparams})
    start, end = (case.train(backend_for("cpu"), steps)[1] for steps in (0, 1))
    return start, {name: end[name] - start[name] for name in start}


def test_hidden_matrices_move_as_in_torch_and_the_rest_as_by_adamw():
    torch = pytest.importorskip("torch")
    (start, ours), (_, by_adamw) = (first_step(each, weight_decay=0.5) for each in (Muon(), AdamW()))
    _, downhill = first_step(SGD(), rate=1)
    for name in ours:
        if name not in ("0.weight", "2.weight"):
            np.testing.assert_array_equal(ours[name], by_adamw[name])
            continue
        weight = torch.tensor(start[name], requires_grad=True)
        weight.grad = -torch.tensor(downhill[name])
        torch.optim.Muon([weight], lr=0.01, weight_decay=0.5, adjust_lr_fn="match_rms_adamw").step()
        theirs = weight.detach().numpy() - start[name]  # It iterates in bfloat16.
        assert np.linalg.norm(ours[name] - theirs) < 0.1 * np.linalg.norm(theirs)
