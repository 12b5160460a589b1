"""From a plan's operations to the tasks of one step."""

import math
from collections import Counter
from collections.abc import Callable
from functools import singledispatch

from nettrain.backends.cuda.card import Card
from nettrain.backends.cuda.codegen.calls import call_routine
from nettrain.backends.cuda.codegen.chains import chain_routine
from nettrain.backends.cuda.codegen.groups import BUSY_BLOCKS, group_routine
from nettrain.backends.cuda.codegen.permute import permute_routine
from nettrain.backends.cuda.codegen.tiles import tile_routine
from nettrain.backends.cuda.fusion.chains import Chain, with_chains
from nettrain.backends.cuda.fusion.epilogue_calls import FusedCall
from nettrain.backends.cuda.fusion.epilogues import with_products
from nettrain.backends.cuda.fusion.groups import Group, Reshaped
from nettrain.backends.cuda.fusion.own_products import Fused, OwnProduct, with_epilogues
from nettrain.backends.cuda.fusion.rematerialization import rematerialize
from nettrain.backends.cuda.images import with_images
from nettrain.backends.cuda.layout import Aliases, Members, pitch, round_up
from nettrain.backends.cuda.ready import Ready
from nettrain.backends.cuda.sequences import with_sequences
from nettrain.backends.cuda.tasks import THREADS, Exchange, Kernel, Product, Routine, Task
from nettrain.backends.fusion.groups import Fusable, fuse
from nettrain.backends.fusion.memory import access_of
from nettrain.backends.fusion.ordering import conflicts
from nettrain.plan import Precision, Tensor
from nettrain.plan.operations import AllReduce, Assign, Operation, Permute, Reshape, ScatterAdd

FEW_BLOCKS = 16
FEW_SCATTERED_ROWS = 2048
BUSY_SHARED_BYTES = 28 << 20  # about all that a large card has
MOST_POINTERS = 256  # A kernel's arguments may take 4 KB.


Step = Fused | Chain


def steps_of(
    operations: list[Operation],
    members: Members,
    precision: Precision,
    card: Card,
    supported: Callable[[Product], bool],
) -> list[Step]:
    """The plan, fused as far as it goes."""
    work: list[Fusable | Task] = []
    aliases, operations = members.aliases, with_images(operations, precision, card.has_cudnn)
    operations = with_sequences(operations, precision, card)
    for item in with_products(operations, members.count, precision, card, supported):
        if isinstance(item, Reshape):
            if aliases[item.written.tensor] is item.out:
                work.append(Assign(item.out, Reshaped(item.out.shape, item.source)))
        else:
            work.append(item if isinstance(item, Fusable | Task) else task_of(item))
    rematerialize(steps := fuse(work, aliases, Group), aliases)
    return with_chains(with_epilogues(steps, aliases), aliases, card)


def tasks_of(
    steps: list[Step], aliases: Aliases, card: Card, blocks: int, persistent: bool = False
) -> list[Task]:
    """`blocks` is how many can run at once."""
    users = Counter(base for step in steps for base in access_of(step.parts, aliases).touched)
    tiled = sum(step.matmul.out.size for step in steps if isinstance(step, OwnProduct))

    def needed(tensor: Tensor) -> bool:
        return tensor.life != "temporary" or users[aliases[tensor]] > 1

    # The optimiser's moments, and a weight that the products read only through its rounded copy.
    state = (base for base, count in users.items() if isinstance(base, Tensor) and count == 1)
    private = {tensor for tensor in state if (tensor.life, tensor.dtype) == ("state", "float32")}

    def task(step: Step) -> Task:
        if isinstance(step, OwnProduct) and persistent:  # The tiles of all products must share the blocks.
            share = blocks * step.matmul.out.size / tiled
            return Kernel([tile_routine(step, needed, card, share, private)])
        if isinstance(step, OwnProduct):
            return Kernel([tile_routine(step, needed, card, 2 * blocks)])
        if isinstance(step, FusedCall):
            return Kernel([call_routine(step, needed)])
        if isinstance(step, Chain):
            return Kernel([chain_routine(step, needed, blocks)])
        return Kernel([group_routine(step, needed)]) if isinstance(step, Group) else step

    # Not `map`, which would take a StopIteration from any step for the end, and drop the rest in silence.
    return _side_by_side([task(step) for step in steps], aliases)


@singledispatch
def task_of(operation: Operation) -> Task:
    """Returns the task for an operation that is not fused."""
    raise NotImplementedError(f"the CUDA back end cannot run {type(operation).__name__}")


@task_of.register
def _scatter_add(operation: ScatterAdd) -> Task:
    out, values, picks = operation.written.tensor, operation.values, operation.picks
    vector = 4 if values.size >= BUSY_BLOCKS * THREADS else 1
    vectors = math.ceil(values.columns / vector)
    shape = f"{values.rows}, {vectors}, {vector}, {pitch(values)}, {pitch(picks)}"
    if values.rows > FEW_SCATTERED_ROWS:
        call, blocks, shared = f"scatter_add_many<{shape}, {BUSY_BLOCKS}>", BUSY_BLOCKS, 4 * THREADS
    else:
        call, blocks = f"scatter_add<{shape}>", math.ceil(values.rows * vectors / THREADS)
        shared = 4 * round_up(values.rows)
    body, tensors = f"    {call}(block, t0, t1, t2);", (out, values, picks)
    return Kernel(
        [Routine(body, blocks, tensors, frozenset({out}), headers=("scatter_add.cuh",), shared_bytes=shared)]
    )


task_of.register(Permute, lambda operation: Kernel([permute_routine(operation)]))
task_of.register(AllReduce, Exchange)
task_of.register(Ready, lambda operation: operation.task)


def _side_by_side(tasks: list[Task], aliases: Aliases) -> list[Task]:
    """Joins a kernel to the one before it where it is ready no later, as with several weights' updates."""
    joined: list[Task] = []
    ready = -1  # the last task that the latest kernel waits for
    for task, waits in zip(tasks, conflicts(access_of([task], aliases) for task in tasks), strict=True):
        last, latest = joined[-1] if joined else None, max(waits, default=-1)
        if (
            isinstance(task, Kernel)
            and isinstance(last, Kernel)
            and latest <= ready
            and _go_together(last, task)
        ):
            joined[-1] = Kernel([*last.routines, *task.routines])
        else:
            joined.append(task)
            ready = latest
    return joined


def _go_together(first: Kernel, second: Kernel) -> bool:
    """Whatever waits for one of them must then wait for both, so neither may hold the other up for long."""
    blocks, shared_bytes = first.blocks + second.blocks, max(first.shared_bytes, second.shared_bytes)
    brief = (
        blocks <= BUSY_BLOCKS and blocks * shared_bytes <= BUSY_SHARED_BYTES
    ) or second.blocks <= FEW_BLOCKS
    return (
        brief
        and not (first.cluster or second.cluster)
        and len(first.tensors) + len(second.tensors) <= MOST_POINTERS
    )
