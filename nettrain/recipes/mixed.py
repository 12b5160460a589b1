"""The recipe for several inputs: each one's own recipe is a branch, and a hidden layer reads them all."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nettrain.recipes.folds import blend_keys, refit_keys
from nettrain.recipes.recipe import JOINED, Explained, Keys, Problem, Recipe, held_out_share, plain, wired
from nettrain.spec import INPUT

STRENGTHS = ["x * 1", "x * 0"]
HIDDEN = 96
_FOR_TEXT = ("embedding_updates", "text_rate_factor")


def recipe(problem: Problem, branch_for: Callable[[Problem], Recipe]) -> Recipe:
    width = min(max(problem.outputs, 16), 128)  # of each named input's features
    named = {name: branch_for(replace(problem, name=name)) for name in problem.settings.inputs}
    main = None
    if all(problem.input.shape) or problem.input.embeddings:
        weights = len(STRENGTHS) * width * sum(each.fixed_features for each in named.values())
        main = branch_for(replace(problem, other_weights=weights))
    # Layers that learn from pixels or steps cost most, and so their recipe says how to train.
    costly = [each for each in named.values() if not each.fixed_features]
    leader = (
        min(costly, key=lambda each: plain(each.train["epochs"]))
        if costly
        else main or next(iter(named.values()))
    )
    train = {key: main.train[key] for key in _FOR_TEXT if main and key in main.train} | leader.train

    layers: list[Any] = [*main.layers[:-1], wired(main.layers[-1], name=f"{INPUT}_features")] if main else []
    written: list[list[Any]] = []
    for name, branch in named.items():
        own = plain(branch.layers) if branch.layers in written else branch.layers  # Each comment stands once.
        written.append(branch.layers)
        layers += [wired(own[0], source=name), *own[1:]]
        layers.append({"dense": width, "name": f"{name}_features"})
    parts = [f"{name}_features" for name in named]
    if "folds" in train:
        if len(parts) > 1:
            layers.append({"concat": parts})
        reason = "Few rows let a network learn these features by heart, so the blend also tries without them."
        layers.append(Explained(reason, {"expr": STRENGTHS[0], "name": JOINED}))
        parts = [JOINED]
        train |= blend_keys(plain(train.get("blend", {})) | {f"network.{len(layers) - 1}.expr": STRENGTHS})
    parts = ([f"{INPUT}_features"] if main else []) + parts
    if len(parts) > 1:
        layers.append({"concat": parts})
    layers += [Explained("Learns what the inputs tell only together.", {"dense": max(HIDDEN, width)}), "silu"]

    data: Keys = dict(main.data) if main else {}
    data["inputs"] = data.get("inputs", {}) | {
        name: replace(problem.settings.inputs[name], **each.data) for name, each in named.items()
    }
    if "folds" not in train and problem.goal != "optional":
        data["valid"] = problem.settings.valid or held_out_share(problem.rows)
        train |= refit_keys(problem.settings)
    return Recipe(layers, train, data, leader.head)
