"""The end of the network: one head, or a head for each of several labels."""

from typing import Any

from nettrain.errors import InputError, suggestion
from nettrain.layers import LAYERS, Head
from nettrain.notes import note
from nettrain.recipes.recipe import SHARED, Explained, Recipe, wired
from nettrain.recipes.survey.surveying import Target
from nettrain.spec import Goal

USUAL_HEADS: dict[Goal, str] = {
    "classes": "softmax",
    "numbers": "mse",
    "tags": "multilabel",
    "transcripts": "ctc",
    "masks": "softmax",
    "optional": "index_learner",
}


def goal_of(head: str | None) -> Goal | None:
    """None where the label decides."""
    goals: dict[str, Goal | None] = {
        kind: getattr(layer, "goal", None) for kind, layer in LAYERS.items() if issubclass(layer, Head)
    }
    if head and head not in goals:
        raise InputError(f"--head: there is no head {head!r}. {suggestion(head, goals)}")
    return goals[head] if head else None


def with_heads(recipe: Recipe, targets: list[Target], asked: str | None) -> list[Any]:
    """The whole network."""
    layers, heads = list(recipe.layers), list[Any]()
    if targets[0].goal == "optional":
        layers.append(Explained("The features that `nettrain embed` gives.", {"dense": 128}))
    if targets[1:]:
        layers.append(Explained("Every head reads this.", {"expr": "x", "name": SHARED}))
    for target in targets:
        kind, whose = asked or USUAL_HEADS[target.goal], (f" of {target.column!r}" if target.column else "")
        note(f"The head{whose} is {kind}, because {target.reason}. --head chooses another.")
        if target.skewed:
            key = "`target: log` on its head" if target.column else "`data.target: log`"
            note(
                f"The target{whose} has a long tail of large values. If errors matter in proportion to it, "
                f"set {key}."
            )
        options = {"label": target.column} if target.column else recipe.head
        entry = Explained(f"The head: {target.reason}.", {kind: options} if options else kind)
        heads.append(wired(entry, source=SHARED) if heads else entry)
    return layers + heads
