"""The CUDA back end without a card: its kernels run through a C++ compiler, and its products through NumPy.

This tests fusion, generated code, padding and dependencies. It says nothing of the real libraries.
"""

import contextlib
import ctypes
import heapq
import shutil
import types
from collections import defaultdict, deque

import numpy as np
import pytest

from nettrain.backends.cuda.backend import CudaBackend
from nettrain.backends.cuda.card import Card
from nettrain.backends.cuda.layout import numpy_type, pitch, round_up
from nettrain.plan.images import Convolve, InputGradient
from tests.cuda.compiler import compiled

HOPPER, AMPERE = Card((9, 0), 132, 227 << 10), Card((8, 6), 28, 99 << 10)


def emulated_backend(precision="float32", epilogues=True, card=HOPPER):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    backend = PoisonedBackend(lambda tuning: EmulatedCublas(EmulatedGpu(card), epilogues), precision)
    backend.cudnn = EmulatedCudnn()
    return backend


class PoisonedBackend(CudaBackend):
    """A temporary may take over another's memory, so only its padding can be trusted to start as zeros."""

    def _memory(self, tensor, members=1):
        memory = super()._memory(tensor, members)
        if tensor.life == "temporary" and len(tensor.shape) > 1 and tensor.dtype in ("float32", "bf16"):
            copies = array_at(memory.ptr, (members, round_up(tensor.rows), pitch(tensor)), numpy_type(tensor))
            copies[:, : tensor.rows, : tensor.columns] = np.nan
        return memory


class Memory:
    def __init__(self, size):
        # NaN all around, so that a read out of bounds shows.
        self.bytes = np.full(size + 1024, 0xFF, np.uint8)
        start = 256 + -self.bytes.ctypes.data % 256
        self.bytes[start : start + size] = 0
        self.ptr = self.bytes.ctypes.data + start


def array_at(address, shape, dtype):
    size = int(np.prod(shape)) * dtype.itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


class EmulatedGpu:
    name = "emulated GPU"
    kernels_a_module = 10_000
    working = staticmethod(contextlib.nullcontext)
    zeros = Memory

    def wait(self):
        pass

    def __init__(self, card=HOPPER):
        self.card = card

    def free_memory(self):
        return 1 << 32

    def upload(self, address, array):
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def prefetcher(self, address, size, ahead):
        buffers = deque(np.full(size, 0xFF, np.uint8) for _ in range(ahead + 1))

        def deliver(size):
            self.upload(address, buffers[0][:size])
            buffers[0][:] = 0xFF
            buffers.rotate(-1)

        return types.SimpleNamespace(buffer=buffers.__getitem__, deliver=deliver)

    def download(self, places):
        return [array_at(address, (size,), np.dtype(np.uint8)).copy() for address, size in places]

    def pinned(self, size):
        return np.full(size, 0xFF, np.uint8)

    def marker(self):
        return self.wait

    def finish_compiling(self):
        pass

    def clear(self, address, size):
        ctypes.memset(address, 0, size)

    def compile(self, source, exact):
        return compiled(source)

    def record(self, nodes):
        """Always runs the latest node that is ready, so that a missing dependency gives a wrong answer."""
        followers, waiting = defaultdict(list), [len(waits) for _, _, waits in nodes]
        for place, (_, _, waits) in enumerate(nodes):
            for earlier in waits:
                followers[earlier].append(place)
        ready, order = sorted(-place for place, count in enumerate(waiting) if not count), []
        while ready:
            order.append(-heapq.heappop(ready))
            for follower in followers[order[-1]]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    heapq.heappush(ready, -follower)
        return lambda: [nodes[place][0](nodes[place][1]) for place in order]


class EmulatedCublas:
    def __init__(self, gpu, epilogues):
        self.gpu, self.epilogues = gpu, epilogues

    def supports(self, product):
        return self.epilogues

    def launch_of(self, product, addresses, tune):
        matmul, (rows, columns, depth), dtype = product.matmul, product.sizes, numpy_type(product.out)

        def matrices(address, tensor, shape, transposed=False):
            shape = (product.count, *(shape[::-1] if transposed else shape))
            strides = [product.stride(tensor), pitch(tensor), 1]
            whole = array_at(address, (1 + np.dot(np.subtract(shape, 1), strides),), dtype)
            found = np.lib.stride_tricks.as_strided(whole, shape, np.multiply(strides, dtype.itemsize))
            return found.mT if transposed else found

        @np.errstate(all="ignore")
        def launch(addresses):
            a = matrices(addresses[0], matmul.a, (rows, depth), matmul.transpose_a)
            b = matrices(addresses[1], matmul.b, (depth, columns), matmul.transpose_b)
            out = a.astype(np.float32) @ b.astype(np.float32)
            if matmul.bias:
                out += matrices(addresses[3], matmul.bias, (1, columns)).astype(np.float32)
            matrices(addresses[2], product.out, (rows, columns))[...] = (
                np.maximum(out, 0) if product.relu else out
            )

        return launch


class EmulatedCudnn:
    def launch_of(self, call, addresses, tune):
        geometry, place = call.geometry, call.sides.index(call.out)
        (top, left), (down, across), (_, height, width) = geometry.before, geometry.stride, geometry.images

        def launch(addresses):
            dtype = numpy_type(call.out)
            sides = [array_at(at, shape, dtype) for at, shape in zip(addresses, call.shapes, strict=True)]
            x, weight, y = (side.astype(np.float32) for side in sides)
            x = np.pad(x, [(0, 0), *zip(geometry.before, geometry.after, strict=True), (0, 0)])
            (x, weight, y)[place].fill(0)
            for r, s in np.ndindex(geometry.size):
                tap = x[:, r::down, s * geometry.dilation :: across][:, : y.shape[1], : y.shape[2]]
                if call.kind is Convolve:
                    y += tap @ weight[:, r, s].T
                elif call.kind is InputGradient:
                    tap += y @ weight[:, r, s]
                else:
                    weight[:, r, s] = np.einsum("nijk,nijc->kc", y, tap)
            sides[place][...] = (x[:, top : top + height, left : left + width], weight, y)[place]

        return launch
