"""Choosing the values to impute in place of a missing value or an unseen level."""

import numpy as np

from ..._base.checks import Array
from ..._tabular.columns import Columns
from ..._tabular.imputation import Imputation, unknown_cells
from .._data.samples import PROBE_ROWS
from .._data.table import Indices, Table
from .evidence import FoldBlend

# Each column has this many values to impute. Stratified draws of this number give the spread of the
# predictions to within a few percent, and each draw costs one prediction.
_DRAWS = 32
# The prior belief is that the calibration covers none of the variance from an unknown value. It has
# as much weight as this many held-out rows with such a value.
_PRIOR_ROWS = 5


def learned_imputation(
    columns: Columns, table: Table, blend: FoldBlend, used: Indices, seed: int
) -> Imputation:
    """Draws the values to impute for each column, from the column's known values.

    If the training rows had missing values or rare levels, the calibrated variance may already
    cover part of the error that these cause. The share of the draws that is active equals the share
    of the variance that is not covered.

    Args:
        columns: The user's columns.
        table: The held-out rows, with one number for each column. Its targets are the squared
            errors less their calibrated variances.
        blend: The model whose predictions the draws would move.
        used: The columns that the models may use. The others cannot affect a prediction.
        seed: The seed for shuffling each column's draws.
    """
    rng, unknown = np.random.default_rng(seed), unknown_cells(columns, table.X)
    values = np.zeros((2, _DRAWS, len(columns.each)))
    active = np.zeros(values.shape, bool)
    for j in np.unique(used).tolist():
        known = ~unknown[:, :, j].any(axis=0)
        if not known.any():
            continue
        column = table.X[known, j], table.weights[known]
        draws = _stratified(*column, _DRAWS)
        # `kind` is 0 for missing values, and 1 for unseen levels.
        for kind, mask in enumerate(unknown[:, :, j]):
            share = _uncovered_share(columns, table.take(np.flatnonzero(mask)), j, draws, blend)
            count = round(share * _DRAWS)
            places = rng.permutation(_DRAWS)[:count]
            values[kind, places, j] = draws if count == _DRAWS else _stratified(*column, count)
            active[kind, places, j] = True
    return Imputation(values, active)


def _stratified(values: Array, weights: Array, count: int) -> Array:
    """Splits the sorted values into `count` strata of equal weight, and returns their medians."""
    order = np.argsort(values)
    ranks = np.cumsum(weights[order]) / weights.sum()
    return values[order[np.searchsorted(ranks, (np.arange(count) + 0.5) / max(count, 1))]]


def _uncovered_share(
    columns: Columns, table: Table, column: int, draws: Array, blend: FoldBlend
) -> float:
    """Returns the share of the variance from imputing a column that the calibration misses.

    `table` has the held-out rows whose value in the column is unknown. Its targets are their
    squared errors less their calibrated variances. With few rows, the share is shrunk towards 1.
    """
    if not len(table.X):
        return 1.0
    count = min(len(table.X), max(1, PROBE_ROWS // len(columns.each)))
    probed = table.X[np.linspace(0, len(table.X) - 1, count).astype(np.intp)]
    filled = np.repeat(probed, len(draws), axis=0)
    filled[:, column] = np.tile(draws, len(probed))
    predictions = blend(columns.bases(filled)).reshape(len(probed), len(draws), -1)
    imputed = predictions.var(axis=1).mean(axis=0)
    lacking = np.average(table.Y, 0, table.weights).clip(0, imputed)
    measured = np.max(lacking / np.where(imputed, imputed, 1.0))
    return float((len(table.X) * measured + _PRIOR_ROWS) / (len(table.X) + _PRIOR_ROWS))
