"""Lets large temporaries share memory, where one is finished with before the other is begun.

So a step must write every number of a temporary before it reads it. Only the padding stays zero by itself.
"""

from collections import defaultdict, deque
from collections.abc import Sequence

from nettrain.backends.cuda.layout import Homes, byte_count
from nettrain.backends.cuda.tasks import Task
from nettrain.plan import Tensor

# The later user must wait for the earlier. Work on so many bytes fills the card, and would wait anyway.
LEAST_BYTES = 16 << 20


def owners_of(tasks: Sequence[Task], homes: Homes) -> dict[Tensor, Tensor]:
    """For each home that the tasks touch, the first one to use its memory."""
    touched = [dict.fromkeys(homes[t] for t in task.tensors if t.life != "feed") for task in tasks]
    last_use = {home: place for place, used in enumerate(touched) for home in used}
    owners: dict[Tensor, Tensor] = {}
    free: dict[object, deque[Tensor]] = defaultdict(deque)
    for place, used in enumerate(touched):
        for home in used:
            if home not in owners:
                owners[home] = (
                    free[_layout(home)].popleft() if _shares(home) and free[_layout(home)] else home
                )
        for home in used:
            if _shares(home) and last_use[home] == place:
                free[_layout(home)].append(owners[home])
    return owners


def _shares(tensor: Tensor) -> bool:
    return tensor.life == "temporary" and byte_count(tensor) >= LEAST_BYTES


def _layout(tensor: Tensor) -> object:
    """Only tensors that agree in this have their padding, which must stay zero, in the same places."""
    return tensor.rows, tensor.columns, tensor.dtype, byte_count(tensor)
