"""The entries of a config's `network`, and how they are wired into a flat list."""

import math
from collections import ChainMap
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from nettrain.errors import ConfigError, suggestion
from nettrain.layers import Dropout, Expression, Head, Layer, Supervised
from nettrain.layers.base import Size, register
from nettrain.layers.elementwise import FUNCTIONS
from nettrain.layers.formula_parser import point_at_name
from nettrain.layers.heads.options import SEVERAL, HeadOptions
from nettrain.layers.heads.part import Part
from nettrain.layers.heads.several import SeveralHeads
from nettrain.spec import HISTORY, INPUT, PIECES

MOST_LAYERS = 10_000


@dataclass(frozen=True)
class Entry:
    layer: Layer
    name: str | None = None
    source: str | None = None  # `from` in the config
    frozen: bool = False
    rate_factor: float | None = None
    frozen_blocks: int = 0  # `frozen: N` in the config: the first rounds of a repeat, or blocks of a Block
    head: HeadOptions = HeadOptions()
    place: str = field(default="network", compare=False)  # for errors: "file:line"

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.place}: {problem}")

    def inside(self, outer: "Entry", block: int) -> "Entry":
        """Applies the options of the `repeat` or Block that holds this entry.

        `block` counts its rounds from 0.
        """
        factors = [factor for factor in (self.rate_factor, outer.rate_factor) if factor]
        frozen = self.frozen or outer.frozen or block < outer.frozen_blocks
        return replace(self, frozen=frozen, rate_factor=math.prod(factors) if factors else None)


@register("repeat")
@dataclass(frozen=True)
class Repeat(Layer):
    """The entries again and again, with fresh weights. A name inside belongs to one round."""

    times: Size
    layers: tuple[Entry, ...]

    def __post_init__(self) -> None:
        if block := next((each.layer for each in self.layers if isinstance(each.layer, Block)), None):
            raise ValueError(f"{block.kind} cannot be repeated. Put it before the repeat.")


@dataclass(frozen=True)
class Block(Layer):
    """Stands for entries that it makes itself. They see its input, and none of the config's names.

    If it has a name, later entries can read its own named ones as NAME.INNER.
    """

    def entries(self) -> list[Entry]:
        """Raises ValueError if its options do not say enough."""
        raise NotImplementedError

    def block_ends(self) -> list[str]:
        """The name of the last entry of each block that `frozen: N` counts."""
        return []


@dataclass(frozen=True)
class Link:
    """One layer after `repeat` and blocks are written out."""

    entry: Entry
    path: str  # "2", inside a repeat "2.ROUND.ENTRY", or inside a block "2.ENTRY"
    inputs: tuple[str, ...]  # paths, or the names of the data's inputs


def wire(entries: Sequence[Entry], inputs: Collection[str] = ()) -> tuple[list[Link], dict[str, str]]:
    """Every layer in order, and the path that each name outside a `repeat` stands for."""
    if not entries:
        raise ConfigError("network is empty. It needs at least a head, such as softmax.")
    if (count := _count(entries)) > MOST_LAYERS:
        longest = max(entries, key=lambda entry: _count([entry]))
        raise longest.error(
            f"the network has {count:,} layers after repeat, and the limit is {MOST_LAYERS:,}."
        )
    links: list[Link] = []
    names = ChainMap({name: name for name in (INPUT, *inputs)})
    _append(links, entries, names, prefix="", previous=INPUT)
    _check_heads(entries, links)
    read = {path for link in links for path in link.inputs}
    for link in links:
        if link.path not in read and not isinstance(link.entry.layer, Head):
            raise link.entry.error(
                f"nothing reads this {link.entry.layer.kind} entry. Remove it, or give it a name "
                "and use that in a later from, concat or expr."
            )
    if unread := [name for name in inputs if name not in (INPUT, HISTORY, *read)]:
        raise entries[0].error(
            f"no entry reads the input {unread[0]!r}. Give one `from: {unread[0]}`, or take it out of "
            "data.inputs."
        )
    return links, dict(names)


def head_of(entries: Sequence[Entry]) -> Head:
    """The one head, or all of them as one. Raises ConfigError if there is none, or if they do not combine."""
    if not isinstance(entries[-1].layer, Head):
        raise _no_head(entries[-1])
    heads = [(entry, entry.layer) for entry in entries if isinstance(entry.layer, Head)]
    for entry, head in heads:
        if entry.head.label is not None and head.reads_inputs:
            raise entry.error(f"{head.kind} needs no label. Leave it out, or give it to another head.")
        if entry.head.loss_factor != 1 and not heads[1:]:
            raise entry.error("loss_factor weighs one head against others, and there is only one. Remove it.")
    return _several([entry for entry, _ in heads]) if heads[1:] else heads[0][1]


def _several(entries: Sequence[Entry]) -> SeveralHeads:
    parts: dict[str, Part] = {}
    for entry in entries:
        head = entry.layer
        assert isinstance(head, Head)
        if not isinstance(head, Supervised) or head.refusal(SEVERAL):
            raise entry.error(f"{SEVERAL} {head.refusal(SEVERAL)}")
        part = Part(head, entry.head)
        labelled = sum(each.layer.learns_labels for each in entries if isinstance(each.layer, Head))
        if head.learns_labels and labelled > 1 and entry.head.label is None:
            raise entry.error(
                f"{head.kind} is one of several heads, so it needs a label of its own, as in "
                f"`{head.kind}: {{label: COLUMN}}`. A head brings its own dense layer, and no entry reads it."
            )
        if parts.setdefault(part.name, part) is not part:
            raise entry.error(
                f"another head is for {part.name!r} already, and their scores would have one name. Keep one."
            )
    return SeveralHeads(tuple(parts.values()))


