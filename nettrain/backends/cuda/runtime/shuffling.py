"""Looks up shuffled row numbers on the card. On the host that takes a tenth of a small network's epoch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nettrain.backends.base import Shuffled
from nettrain.backends.cuda.layout import numpy_type
from nettrain.backends.cuda.runtime.records import Records
from nettrain.backends.cuda.tasks import THREADS, source_file
from nettrain.plan import Tensor

if TYPE_CHECKING:
    from nettrain.backends.cuda.runtime.gpu import Gpu

BLOCKS = 32
SOURCE = f"constexpr int THREADS = {THREADS}, BLOCKS = {BLOCKS};\n{source_file('shuffle.cuh')}"
WORD = 4  # bytes, of a row number and of a scalar


class Shuffler:
    """Fills a buffer whose feeds are the row numbers and some scalars."""

    def __init__(self, gpu: Gpu, buffer: Records, row_numbers: Tensor, rows: int) -> None:
        self._gpu = gpu
        self._row_numbers, scalars = row_numbers, [each for each in buffer.offsets if each is not row_numbers]
        assert all(each.size * numpy_type(each).itemsize == WORD for each in scalars)
        offsets = [buffer.offsets[each] // WORD for each in (row_numbers, *scalars)]
        head = [0, 0, 0, rows, row_numbers.size, buffer.stride // WORD, len(scalars), *offsets]  # See Order.
        self._order = np.array(head + [0] * (buffer.steps * len(scalars)), np.int32)
        self._head, values = len(head), self._order[len(head) :].reshape(buffer.steps, len(scalars))
        self._scalars = {each: values[:, at].view(numpy_type(each)) for at, each in enumerate(scalars)}
        self._order_there, self._permutation_there = gpu.zeros(self._order.nbytes), gpu.zeros(rows * WORD)
        self._permutation: Any = None
        self._launch = gpu.compile(SOURCE, exact=True)("kernel0", BLOCKS, 0)
        addresses = [self._order_there.ptr, self._permutation_there.ptr, buffer.start]
        self._replay = gpu.record([(self._launch, addresses, [])])  # It costs the host less than a launch.

    def send(self, feeds: Mapping[Tensor, Any], first: int, steps: int) -> None:
        shuffled: Shuffled = feeds[self._row_numbers]
        if shuffled.permutation is not self._permutation:
            self._permutation = shuffled.permutation
            self._gpu.upload(self._permutation_there.ptr, shuffled.permutation)
        self._order[:3] = steps, shuffled.places[first * self._row_numbers.size], shuffled.turn
        for tensor, values in self._scalars.items():
            values[:steps] = feeds[tensor][first : first + steps]
        self._gpu.upload(self._order_there.ptr, self._order[: self._head + steps * len(self._scalars)])
        self._replay()
