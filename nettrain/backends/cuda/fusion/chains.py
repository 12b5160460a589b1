"""Finds runs of work in which no row of the batch needs another, and whose weights are small.

One block can then take a few rows through a whole run, forward and back, without leaving shared memory.
"""

from collections import Counter
from dataclasses import dataclass, field

from nettrain.backends.cuda.card import Card
from nettrain.backends.cuda.fusion.groups import Group, Reshaped
from nettrain.backends.cuda.fusion.own_products import Fused, OwnProduct, goes_by_rows
from nettrain.backends.cuda.layout import Aliases, numpy_type, round_up, shared_pitch
from nettrain.backends.fusion.memory import access_of
from nettrain.backends.fusion.ordering import Access, joint
from nettrain.plan import Tensor, View
from nettrain.plan.operations import ColumnSum, Operation, Watch

Link = Group | OwnProduct

MOST_LINKS = 48


def group_of(link: Link) -> Group:
    return link if isinstance(link, Group) else link.epilogue


def _reads(link: Link) -> list[View]:
    return [view for part in link.parts for view in part.reads]


@dataclass(frozen=True, eq=False)
class Chain:
    links: list[Link] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return group_of(self.links[0]).rows

    @property
    def parts(self) -> list[Operation]:
        return [part for link in self.links for part in link.parts]

    @property
    def products(self) -> list[OwnProduct]:
        return [link for link in self.links if isinstance(link, OwnProduct)]

    def shared(self, block_rows: int) -> dict[Tensor, int]:
        """The tensors that lie in shared memory, each with its number of rows there.

        They are what is passed from link to link, and what comes from outside: all of that is fetched at
        the start, so that no link waits for global memory.
        """
        used: list[Tensor] = []
        for link in self.links:
            group = group_of(link)
            in_registers = {part.written.tensor for part in group.parts} - group.reloaded()
            used += (
                view.tensor for view in _reads(link) if view.picks is None and view.tensor not in in_registers
            )
        whole = {product.matmul.b: round_up(product.matmul.b.rows, 16) for product in self.products}
        by_row = (tensor for tensor in used if tensor.life in ("temporary", "state") and tensor not in whole)
        return {tensor: 1 if tensor.rows == 1 < self.rows else block_rows for tensor in by_row} | whole

    def late_inputs(self) -> list[View]:
        """Rows of the data, such as labels, that are needed after the first link. Held or fed makes no
        difference here, since it must make none to the weights."""
        views = [view for link in self.links[1:] for view in _reads(link)]
        picks = {view.picks for view in views}

        def is_input(view: View) -> bool:
            if view.tensor.life == "feed":
                return len(view.shape) > 1 and view.picks is None and view.tensor not in picks
            return view.tensor.life == "data" and isinstance(view.picks, Tensor) and view.picks.life == "feed"

        return list({(view.tensor, view.start): view for view in views if is_input(view)}.values())

    def shared_bytes(self, block_rows: int) -> int:
        shared = self.shared(block_rows).items()
        tensors = sum(rows * shared_pitch(t.columns) * numpy_type(t).itemsize for t, rows in shared)
        return tensors + sum(block_rows * shared_pitch(view.columns) * 4 for view in self.late_inputs())


def with_chains(steps: list[Fused], aliases: Aliases, card: Card) -> list[Fused | Chain]:
    """Other work in the midst of a chain, such as a weight's gradient, is put off until after it."""
    result: list[Fused | Chain] = []
    chain, put_off, waiting = Chain(), list[Fused](), Access(set(), set())

    def close() -> None:
        result.extend([chain] if chain.products else chain.links)
        result.extend(put_off)

    for step in steps:
        access = access_of(step.parts, aliases)
        if not isinstance(step, Link) or not _is_link(step, aliases, card):
            put_off.append(step)
            waiting = joint([waiting, access])
        elif chain.links and not access.conflicts_with(waiting) and _extends(chain, step, card):
            chain.links.append(step)
        else:
            close()
            chain, put_off, waiting = Chain([step]), [], Access(set(), set())
    close()
    return result


def _is_link(step: Link, aliases: Aliases, card: Card) -> bool:
    if isinstance(step, OwnProduct) and not goes_by_rows(step.matmul, card):
        return False
    for part in group_of(step).operations:
        tally = part.written.tensor.dtype == "float64"
        passing = part.written.tensor.life == "temporary" and not isinstance(part, ColumnSum)
        if not (passing or tally or isinstance(part, Watch)) or isinstance(part.value, Reshaped):
            return False
    # Under another shape, a block's rows would not be its own.
    tensors = (view.tensor for part in step.parts for view in (*part.reads, part.written))
    return all(aliases[tensor] is tensor for tensor in tensors) and _is_sound(Chain([step]), card)


def _extends(chain: Chain, link: Link, card: Card) -> bool:
    same_rows = group_of(link).rows == chain.rows
    return same_rows and len(chain.links) < MOST_LINKS and _is_sound(Chain([*chain.links, link]), card)


def _is_sound(chain: Chain, card: Card) -> bool:
    return _keeps_to_rows(chain) and _fills_all(chain) and chain.shared_bytes(16) <= card.shared_bytes


def _keeps_to_rows(chain: Chain) -> bool:
    """What a block reads beyond its own rows is not also written, or read row by row."""
    whole = {product.matmul.b for product in chain.products}
    views = [view for link in chain.links for view in _reads(group_of(link))]
    picked = {view.tensor for view in views if view.picks is not None}
    by_row = {view.tensor for view in views if view.picks is None}
    by_row |= {product.matmul.a for product in chain.products} | {part.written.tensor for part in chain.parts}
    return by_row.isdisjoint(whole | picked) and whole.isdisjoint(picked)


def _fills_all(chain: Chain) -> bool:
    """Tells whether a chain fills each of its shared tensors whole or not at all.

    A block would lack any parts that were filled elsewhere.
    """
    filled = Counter[Tensor]()
    for view in (part.written for link in chain.links for part in group_of(link).parts):
        filled[view.tensor] += view.columns
    return all(filled[tensor] in (0, tensor.columns) for tensor in chain.shared(16))