def _count(entries: Sequence[Entry]) -> int:
    layers = (entry.layer for entry in entries)
    return sum(
        layer.times * max(_count(layer.layers), 1) if isinstance(layer, Repeat) else 1 for layer in layers
    )


def _append(
    links: list[Link],
    entries: Sequence[Entry],
    names: ChainMap[str, str],
    prefix: str,
    previous: str,
) -> str:
    """Gives the path of the last entry's output."""
    for position, entry in enumerate(entries):
        path, layer = f"{prefix}{position}", entry.layer
        own_input = previous if entry.source is None else _look_up(entry, entry.source, names)
        if isinstance(layer, Repeat):
            if not layer.layers:
                raise entry.error("repeat has no layers. List the entries to repeat under layers.")
            _check_frozen_blocks(entry, layer.times)
            previous = own_input
            for turn in range(layer.times):
                inner = [each.inside(entry, turn) for each in layer.layers]
                previous = _append(links, inner, names.new_child(), f"{path}.{turn}.", previous)
        elif isinstance(layer, Block):
            own = ChainMap({INPUT: own_input, PIECES: PIECES, HISTORY: HISTORY})
            previous = _append(links, _written_out(entry, layer), own, f"{path}.", own_input)
            if entry.name is not None:
                names |= {f"{entry.name}.{name}": own[name] for name in own if name not in (INPUT, PIECES)}
        else:
            _check_reads(entry, names)
            inputs = tuple(
                own_input if name is None else _look_up(entry, name, names) for name in layer.reads()
            )
            links.append(Link(entry, path, inputs))
            previous = path
        if entry.name is not None:
            if entry.name in names:
                raise entry.error(f"the name {entry.name!r} is already taken. Choose another.")
            names[entry.name] = previous
        if isinstance(layer, Head):  # The next entry reads what the head does.
            previous = own_input
    return previous


def _written_out(entry: Entry, block: Block) -> list[Entry]:
    place = f"{entry.place}, inside {block.kind}"
    try:
        entries, ends = block.entries(), block.block_ends()
    except ValueError as error:
        raise entry.error(str(error)) from None
    _check_frozen_blocks(entry, len(ends))
    blocks = accumulate((each.name in ends for each in entries[:-1]), initial=0)
    inner = (replace(each.inside(entry, at), place=place) for each, at in zip(entries, blocks, strict=True))
    # Frozen layers have nothing to regularise, and without noise their outputs can be cached.
    return [
        replace(each, layer=Dropout(0)) if each.frozen and isinstance(each.layer, Dropout) else each
        for each in inner
    ]


def _check_frozen_blocks(entry: Entry, count: int) -> None:
    if entry.frozen_blocks > count:
        raise entry.error(
            f"frozen is {entry.frozen_blocks}, but this {entry.layer.kind} has {count} "
            f"block{'s' if count != 1 else ''}. Give at most that many, or true to freeze all of it."
        )


def _look_up(entry: Entry, name: str, names: ChainMap[str, str]) -> str:
    if name not in names:
        advice = suggestion(name, names)
        raise entry.error(f"{entry.layer.kind} reads {name!r}, but no earlier entry has that name. {advice}")
    return names[name]


def _check_reads(entry: Entry, names: ChainMap[str, str]) -> None:
    layer = entry.layer
    if entry.source is not None and None not in layer.reads():
        raise entry.error(
            f"from has no effect here, since this {layer.kind} names all its inputs. Leave it out."
        )
    if isinstance(layer, Expression):
        _check_formula_names(entry, layer, names)


def _check_formula_names(entry: Entry, layer: Expression, names: ChainMap[str, str]) -> None:
    own = ("x", *layer.params)
    for name in layer.parsed().names:
        if name in own and name in names:
            raise entry.error(f"{name} in this formula could also mean the entry named {name}. Rename that.")
        if name not in own and name not in names:
            advice = f"Call it: {name}(x)." if name in FUNCTIONS else suggestion(name, [*own, *names])
            problem = f"{name!r} is not x, one of params or the name of an earlier entry. {advice}"
            raise entry.error(point_at_name(layer.formula, name, problem))


def _check_heads(entries: Sequence[Entry], links: list[Link]) -> None:
    heads = {link.path: link.entry for link in links if isinstance(link.entry.layer, Head)}
    for path, entry in heads.items():
        if "." in path or not isinstance(entries[-1].layer, Head):
            raise entry.error(f"{entry.layer.kind} is a head, so it must be the network's last entry.")
    for link in links:
        if read := next(filter(heads.__contains__, link.inputs), None):
            raise link.entry.error(
                f"{link.entry.layer.kind} reads the head {heads[read].name!r}, which has no outputs for "
                "other entries. Name the entry below that head, and read that."
            )
    head_of(entries)


def _no_head(last: Entry) -> ConfigError:
    return last.error(
        f"the last entry must be a head, not {last.layer.kind}. "
        "Add softmax for classes, mse for numbers, or index_learner where there are no labels."
    )
