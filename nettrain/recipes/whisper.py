"""The recipe for sounds with a pretrained encoder: a head on Whisper's, which stays frozen."""

import importlib.util
import math
from dataclasses import replace

import numpy as np

from nettrain.data.features.mel import Audio
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.settings import DataSettings
from nettrain.errors import InputError
from nettrain.extras import install_command
from nettrain.network.pretrained import Repository
from nettrain.notes import note
from nettrain.recipes.folds import blend_keys
from nettrain.recipes.photos import STAYS_FROZEN, announced, frozen_recipe
from nettrain.recipes.recipe import Explained, Problem, Recipe, one_digit, power_of_two
from nettrain.recipes.series import EFFORT
from nettrain.storage import hub

MODEL, MELS, FEATURES = Repository("openai/whisper-tiny"), 80, 4 * 384
HIGHEST_RATE = 48_000  # Whisper hears up to 8 kHz, and a faster recorder was bought for what lies far above.
DECAY_FACTORS = 1, 4, 12  # With so many features and few rows, a head easily grows too sure.
MOST_STEPS = 12_000  # Two minutes. Attention's work grows with the square of a sound's length.


def features(audio: Audio, keys: DataSettings | InputSettings) -> Audio | None:
    """Whisper's, for sounds that would otherwise get `audio`. None if it does not suit or cannot be had."""
    if keys.scale or keys.bins or (audio.rate or 0) > HIGHEST_RATE:
        return None
    lack = "This network learns from these sounds alone. A pretrained encoder would probably do far better"
    if not importlib.util.find_spec("huggingface_hub"):
        note(f"{lack}. For that, run this and then init again:\n    {install_command('huggingface_hub')}")
        return None
    try:
        hub.read_architecture(MODEL)
    except InputError as error:
        note(f"{lack}, but init {str(error).splitlines()[0]}")
        return None
    return Audio.of_whisper(MELS, audio.normalize)


def suits(problem: Problem) -> bool:
    audio = problem.keys.audio
    has_features = audio is not None and audio == Audio.of_whisper(MELS, audio.normalize)
    return has_features and bool(np.quantile(problem.lengths, 0.95) <= MOST_STEPS)


def recipe(problem: Problem) -> Recipe:
    if problem.goal == "transcripts":
        return _transcriber(problem)
    layers = [{"pretrained": MODEL, "layers": "all", "frozen": True}, "batch_norm"]
    frozen = frozen_recipe(problem, announced(MODEL, STAYS_FROZEN, layers), FEATURES)
    if "folds" not in frozen.train:
        return frozen
    decays = [one_digit(frozen.train["weight_decay"] * factor) for factor in DECAY_FACTORS]
    return replace(frozen, train=frozen.train | blend_keys({"train.weight_decay": decays}))


def _transcriber(problem: Problem) -> Recipe:
    layers = [
        {"pretrained": MODEL, "pool": "none", "frozen": True},
        {"dropout": 0.2},
        {"gru": {"size": 128 if problem.has_gpu else 64, "bidirectional": True}},
        {"dropout": 0.2},
    ]
    batch_size = power_of_two(math.sqrt(problem.rows) / 2, 8, 64)
    train = {
        "optimizer": Explained("Muon, with a learning rate that falls along a cosine.", "muon"),
        "epochs": math.ceil(max(10, 500 * batch_size / problem.rows) * EFFORT[problem.effort]),
        "batch_size": batch_size,
        "learning_rate": 0.01,
        "weight_decay": 0.05,
    }
    return Recipe(announced(MODEL, STAYS_FROZEN, layers), train)
