"""Robust centres and spreads of columns, and the columns' correlations with the targets."""

from dataclasses import dataclass

import numpy as np

from ..._base.checks import Array
from .samples import PROBE_ROWS


@dataclass(frozen=True)
class _Settings:
    # A spread is capped at this multiple of the standard deviation of a normal distribution with
    # the column's interdecile range. Any excess is due to a heavy tail.
    heavy_tail: float = 1.5
    # An input's spread is at least this share of its standard deviation, so that its tail stays
    # within a network's reach.
    least_spread_share: float = 0.01
    # A robust spread of a target is also capped at this many median absolute deviations, since a
    # decile that lies further out is itself an outlier.
    deviations: float = 5


_SETTINGS = _Settings()

# An input that nearly always has one value gets a spread of at least this share of its range.
# Dividing by its small standard deviation would make its other values huge.
LEAST_FLAG_SPREAD = 0.25
# Quantiles are computed from about this many values in all, which take a twentieth of a second to
# sort.
_SORTED_VALUES = 500_000
_DECILES_APART = 2.563  # The interdecile range of a standard normal distribution.
# These are the relative rounding errors of a long sum, in double and in single precision. A column
# that is meant to be constant can vary by this much.
_ROUNDING, _SINGLE_ROUNDING = 1e-13, 2e-6


def is_rounding(distinct: Array) -> bool:
    """Returns whether these ascending values differ only by rounding error.

    The tolerance of single precision applies if all values are exact in float32 and some are not
    whole numbers.
    """
    extent, size = distinct[-1] - distinct[0], abs(distinct[0])
    if extent > _SINGLE_ROUNDING * size:
        return False
    with np.errstate(over="ignore"):
        single = (distinct.astype(np.float32) == distinct).all() and (distinct % 1).any()
    return bool(single or extent <= _ROUNDING * size)


def input_scaling(X: Array, weights: Array) -> tuple[Array, Array]:
    """Returns each column's centre and spread. The spread of a constant column is 0.

    These are the mean and the standard deviation, with three exceptions. The spread is smaller for
    a heavy tail, which would otherwise squeeze most values into a point. It is larger for a column
    that nearly always has one value, whose other values would otherwise become huge. The centre
    stays within one spread of the median.
    """
    median, cap = _median_and_spread_cap(X, weights)
    mean, spread, extent = _moments(X, weights, median)
    rare = np.maximum(spread, LEAST_FLAG_SPREAD * extent)
    spread = np.where(cap > 0, np.clip(cap, _SETTINGS.least_spread_share * spread, spread), rare)
    return median + np.clip(mean, -spread, spread), spread


def target_scaling(Y: Array, weights: Array, robust: bool) -> tuple[Array, Array]:
    """Returns each target's centre and spread. With `robust`, an outlier's size affects neither."""
    median, cap = _median_and_spread_cap(Y, weights)
    mean, spread, _ = _moments(Y, weights, median)
    for k in np.flatnonzero(spread) if robust else ():
        deviations = np.abs(Y[:, k] - median[k])
        typical = _quantiles(deviations[deviations > 0, None], weights[deviations > 0], 0.5)[0]
        spread[k] = min(spread[k], cap[k] or np.inf, _SETTINGS.deviations * typical)
    return median + np.clip(mean, -spread, spread), spread


def _quantiles(values: Array, weights: Array, levels: float | tuple[float, ...]) -> Array:
    """Returns each column's weighted quantiles, from evenly spaced rows if the table is large."""
    rows = max(PROBE_ROWS, _SORTED_VALUES // values.shape[1])
    stride = -(-len(values) // rows)
    return np.quantile(
        values[::stride], levels, 0, weights=weights[::stride], method="inverted_cdf"
    )


def _median_and_spread_cap(values: Array, weights: Array) -> tuple[Array, Array]:
    """Returns each column's median, and the largest spread that its interdecile range allows."""
    low, median, high = _quantiles(values, weights, (0.1, 0.5, 0.9))
    return median, _SETTINGS.heavy_tail * (high - low) / _DECILES_APART


def _moments(values: Array, weights: Array, median: Array) -> tuple[Array, Array, Array]:
    """Returns each column's mean minus its median, its standard deviation, and its range.

    All three are 0 for a column that is constant up to rounding.
    """
    extent = np.ptp(values, axis=0)
    extent *= extent > _ROUNDING * np.abs(median)
    centred, shares = values - median, weights / weights.sum()
    centred /= _or_one(extent)  # This keeps the squares from overflowing or underflowing.
    mean = np.einsum("j,ji", shares, centred)
    centred -= mean
    deviation = np.sqrt(np.einsum("j,ji,ji->i", shares, centred, centred))
    return mean * extent, deviation * extent, extent


def _or_one(spread: Array) -> Array:
    return np.where(spread > 0, spread, 1.0)


def associations(X: Array, Y: Array) -> Array:
    """Returns a score for each column of X, as in sure independence screening.

    The score sums the squared correlations of every target with the centred column and with its
    absolute value. A missing value counts as the column's mean.
    """
    X, Y = _normalised(X), _normalised(Y)
    return (np.square(X.T @ Y) + np.square(_normalised(np.abs(X)).T @ Y)).sum(axis=1)


def _normalised(columns: Array) -> Array:
    """Returns each column centred and scaled to unit length, or as 0 if it is constant."""
    known = ~np.isnan(columns)
    means = columns.sum(axis=0, where=known) / known.sum(axis=0).clip(min=1)
    centred = np.where(known, columns - means, 0.0)
    centred /= _or_one(np.abs(centred).max(axis=0))  # This keeps the squares from overflowing.
    return centred / _or_one(np.linalg.norm(centred, axis=0))
