"""What `reconstruct` is trained against, and the noise that it is to remove."""

from dataclasses import replace

import numpy as np
import pytest

from nettrain.engine import Engine, Trainer
from nettrain.errors import ConfigError
from nettrain.layers.augment import Augment
from nettrain.network import Network
from nettrain.spec import INPUT, InputSpec, Signature
from tests.cases import Case, backend_for, entries_of
from tests.heads.cases import IMAGE

PICTURES = Case("reconstruct", **IMAGE, rows=400, batch_size=100)
STEPS = Case("reconstruct", shape=(8, 4), ragged=True, rows=400, batch_size=100)


def training_score(case, augment, gain, device="cpu"):
    """Of a head that multiplies what it is given by `gain`, and learns nothing."""
    case = replace(case, hparams={"augments": {INPUT: augment}})
    engine, width = Engine(case.network(), backend_for(device)), case.shape[-1]
    engine.load({"0.weight": gain * np.eye(width, dtype="f4"), "0.bias": np.zeros(width, "f4")})
    trainer = Trainer(engine, case.examples(), case.full_hparams())
    trainer.run(0, 0, [0.0] * trainer.steps_per_epoch)
    return trainer.finish_epoch()


@pytest.mark.parametrize("case", [PICTURES, STEPS, replace(PICTURES, shape=(50,))])
def test_noise_is_gaussian_and_spares_the_target(case, device):
    score = training_score(case, Augment(noise=0.5), 1, device)
    assert score["rmse"] == pytest.approx(0.5, rel=0.03)
    assert score["mae"] / score["rmse"] == pytest.approx(np.sqrt(2 / np.pi), rel=0.02)


@pytest.mark.parametrize(
    ("case", "augment"), [(PICTURES, Augment(cutout=3)), (STEPS, Augment(time_mask=3, channel_mask=1))]
)
def test_what_hides_the_input_spares_the_target(case, augment):
    assert training_score(case, augment, 0) == training_score(case, Augment(), 0)
    assert training_score(case, augment, 1)["rmse"] > 0.2


def test_the_target_moves_with_the_picture():
    assert training_score(PICTURES, Augment(shift=2, rotate=20, flip=True, brightness=0.3), 1)["rmse"] < 1e-6


TWO = {INPUT: InputSpec((3,)), "photo": InputSpec((4, 4, 1))}
BOTH = "{flatten: {}, from: photo, name: seen}, concat: [input, seen], "


@pytest.mark.parametrize(
    ("entries", "inputs", "message"),
    [
        (BOTH + "reconstruct", TWO, "`reconstruct: NAME` with input or photo"),
        (BOTH + "reconstruct: foto", TWO, "no input 'foto'. Did you mean"),
        ("embedding: 3, reconstruct", {INPUT: InputSpec((5, 0), tokens=9)}, "has only tokens"),
        ("global_pool, reconstruct", {INPUT: InputSpec((5, 2), ragged=True)}, "features for each step"),
        ("max_pool: 2, reconstruct", {INPUT: InputSpec((6, 2))}, "but receives other steps"),
    ],
)
def test_refusals(entries, inputs, message):
    with pytest.raises(ConfigError, match=message):
        Network(entries_of(entries), Signature(inputs))


def test_one_of_several_inputs_is_named():
    network = Network(entries_of(BOTH + "reconstruct: photo"), Signature(TWO))
    assert [parameter.shape for parameter in network.parameters] == [(19, 16), (16,)]
