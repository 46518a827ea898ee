"""Sets of rows."""

import numpy as np
from numpy.typing import NDArray

from .checks import Array


def sums_by(sets: NDArray[np.intp], values: Array, count: int = 0) -> Array:
    """The sum of the values in each of at least `count` sets."""
    return np.bincount(sets, values, count).astype(float, copy=False)


def equal_rows(table: Array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first row of each set of equal ones, and the set of each row.

    The sets come in an order that does not depend on that of the rows. Comparing whole rows as
    bytes is ten times as fast as NumPy's own `unique` along an axis, and often one column will do.
    """
    first, sets = np.unique(table[:, 0], return_index=True, return_inverse=True)[1:]
    if len(first) == len(table):
        return first, sets
    rows = np.ascontiguousarray(table + 0.0)  # which turns -0 into 0
    keys = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize))).ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
