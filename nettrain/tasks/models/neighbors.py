"""What a `neighbors` head predicts, where its config does not say."""

from dataclasses import replace

from nettrain.config import Config
from nettrain.config.labels import with_neighbors_goal
from nettrain.layers import NearestNeighbors
from nettrain.notes import note, without_notes


def with_known_goal(config: Config, earlier: Config | None = None) -> Config:
    """Settles a `neighbors` head's goal: that of an `earlier` config's, or what `init` makes of the label."""
    head, before = config.network[-1].layer, earlier and earlier.network[-1].layer
    if not isinstance(head, NearestNeighbors) or head.predicts:
        return config
    if isinstance(before, NearestNeighbors):
        return replace(config, network=with_neighbors_goal(config.network, before.goal))
    from nettrain.recipes.survey.surveying import survey  # Every command would wait for this import.

    with without_notes():
        goal = survey(config.data, None).goal
    note(f"neighbors predicts {goal}, by the look of the label. Its option `predicts` says otherwise.")
    return replace(config, network=with_neighbors_goal(config.network, goal))
