"""What a search returns."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._checks import Array


class Found(NamedTuple):
    """Points of the parameter space with their values of g, and how many starts led to each."""

    thetas: Array
    values: Array
    hits: NDArray[np.int64]

    @classmethod
    def at(cls, thetas: Array) -> "Found":
        """Starts that have not been climbed yet."""
        return cls(thetas, np.zeros(len(thetas)), np.ones(len(thetas), np.int64))

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_] | slice) -> "Found":
        return Found(self.thetas[rows], self.values[rows], self.hits[rows])

    @property
    def highest(self) -> float:
        return float(self.values.max(initial=0.0))


def joined(parts: list[Found]) -> Found:
    return Found(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
