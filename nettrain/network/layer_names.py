"""What `--layer` may call a layer: whatever `describe` prints for it, unless that fits several."""

from collections import Counter
from collections.abc import Mapping, Sequence

from nettrain.network.entries import Link


def layer_names(links: Sequence[Link], configured: Mapping[str, str]) -> dict[str, str]:
    """Maps each name to a layer's path. The names that the config itself gives have the last word."""
    # The number of a `repeat`, of one of its rounds or of a pretrained network stands for its last layer.
    numbers = {
        link.path.rsplit(".", cuts)[0]: link.path
        for link in links
        for cuts in range(link.path.count(".") + 1)
    }
    kinds = _unique([(link.entry.layer.kind, link.path) for link in links])
    inner = _unique([(link.entry.name, link.path) for link in links if link.entry.name])
    return kinds | numbers | inner | dict(configured)


def _unique(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    counts = Counter(name for name, _ in pairs)
    return {name: path for name, path in pairs if counts[name] == 1}
