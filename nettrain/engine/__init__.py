"""A network at work: on a back end, over examples."""

from nettrain.engine.engine import Engine
from nettrain.engine.inference.predictor import Predictor
from nettrain.engine.inference.scorer import Scorer
from nettrain.engine.training.hyperparameters import Hyperparameters
from nettrain.engine.training.memory import training_bytes
from nettrain.engine.training.trainer import Trainer
from nettrain.layers.heads.scores import Score

__all__ = ["Engine", "Hyperparameters", "Predictor", "Score", "Scorer", "Trainer", "training_bytes"]
