"""Labels that heads name themselves, as the data's settings take them."""

from dataclasses import replace

from nettrain.data.settings import DataSettings
from nettrain.data.targets.settings import TargetSettings
from nettrain.layers import Head, NearestNeighbors, Softmax
from nettrain.layers.heads.options import HeadOptions
from nettrain.layers.heads.pixels import PixelSoftmax
from nettrain.network import Entry
from nettrain.spec import Goal

LABEL_KEYS = ("label", "classes", "tags", "target")  # under `data`, or on a head


def with_labels_on_heads(
    data: DataSettings, network: tuple[Entry, ...]
) -> tuple[DataSettings, tuple[Entry, ...]]:
    """Where one of several heads learns `data.label`, that becomes its own, so that a row may lack it."""
    heads = {at: entry.layer for at, entry in enumerate(network) if isinstance(entry.layer, Head)}
    learning = [at for at, head in heads.items() if head.learns_labels]
    if data.label is None or len(heads) < 2 or len(learning) != 1 or network[learning[0]].head.name:
        return data, network
    (at,) = learning
    options = replace(network[at].head, **{key: getattr(data, key) for key in LABEL_KEYS})
    data = replace(data, label=None, classes=None, tags=None, target=None)
    return data, (*network[:at], replace(network[at], head=options), *network[at + 1 :])


def with_pixel_head(data: DataSettings, network: tuple[Entry, ...]) -> tuple[Entry, ...]:
    """Under `data.masks`, softmax answers for each pixel."""
    last = network[-1]
    if not data.has_masks or isinstance(last.layer, PixelSoftmax):
        return network
    if type(last.layer) is not Softmax or last.head.name:
        raise last.error("data.masks gives each pixel a class, so the head must be softmax, with no label.")
    return (*network[:-1], replace(last, layer=PixelSoftmax(**vars(last.layer))))


def with_neighbors_goal(network: tuple[Entry, ...], goal: Goal) -> tuple[Entry, ...]:
    """Fills in what a `neighbors` head predicts, if it does not say."""
    head = network[-1].layer
    if not isinstance(head, NearestNeighbors) or head.predicts:
        return network
    if goal not in ("classes", "numbers", "tags"):
        raise network[-1].error(
            "neighbors predicts classes, numbers or tags, and this label is none of them."
        )
    return (*network[:-1], replace(network[-1], layer=NearestNeighbors(predicts=goal, size=head.size)))


def targets_of(data: DataSettings, network: tuple[Entry, ...]) -> tuple[TargetSettings, ...]:
    """One for each head that names its label."""
    entries = [entry for entry in network if entry.head.name]
    for key in LABEL_KEYS if entries else ():
        if getattr(data, key) is not None:
            raise ValueError(
                f"data.{key} is for a head that names no label, but {entries[0].layer.kind} names its own. "
                f"Remove it, or write {key} on a head."
            )
    targets, seen = [], set[object]()
    for entry in entries:
        if twice := seen.intersection(entry.head.columns):
            raise entry.error(f"another head has the label {twice.pop()!r} already. Give it to one alone.")
        seen.update(entry.head.columns)
        try:
            targets.append(_target(entry, entry.head, data))
        except ValueError as error:
            raise entry.error(str(error).removeprefix("data.")) from None
    return tuple(targets)


def _target(entry: Entry, options: HeadOptions, data: DataSettings) -> TargetSettings:
    head = entry.layer
    assert isinstance(head, Head)
    head.check({"data.target": options.target, "data.tags": options.tags}, ValueError)
    replace(data, targets=(), **{key: getattr(options, key) for key in LABEL_KEYS})  # for the checks it makes
    is_log = options.target == "log"
    return TargetSettings(
        head.goal, options.columns, options.classes, options.tags, is_log, data.label_tokens
    )
