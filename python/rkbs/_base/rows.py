"""Finding the repeated rows of a table."""

import numpy as np
from numpy.typing import NDArray

from .checks import Array


def equal_rows(table: Array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first row of each set of equal ones, and the set of each row.

    The sets come in an order that does not depend on that of the rows. Comparing whole rows as
    bytes is ten times as fast as NumPy's own `unique` along an axis.
    """
    rows = np.ascontiguousarray(table + 0.0)  # which turns -0 into 0
    keys = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize))).ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
