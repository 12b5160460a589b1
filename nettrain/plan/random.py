"""Counter-based random numbers: the same on every back end, and with no state to store."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.uint32]


def scramble(words: ArrayLike) -> Words:
    """A one-to-one mixing of 32 bits, with MurmurHash3's constants. The CUDA prelude has the same."""
    x = np.array(words, np.uint32, ndmin=1)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        x ^= x >> shift
        x *= np.uint32(factor)
    x ^= x >> 16
    return x


def derive(key: ArrayLike, counter: ArrayLike) -> Words:
    """A new key, or 32 random bits, for each counter."""
    return scramble(scramble(counter) + np.asarray(key, np.uint32))


def key_of(seed: int, purpose: int) -> Words:
    return derive(derive(purpose, seed & 0xFFFFFFFF), (seed >> 32) & 0xFFFFFFFF)


def uniform(bits: Words) -> NDArray[np.float32]:
    """Returns numbers in [0, 1), from the 24 bits that float32 holds exactly."""
    return (bits >> 8).view(np.int32).astype(np.float32) * np.float32(2**-24)


def permutation(key: Words, count: int) -> NDArray[np.int32]:
    # Sorting the numbers with their random bits in front is several times faster than argsort.
    numbers = np.arange(count, dtype=np.uint32)
    tagged = derive(key, numbers).astype(np.uint64) << 32 | numbers
    tagged.sort()
    return tagged.astype(np.int32)
