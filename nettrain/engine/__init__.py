"""A network at work: on a back end, over examples."""

from nettrain.engine.engine import Engine
from nettrain.engine.ensemble import EnsembleTrainer
from nettrain.engine.inference import Predictor, Scorer
from nettrain.engine.recipe import Recipe
from nettrain.engine.trainer import Trainer, training_bytes
from nettrain.layers.heads.scores import Score

__all__ = ["Engine", "EnsembleTrainer", "Predictor", "Recipe", "Score", "Scorer", "Trainer", "training_bytes"]
