"""Every kind of target, by its goal."""

from nettrain.data.targets import classes, masks, numbers, several, tags, transcripts  # noqa: F401  (they register)
from nettrain.data.targets.base import TARGETS, Target

__all__ = ["TARGETS", "Target"]
