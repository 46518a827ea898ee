"""The monotonicity constraints on the columns, from the parameter `monotonic_cst`."""

from typing import Any

import numpy as np

from ..._base import checks
from ..._base.checks import Array
from ..._tabular import frames
from ..._tabular.columns import Columns
from .kinds import positions_of


def checked_directions(given: Any, columns: Columns) -> Array | None:
    """Returns 1 (increasing), -1 (decreasing) or 0 (free) for each column, or None if all are 0."""
    if given is None:
        return None
    count = len(columns.each)
    if hasattr(given, "keys"):  # This accepts a pandas series as well as a dict.
        positions = positions_of("monotonic_cst", list(given.keys()), columns.names, count)
        for key, position in zip(dict(given), positions, strict=True):
            if columns.names and str(key) in columns.names and columns.names[position] != str(key):
                raise ValueError(
                    f"monotonic_cst has {key!r}, which is one column's name and another's "
                    f"position. Pass {str(key)!r} for the name, or a list for all the columns."
                )
        if len(set(positions)) < len(positions):
            raise ValueError("monotonic_cst has a column twice, by name and by position.")
        directions = np.zeros(count)
        directions[positions] = checks.real_array("monotonic_cst", list(dict(given).values()))
    else:
        directions = checks.real_array("monotonic_cst", given)
    if directions.shape != (count,) or not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must have 1, 0 or -1 for each of the {count} columns, or map names or "
            f"positions to those, got {given!r}."
        )
    for j in np.flatnonzero(directions).tolist():
        if columns.each[j].table is not None:
            raise ValueError(
                f"monotonic_cst gives a direction to {frames.label(columns.names, j)}, which is "
                "categorical, and so has no order. Convert it to numbers, or leave it free."
            )
    return directions if directions.any() else None


def without_cycles(columns: Columns, directions: Array | None) -> Columns:
    """Removes the periodic features of each monotone date column."""
    if directions is None:
        return columns
    pairs = zip(columns.each, directions, strict=True)
    each = (column._replace(periods=(), clock=None) if sign else column for column, sign in pairs)
    return Columns(tuple(each), columns.named)
