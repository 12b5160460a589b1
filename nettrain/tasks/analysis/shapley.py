"""Shapley values, as a weighted sum of a function's values on some coalitions of its players."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Coalitions:
    """The empty one comes first and the full one last. Each player's value is `weights @ values`."""

    members: NDArray[np.bool_]  # coalitions × players
    weights: NDArray[np.float64]  # players × coalitions

    @classmethod
    def every(cls, players: int) -> "Coalitions":
        """Gives the exact values."""
        members = np.arange(1 << players)[:, None] >> np.arange(players) & 1 > 0
        share = np.array([1 / (players * math.comb(players - 1, others)) for others in range(players)])
        others = members.sum(axis=1, keepdims=True) - members
        return cls(members, (np.where(members, 1, -1) * share[others]).T)

    @classmethod
    def sampled(cls, players: int, pairs: int) -> "Coalitions":
        """The players join in so many random orders, and in the reverse of each.

        The values add up exactly, and one pair is exact where no three players interact.
        """
        random = np.random.default_rng(0)
        turns = np.array([random.permutation(players) for _ in range(pairs)])
        turns = np.vstack([turns, players - 1 - turns])  # orders × players: when each joins
        joined = turns[:, None, :] < np.arange(players + 1)[:, None]
        members, places = np.unique(joined.reshape(-1, players), axis=0, return_inverse=True)
        places, weights = places.reshape(len(turns), -1), np.zeros((players, len(members)))
        for sign, turn in ((1, turns + 1), (-1, turns)):
            np.add.at(weights, (np.arange(players), np.take_along_axis(places, turn, 1)), sign / len(turns))
        return cls(members, weights)
