"""Finds runs of work in which no row of the batch needs another, and whose weights are small.

One block can then take a few rows through a whole run, forward and back, without leaving shared memory.
"""

from collections import Counter
from dataclasses import dataclass, field

from nettrain.backends.cuda.fusion import Group, Reshaped, access_of
from nettrain.backends.cuda.layout import Homes, numpy_type, round_up, shared_pitch
from nettrain.backends.cuda.ordering import Access, joint
from nettrain.backends.cuda.own_products import OwnProduct, goes_by_rows
from nettrain.backends.cuda.routines import reloaded
from nettrain.backends.cuda.tasks import Card, Task
from nettrain.plan import Tensor, View
from nettrain.plan.operations import ColumnSum, Operation, Watch

Link = Group | OwnProduct

MOST_LINKS = 48
STATIC_SHARED_BYTES = 12 << 10  # what other routines of the same kernel may declare


def group_of(link: Link) -> Group:
    return link if isinstance(link, Group) else link.epilogue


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

        They are what is passed from link to link, and what comes from outside: all that is fetched at the
        start, so that no link waits for global memory.
        """
        shared: dict[Tensor, int] = {}
        for link in self.links:
            own = {part.written.tensor for part in group_of(link).parts}
            views = (view for part in link.parts for view in part.reads if view.picks is None)
            read = [view.tensor for view in views if view.tensor not in own and view.tensor.life in ("temporary", "state")]
            for tensor in [*read, *(tensor for tensor in reloaded(group_of(link)) if tensor.life == "temporary")]:
                shared[tensor] = 1 if tensor.rows == 1 < self.rows else block_rows
        whole = {product.matmul.b: round_up(product.matmul.b.rows, 16) for product in self.products}
        # The whole matrices come last: a product of 8 rows reads on into the 8 that would follow.
        return {tensor: rows for tensor, rows in shared.items() if tensor not in whole} | whole

    def late_picks(self) -> list[View]:
        """Rows of the data, such as labels, that are needed only after the first link."""
        views = (view for link in self.links[1:] for part in link.parts for view in part.reads)
        picked = (view for view in views if isinstance(view.picks, Tensor) and view.picks.life == "feed")
        return list({(view.tensor, view.start): view for view in picked if view.tensor.life == "data"}.values())

    def shared_bytes(self, block_rows: int) -> int:
        shared = self.shared(block_rows).items()
        tensors = sum(rows * shared_pitch(t.columns) * numpy_type(t).itemsize for t, rows in shared)
        return tensors + sum(block_rows * shared_pitch(view.columns) * 4 for view in self.late_picks())


def with_chains(
    steps: list[Group | OwnProduct | Task], homes: Homes, card: Card
) -> list[Group | OwnProduct | Chain | Task]:
    """Other work in the midst of a chain, such as a weight's gradient, is put off until after it."""
    result: list[Group | OwnProduct | Chain | Task] = []
    chain, put_off, waiting = Chain(), list[Group | OwnProduct | Task](), Access(set(), set())

    def close() -> None:
        result.extend([chain] if chain.products else chain.links)
        result.extend(put_off)

    for step in steps:
        access = access_of(step.parts, homes)
        if isinstance(step, Task) or not _is_link(step, homes, card):
            put_off.append(step)
            waiting = joint([waiting, access])
        elif chain.links and not access.conflicts_with(waiting) and _extends(chain, step, card):
            chain.links.append(step)
        else:
            close()
            chain, put_off, waiting = Chain([step]), [], Access(set(), set())
    close()
    return result


def _is_link(step: Link, homes: Homes, card: Card) -> bool:
    if isinstance(step, OwnProduct) and not goes_by_rows(step.matmul, card):
        return False
    for part in group_of(step).operations:
        tally = part.written.tensor.dtype == "float64"
        passing = part.written.tensor.life == "temporary" and not isinstance(part, ColumnSum)
        if not (passing or tally or isinstance(part, Watch)) or isinstance(part.value, Reshaped):
            return False
    # Under another shape, a block's rows would not be its own.
    tensors = (view.tensor for part in step.parts for view in (*part.reads, part.written))
    return all(homes[tensor] is tensor for tensor in tensors) and _is_sound(Chain([step]), card)


def _extends(chain: Chain, link: Link, card: Card) -> bool:
    same_rows = group_of(link).rows == chain.rows
    return same_rows and len(chain.links) < MOST_LINKS and _is_sound(Chain([*chain.links, link]), card)


def _is_sound(chain: Chain, card: Card) -> bool:
    """It fits, and whatever a block reads beyond its own rows is left alone by the chain."""
    whole = {product.matmul.b for product in chain.products}
    picked = {view.tensor for part in chain.parts for view in part.reads if view.picks is not None}
    by_row = {product.matmul.a for product in chain.products}
    by_row |= {view.tensor for link in chain.links for part in group_of(link).parts for view in part.reads if view.picks is None}
    written = {part.written.tensor for part in chain.parts}
    apart = whole.isdisjoint(by_row | written | picked) and picked.isdisjoint(by_row | written)
    # Of a tensor that is filled part by part, a block would lack the parts that were filled elsewhere.
    filled = Counter[Tensor]()
    for view in (part.written for link in chain.links for part in group_of(link).parts):
        filled[view.tensor] += view.columns
    complete = all(filled[tensor] in (0, tensor.columns) for tensor in chain.shared(16))
    return apart and complete and chain.shared_bytes(16) <= card.shared_bytes - STATIC_SHARED_BYTES
