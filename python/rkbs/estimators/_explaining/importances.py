"""Permutation importance of the raw columns."""

import numpy as np

from ..._base.checks import Array
from ..._function.expansion import Expansion
from ..._tabular.blend import Blend, values_at
from .._data.samples import PROFILE_ROWS

# The number of rows is limited so that all columns together take about this many predictions.
_PREDICTIONS = 20_000


def importances(f: Expansion | Blend, numbers: Array, threads: int | None) -> Array:
    """Returns the mean squared change in f when each column is shuffled, as shares of the total.

    The shares are all 0 if no column changes f. The rows of `numbers` must be in random order,
    since a column is shuffled by shifting it by one row.
    """

    def values(rows: Array) -> Array:
        return (
            values_at(f, rows, threads)
            if isinstance(f, Blend)
            else f(rows, threads).reshape(len(rows), -1)
        )

    rows = numbers[: max(PROFILE_ROWS, _PREDICTIONS // numbers.shape[1])]
    before, moves = values(rows), np.zeros(numbers.shape[1])
    unit = np.ptp(before, axis=0).max() or 1.0
    for j in range(len(moves)):
        shuffled = rows.copy()
        shuffled[:, j] = np.roll(rows[:, j], 1)
        moves[j] = np.square((values(shuffled) - before) / unit).mean()
    return moves / (moves.sum() or 1.0)
