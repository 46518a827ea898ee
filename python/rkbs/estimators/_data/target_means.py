"""Target encoding: the mean of the targets by level, for a category of many levels."""

from typing import Any, NamedTuple

import numpy as np

from ..._base.checks import Array
from ..._base.rows import sums_by
from ..._tabular.columns import Columns
from .._columns.categories import FLAGS
from .folds import Fold
from .table import Indices, Subset, Table

# The variance between the levels' true means is taken to be at least this share of the variance
# within a level.
_LEAST_SIGNAL = 0.02
# Cross-fitting splits the rows into this many blocks, so that each row's mean uses most other rows.
_BLOCKS = 5


class FoldMeans(NamedTuple):
    """The target means as each fold computes them from its own training rows.

    Attributes:
        bases: The indices of the bases that hold target means.
        values: For each fold, the values of these bases on all rows of the table.
    """

    bases: Indices
    values: list[Array]


def with_target_means(
    columns: Columns,
    table: Table,
    folds: list[Fold],
    groups: Indices,
    exposures: Array | float = 1.0,
) -> tuple[Columns, Array, FoldMeans | None]:
    """Adds target means to the bases of each category that has more than `FLAGS` levels.

    The means are cross-fitted: a training row gets the means of other training rows, so that its
    bases leak neither its own target nor a held-out one. scikit-learn's TargetEncoder cross-fits
    too, but supports neither weights nor groups. If the targets are rates, the rows are also
    weighted by their `exposures`.

    Returns:
        The columns, which hold the means of all rows for use in prediction; the table's bases, with
        cross-fitted means; and each fold's means, or None if no category has enough levels.
    """
    many = [j for j, column in enumerate(columns.each) if len(column.levels) > FLAGS]
    if not many:
        return columns, columns.bases(table.X), None
    each, coded = list(columns.each), []
    exposed = table._replace(weights=table.weights * exposures)
    for j in many:
        levels, flags = len(each[j].levels), each[j].table
        assert flags is not None
        codes = np.nan_to_num(table.X[:, j], nan=levels + 1).astype(np.intp)
        each[j] = each[j]._replace(table=np.hstack([flags, _means(codes, exposed, len(flags))]))
        coded.append((codes, len(flags)))
    columns, outputs = Columns(tuple(each), columns.named), table.Y.shape[1]
    places = np.concatenate([np.flatnonzero(columns.owners == j)[-outputs:] for j in many])

    def known_to(training: Subset) -> Array:
        weights = sums_by(training.rows, training.weights, len(table.X))
        seen = table._replace(weights=weights * exposures)
        return np.hstack([_cross_fitted(*each, seen, groups % _BLOCKS) for each in coded])

    bases = columns.bases(table.X)
    bases[:, places] = known_to(Subset.of(table.weights))
    return columns, bases, FoldMeans(places, [known_to(fold.train) for fold in folds])


def _cross_fitted(codes: Indices, count: int, table: Table, blocks: Indices) -> Array:
    """Returns the mean for each row's level, computed without the rows of its own block.

    A row of weight 0, such as a held-out row, gets the mean from all blocks.
    """
    means = _means(codes, table, count)[codes]
    for block in range(_BLOCKS):
        inside = (blocks == block) & (table.weights > 0)
        others = table._replace(weights=table.weights * ~inside)
        means[inside] = _means(codes, others, count)[codes[inside]]
    return means


def _means(codes: Any, table: Table, count: int) -> Array:
    """Returns each level's mean target minus the overall mean, shrunk towards 0.

    The result has `count` rows, laid out as in `Column.table`.
    """
    weights = table.weights
    if not weights.any():
        return np.zeros((count, table.Y.shape[1]))
    winsorising_limits = np.quantile(table.Y[weights > 0], (0.001, 0.999), axis=0)
    Y = np.clip(table.Y, *winsorising_limits)
    Y = Y - np.einsum("j,jk", weights, Y) / weights.sum()
    totals = sums_by(codes, weights, count)[:, None]
    means = np.column_stack([sums_by(codes, weights * y, count) for y in Y.T]) / (totals + 1e-300)
    # The shrinkage is empirical Bayes, from the variances `within` and `between` the levels.
    # `noise` is the reciprocal of a level's effective number of rows, so the sampling variance of
    # its mean is `within * noise`.
    noise = sums_by(codes, weights**2, count)[:, None] / (totals**2 + 1e-300)
    freedom = max(weights.sum() - (totals * noise).sum(), 1e-300)
    within = np.einsum("j,jk", weights, np.square(Y - means[codes])) / freedom
    between = (totals * (means**2 - within * noise)).sum(axis=0) / weights.sum()
    between = np.maximum(between, _LEAST_SIGNAL * within) + 1e-300
    means *= between / (between + within * noise)
    means[-2] = 0  # Rare and unseen values share this row, and get the overall mean.
    return means
