"""Many networks trained at once: each of some settings on each fold of the rows, and a blend of the best."""

from nettrain.engine.folds.layout import Layout, Setting
from nettrain.engine.folds.trainer import FoldTrainer

__all__ = ["FoldTrainer", "Layout", "Setting"]
