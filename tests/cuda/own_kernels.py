"""For compute-sanitizer's racecheck, which is the judge here: each of our kernels runs once.

cuBLAS and cuDNN are left out. The tool stops with an internal error in some steps that call them.
"""

import pytest

from nettrain.backends.cuda.backend import CudaBackend
from nettrain.backends.cuda.images import narrow
from tests.cases import CASES, PRECISIONS, backend_for
from tests.cuda.test_paths import PATHS

NETWORKS = CASES | {f"{name} path": case for name, (case, _) in PATHS.items()}


@pytest.mark.gpu
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_full_batch_and_the_last_one_run(name, precision, monkeypatch):
    monkeypatch.setattr(narrow, "LEAST_PLACES", 0)
    for least in ("LEAST_REPEATS", "LEAST_GRADIENT_REPEATS"):
        monkeypatch.setattr(narrow, least, 0)  # Images are then staged, and sequences are not.
    monkeypatch.setattr(CudaBackend, "_library_launch", lambda *_: lambda addresses: None)
    trainer = NETWORKS[name].trainer(backend_for("cuda", precision))
    for step in (0, trainer.steps_per_epoch - 1):
        trainer.run(0, step, [0.0])
    trainer.engine.backend.wait()
