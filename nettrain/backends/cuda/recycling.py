"""Lets large temporaries share memory, where one is finished with before the other is begun.

So a step must write every number of a temporary before it reads it. Only the padding stays zero by itself.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from nettrain.backends.cuda.layout import Aliases, byte_count
from nettrain.backends.cuda.tasks import Task
from nettrain.plan import Tensor

# The later user must wait for the earlier. Work on so many bytes fills the card, and would wait anyway.
LEAST_BYTES = 16 << 20


def owners_of(tasks: Sequence[Task], aliases: Aliases) -> dict[Tensor, Tensor]:
    """Returns, for each base that the tasks touch, the first one to use its memory."""
    touched = [dict.fromkeys(aliases[t] for t in task.tensors if t.life != "feed") for task in tasks]
    last_use = {base: place for place, used in enumerate(touched) for base in used}
    owners: dict[Tensor, Tensor] = {}
    free: dict[object, deque[Tensor]] = defaultdict(deque)
    for place, used in enumerate(touched):
        for base in used:
            if base not in owners:
                owners[base] = (
                    free[_layout(base)].popleft() if _shares(base) and free[_layout(base)] else base
                )
        for base in used:
            if _shares(base) and last_use[base] == place:
                free[_layout(base)].append(owners[base])
    return owners


def slots_of(owners: Iterable[Tensor]) -> dict[Tensor, object]:
    """Names the memory of large temporaries alike in all plans, so that a workspace can share it."""
    counts: dict[object, Iterator[int]] = defaultdict(count)
    return {each: (_layout(each), next(counts[_layout(each)])) for each in owners if _shares(each)}


def _shares(tensor: Tensor) -> bool:
    return tensor.life == "temporary" and byte_count(tensor) >= LEAST_BYTES


def _layout(tensor: Tensor) -> object:
    """Returns a key for sharing memory.

    Only tensors that agree in it have their padding, which must stay zero, in the same places.
    """
    return tensor.rows, tensor.columns, tensor.dtype, byte_count(tensor)
