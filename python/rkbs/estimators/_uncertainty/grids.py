"""Measuring the error between the levels of a grid, by leaving out one level at a time.

A held-out row of a grid shares each of its values with training rows, so its error says nothing
about the values in between. Along one axis, the data give the function only at the grid's levels,
which are called knots here. Predicting between them is interpolation in one variable, and its error
is estimated by cross-validation over the knots.
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg
from scipy.special import softmax

from ..._base.checks import Array
from ..._tabular.columns import Columns
from ..._tabular.extrapolation import profiles
from ..._tabular.grid import GridAxis
from .._data.encodings import RESOLUTION
from .._data.samples import MOST_PROFILES, PROFILE_ROWS
from .._data.study import Study
from .evidence import FoldBlend

# These are the least and the largest number of knots on an axis. Fewer leave nothing to validate,
# and more are as good as a continuum.
_KNOTS = (3, 128)
# A column is not an axis of a grid if more than this share of the rows has a value that occurs only
# once. Held-out rows then lie between the knots often enough for the calibration to cover them.
_LONE_ROWS = 0.1
# The error is measured at these fractions of the way from each knot to the next. The midpoint alone
# would miss an error that is antisymmetric about it.
_PLACES = np.array([0.25, 0.5, 0.75])
# The kernels have _LENGTH_SCALES different length scales, from half the median spacing of the knots
# up to _LONGEST times their range. At the longest, a kernel fits a polynomial of low degree.
_LENGTH_SCALES, _LONGEST = 12, 4.0
# This is added to the diagonal of each kernel matrix. With less, the smoothest kernels would fail
# to factorise.
_JITTER = 1e-12


def grid_axes(
    study: Study, columns: Columns, blend: FoldBlend, effects: Array
) -> tuple[GridAxis, ...]:
    """Finds the numeric columns that are axes of a grid, and the error between their knots.

    `effects` is the result of `base_effects`. The bases are tried in the order of their effect,
    largest first, until MOST_PROFILES axes are found.
    """
    rows, axes = study.table.X[study.sample(study.whole, PROFILE_ROWS).rows], []
    shares = (effects / np.where(effects.any(axis=0), effects.max(axis=0), 1.0)).max(axis=1)
    for base in np.argsort(-shares, kind="stable").tolist():
        if not shares[base] or not columns.each[columns.owners[base]].numeric:
            continue
        knots = _knots(study.table.X[:, base])
        if knots is None:
            continue
        between = (knots[:-1, None] + np.diff(knots)[:, None] * _PLACES).ravel()
        points = np.append(knots, between)
        values, places = profiles(blend, rows, base, points), (points - knots[0]) / np.ptp(knots)
        errors = [
            _midway_errors(places, values[:, :, output], len(knots))
            for output in range(effects.shape[1])
        ]
        axes.append(GridAxis(base, knots, np.column_stack(errors)))
        if len(axes) == MOST_PROFILES:
            break
    return tuple(axes)


def _knots(values: Array) -> Array | None:
    """Returns a column's distinct values, or None if the column is not an axis of a grid."""
    values = np.sort(values[~np.isnan(values)])
    if not len(values):
        return None
    bulk = np.ptp(np.quantile(values, (0.1, 0.9)))
    first = np.flatnonzero(np.diff(values, prepend=-np.inf) > RESOLUTION * bulk)
    counts = np.diff(first, append=len(values))
    repeated = np.count_nonzero(counts == 1) <= _LONE_ROWS * len(values)
    return values[first] if repeated and _KNOTS[0] <= len(first) <= _KNOTS[1] else None


def _midway_errors(points: Array, values: Array, count: int) -> Array:
    """Estimates the model's root mean square error midway between each knot and the next.

    The first `count` points are the knots, and the others lie at _PLACES between them. `values` has
    a row for each point and a column for each profile. A profile is the model's prediction for one
    row of the data, as the row's value on this axis varies.

    Gaussian processes with various kernels are fitted to the profiles at the knots, and weighted by
    the likelihood of their leave-one-out errors (Rasmussen and Williams, 2006, section 5.4.2).
    Under each process, the model's expected squared error at a point is the posterior variance plus
    the squared distance between the model and the posterior mean.
    """
    at_knots, between = np.split(values - values[:count].mean(axis=0), [count])
    losses, squared_errors = [], []
    for kernel in _kernels(points[:count], points):
        factor = np.linalg.cholesky(kernel[:, :count] + _JITTER * np.eye(count))
        whitener = scipy.linalg.solve_triangular(factor, np.eye(count), lower=True)
        whitened, cross = whitener @ at_knots, whitener @ kernel[:, count:]
        precisions = np.square(whitener).sum(axis=0)
        left_out = np.square(whitener.T @ whitened).mean(axis=1) / np.square(precisions)
        amplitude = np.mean(left_out * precisions)
        variance = np.maximum(kernel[0, 0] - np.square(cross).sum(axis=0), 0.0)
        bias = np.square(between - cross.T @ whitened).mean(axis=1)
        losses.append(left_out.mean() + np.finfo(float).tiny)
        squared_errors.append(amplitude * variance + bias)
    weights = softmax(-count / 2 * np.log(losses))
    by_cell = (weights @ np.array(squared_errors)).reshape(-1, len(_PLACES))
    # `GridAxis` takes the error between two knots to have the shape of a half sine wave. The result
    # is the height of the wave that has the same sum of squares at _PLACES.
    return np.sqrt(by_cell.sum(axis=1) / np.square(np.sin(np.pi * _PLACES)).sum())


def _kernels(knots: Array, points: Array) -> Iterator[Array]:
    """Yields the kernel matrices between the knots and the points, for each length scale.

    Matérn 3/2 kernels suit kinks, and squared-exponential kernels suit smooth curves. The 1 that is
    added to each allows for an unknown constant mean.
    """
    distances, spacing = np.abs(knots[:, None] - points), np.median(np.diff(knots))
    for length in np.geomspace(spacing / 2, _LONGEST, _LENGTH_SCALES):
        scaled = distances / length
        yield 1 + (1 + np.sqrt(3) * scaled) * np.exp(-np.sqrt(3) * scaled)
        yield 1 + np.exp(-np.square(scaled) / 2)
