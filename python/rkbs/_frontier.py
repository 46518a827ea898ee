"""The newest peaks of a solve, from which its searches breed."""

from collections import deque

import numpy as np

from ._checks import Array
from ._found import Found, joined
from ._search import Search

_MEMORY = 8  # searches
_SIZE = 24  # peaks
_NEW, _APART = 0.1, 0.2  # relative distances between values on the data


class Frontier:
    """The highest peaks that recent searches were the first to see.

    The solve has flattened g around the peaks that it knows, but not around these. Where an atom
    has several units, changing one of them is then the likeliest way to a higher peak.
    """

    def __init__(self) -> None:
        self.recent: deque[Found] = deque(maxlen=_MEMORY)

    def parents(self, search: Search, others: Array) -> Array:
        """`others`, and the frontier repeated until it is two thirds of the whole."""
        if not self.recent:
            return others
        best = search.distinct(joined(list(self.recent)), _APART, _SIZE).thetas
        return np.concatenate([others, np.resize(best, (2 * len(others), best.shape[1]))])

    def update(self, search: Search, found: Found, known: Array) -> None:
        """Takes a search's peaks, the highest first."""
        seen = np.concatenate([known, *(each.thetas for each in self.recent)])
        new = search.unlike(found, seen, _NEW).take(slice(2 * _SIZE))
        if len(new.thetas):
            self.recent.append(new)
