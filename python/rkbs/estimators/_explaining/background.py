"""The background rows against which `explain` computes Shapley values.

They are saved with the function, so they must not copy training rows. They are drawn from a
Gaussian copula instead, which has the quantiles of the training rows and approximately their rank
correlations.
"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from ..._base.checks import Array
from ..._tabular.columns import Columns
from .._data.samples import PROBE_ROWS, QUANTILE_ROWS
from .._data.table import Table


def synthetic_background(table: Table, columns: Columns, count: int, seed: int) -> Array:
    """Returns `count` synthetic rows that are distributed like the table's.

    A missing value is ranked above all other values of its column.
    """
    rng = np.random.default_rng(seed)
    X, _, weights = table.take(rng.permutation(len(table.X))[:QUANTILE_ROWS])
    levels = (np.arange(count) + 0.5) / count
    quantiles = np.column_stack(
        [
            _quantiles(x, weights, levels, column.table is None)
            for x, column in zip(X.T, columns.each, strict=True)
        ]
    )
    # A combination of the rows' normal scores with Gaussian coefficients is a normal vector that
    # has the scores' correlations. The ranks of these vectors put each column's quantiles in order.
    probes = np.nan_to_num(X[:PROBE_ROWS], nan=np.inf)
    scores = ndtri((rankdata(probes, axis=0) - 0.5) / len(probes))
    scores -= np.average(scores, 0, weights[:PROBE_ROWS])
    mixtures = rng.standard_normal((count, len(probes))) * np.sqrt(weights[:PROBE_ROWS])
    ranks = np.argsort(np.argsort(mixtures @ scores, axis=0, kind="stable"), axis=0)
    return np.take_along_axis(quantiles, ranks, axis=0)


def _quantiles(x: Array, weights: Array, levels: Array, numeric: bool) -> Array:
    """Returns a column's weighted quantiles at these levels.

    In a numeric column, a value that only one row has is replaced by an interpolated value near it,
    so that the row's value is not copied.
    """
    values, places, counts = np.unique(x, return_inverse=True, return_counts=True)
    shares = np.cumsum(np.bincount(places, weights)) / weights.sum()
    at, known = np.searchsorted(shares, levels), np.count_nonzero(~np.isnan(values))
    if not numeric or known < 2:
        return values[at]
    between = np.interp(levels, shares[: known - 1], (values[: known - 1] + values[1:known]) / 2)
    return np.where((counts[at] == 1) & (at < known), between, values[at])
