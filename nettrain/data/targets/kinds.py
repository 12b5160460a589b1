"""Every kind of target, by its goal."""

from nettrain.data.targets import (  # noqa: F401  (they register)
    classes,
    future,
    masks,
    numbers,
    several,
    tags,
    transcripts,
)
from nettrain.data.targets.base import TARGETS, Target

__all__ = ["TARGETS", "Target"]
