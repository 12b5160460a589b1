"""A network at work: on a back end, over examples."""

from nettrain.engine.engine import Engine
from nettrain.engine.ensemble import EnsembleTrainer
from nettrain.engine.inference import Predictor, Scorer
from nettrain.engine.recipe import Recipe
from nettrain.engine.scores import Score
from nettrain.engine.trainer import Trainer, training_bytes

__all__ = ["Engine", "EnsembleTrainer", "Predictor", "Recipe", "Score", "Scorer", "Trainer", "training_bytes"]
