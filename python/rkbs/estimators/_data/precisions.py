"""Weights for weighted least squares, which are lower for rows that lack an important value.

Where an important input is missing, or holds a code such as 999999, the target is far less
predictable than elsewhere. A model that is tuned to the other rows would interpolate this noise,
and predict badly for new incomplete rows. Incomplete rows are therefore weighted by their relative
precision (inverse variance), which is estimated from the leave-one-out errors of an additive model.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import f as f_distribution

from ..._base.checks import Array
from ..._tabular.parts import features
from .encodings import Encoder
from .samples import SAMPLE_ROWS

# A set of rows gets less weight only if its error variance is more than this many times that of the
# other rows, since a smaller ratio does a fit no harm. An F-test must also find the ratio
# significant at this level.
_LEAST_RATIO, _SIGNIFICANCE = 4.0, 1e-3
# The additive model is fitted this many times, each time with the latest weights. Each fit reduces
# the effect of the noisy rows on the errors of the others.
_REWEIGHTINGS = 3


def row_precisions(encoder: Encoder) -> Array:
    """Returns a factor of at most 1 on the weight of each row of the encoder's table."""
    bases, Y, weights = encoder.table
    groups, precisions = _incomplete_rows(encoder), np.ones(len(Y))
    if not len(groups) or len(Y) < 2 * len(encoder.plain.source):
        return precisions
    ramps = encoder.pieces if len(Y) > 4 * len(encoder.pieces.source) else encoder.plain
    # Incomplete and complete rows are sampled separately, so that rare incomplete rows are kept.
    sides = (np.flatnonzero(groups.any(axis=0) == side) for side in (True, False))
    rows = np.concatenate([each[:: 1 + len(each) // SAMPLE_ROWS] for each in sides])
    design = np.column_stack([features(ramps, bases[rows]), np.ones(len(rows))])
    for _ in range(_REWEIGHTINGS):
        row_weights = weights[rows] / weights.mean() * precisions[rows]
        squares = np.square(_left_out_errors(design, Y[rows], row_weights)).mean(axis=1)
        ratios = [_variance_ratio(squares, group[rows], precisions[rows]) for group in groups]
        precisions = 1 / np.where(groups, np.array(ratios)[:, None], 1.0).max(axis=0)
    return precisions


def _incomplete_rows(encoder: Encoder) -> NDArray[np.bool_]:
    """Returns a row mask for each pattern of missing values and each far value that repeats."""
    X = encoder.table.X
    masks = [np.isnan(X[:, flag.source]) for flag in encoder.flags if not len(flag.knots)]
    for axis in encoder.axes.values():
        masks += [X[:, axis.source] == value for value in np.concatenate(axis.far)]
    return np.array([mask for mask in masks if np.count_nonzero(mask) > 1]).reshape(-1, len(X))


def _left_out_errors(design: Array, Y: Array, weights: Array) -> Array:
    """Returns the leave-one-out errors of a weighted ridge regression.

    The ridge penalty is 1, so it counts as much as one row of weight 1.
    """
    weighted = design * weights[:, None]
    smoother = np.linalg.solve(design.T @ weighted + np.eye(design.shape[1]), weighted.T)
    leverages = np.einsum("ji,ij->j", design, smoother)
    return (Y - design @ (smoother @ Y)) / (1 - leverages)[:, None]


def _variance_ratio(squares: Array, inside: NDArray[np.bool_], precisions: Array) -> float:
    """Returns the ratio of the mean squared error of the rows `inside` to that of the others.

    The other rows' squared errors are first multiplied by their precisions. The result is 1 unless
    the ratio is both large and significant.
    """
    count, others = np.count_nonzero(inside), np.count_nonzero(~inside)
    usual = np.mean((squares * precisions)[~inside]) if count and others else 0.0
    ratio = float(squares[inside].mean() / usual) if usual else 1.0
    clear = ratio > _LEAST_RATIO and f_distribution.sf(ratio, count, others) < _SIGNIFICANCE
    return ratio if clear else 1.0
