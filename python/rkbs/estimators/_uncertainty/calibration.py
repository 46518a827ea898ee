"""Normalised conformal calibration: a scale for the held-out errors, and their quantiles."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtri, stdtrit

from ..._base.checks import Array
from ..._function.expansion import Expansion, replaced
from ..._space.space import Space
from ..._tabular import parts
from ..._tabular.error_model import Calibration, VarianceFunction
from ..._tabular.frames import LARGEST_VALUE
from ..._tabular.posterior import Posterior
from ..._tabular.quantiles import LOG_ODDS
from .._data.encodings import far_value_ramps
from .._data.folds import Fold, near_copies
from .._data.study import Study
from .._data.table import Indices, Subset, Table
from .._tasks.workers import Workers
from .evidence import gamma_regression

# The noise model, which predicts the size of the errors, is cross-validated on this many folds. A
# few are enough, since it has few choices to make.
_FOLDS = 3
# With fewer independent rows than this, the noise model is a constant, since so few errors would
# show a pattern by chance.
_LEAST_ROWS = 50
# This share of the mean absolute error is added to each absolute error, since the gamma loss takes
# no zeros. In `_sizes`, the typical error is also at least this share of the 90% quantile.
_FLOOR_SHARE = 0.05
# Absolute errors are winsorised at this many times their median. A single huge error would
# otherwise dominate the noise model.
_CAP_MEDIANS = 30
# These are the nuggets to choose from, as multiples of the median posterior variance at a held-out
# row. Even the largest still lets the scale grow in a hole in the data.
_NUGGETS = (0.001, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
# An error of more than this many times its expected size is not put down to chance.
_DEVIATIONS = 2.0
# Student's t is compared with the normal distribution at this quantile, which is the upper end of a
# 90% interval.
_USUAL_LEVEL = 0.95
# The errors may grow as one of these powers of the prediction: they are constant, or grow as the
# errors of counts do, or are proportional to it. A power above 0 must raise the log likelihood by
# more than _POWER_EVIDENCE, which chance seldom does.
_POWERS, _POWER_EVIDENCE = (0.0, 0.5, 1.0), 3.0


class HeldOut(NamedTuple):
    """A sample of the held-out rows. Predictions and errors are in raw units."""

    rows: Indices
    weights: Array
    predictions: Array
    errors: Array
    variances: Array  # The posterior variance at each row, given the training rows of its fold.


def likeliest_nugget(held_out: HeldOut, noise: float, residuals: Array) -> float:
    """Returns the nugget that best explains the sizes of the held-out errors.

    The scale of a row's error is proportional to sqrt(1 + posterior variance / nugget), so a
    smaller nugget makes it grow faster away from the data. The nugget has a log-normal prior around
    `noise`, the noise variance of the Gaussian process.

    Held-out rows say little about the error at a training row, where the posterior variance
    vanishes. So the nugget is kept large enough for the scale there to cover the model's training
    `residuals`.
    """
    sizes, variances, weights = _sizes(held_out.errors), held_out.variances, held_out.weights
    choices = np.multiply(_NUGGETS, np.median(variances))
    expected = np.clip(noise, choices[0], choices[-1])

    def negative_log_posterior(nugget: float) -> float:
        growth = np.sqrt(1 + variances / nugget)
        means, logs = np.average(sizes / growth, 0, weights), np.average(np.log(growth), 0, weights)
        return len(sizes) * (np.log(means).mean() + logs[0]) + np.log(nugget / expected) ** 2 / 2

    typical = np.hypot.reduce(sizes) / np.sqrt(len(sizes))
    misfit = np.max(np.abs(residuals).max(axis=0) / (_DEVIATIONS * typical))
    least = min(misfit, 1.0) ** 2 * np.median(variances)
    return float(max(least, min(choices, key=negative_log_posterior)))


def calibrated(
    study: Study,
    held_out: HeldOut,
    posterior: Posterior,
    process_noise: float,
    nugget: float,
    ceiling: Array,
    workers: Workers,
) -> tuple[Calibration, Array]:
    """Fits a scale to the held-out errors, and takes the quantiles of the standardised errors.

    Args:
        study: The data of the comparison.
        held_out: The held-out rows and their errors.
        posterior: The Gaussian process, conditioned on all rows.
        process_noise: The noise variance of the Gaussian process.
        nugget: The result of `likeliest_nugget`.
        ceiling: For each output, the scale beyond which the posterior variance may not raise it.
        workers: The workers that fit the noise model.

    Returns:
        The calibration, and the standard deviation that it gives to each held-out row.
    """
    rows, weights, predictions, errors, variances = held_out
    variance_function = likeliest_variance_function(study.raw_targets, held_out)
    growth = np.sqrt(1 + variances / nugget) * variance_function(predictions)
    bases = study.table.X[rows]
    table = Table(np.hstack([bases, predictions]), _sizes(errors / growth), weights)
    noise, expected = _noise_model(study, rows, table, workers)
    for ramp in far_value_ramps(study.encoder):
        shares = parts.features(ramp, bases)
        added = _added_noise(np.abs(errors / growth), expected, shares[:, 0].round() == 1)
        if added.any():
            layer = np.ones((len(added), 1)), np.zeros(len(added))
            f = Expansion.from_layers(Space(1, len(added), ()), [layer])
            noise += (parts.Part(ramp, replaced(f, output_scale=added)),)
            expected = expected + shares * added
    standardised = errors / (expected * growth)
    quantiles = np.column_stack([_quantiles(each, weights) for each in standardised.T])
    rms = np.sqrt(np.average(np.square(standardised), 0, weights))
    calibration = Calibration(
        noise, variance_function, posterior, nugget, ceiling, quantiles, rms, process_noise
    )
    return calibration, expected * growth * rms


def likeliest_variance_function(targets: Array, held_out: HeldOut) -> VarianceFunction:
    """Chooses the power of the prediction with which each output's errors grow.

    The power maximises the likelihood of Laplace errors. An output whose targets have both signs
    gets a constant variance function.
    """
    sizes = np.abs(targets)
    signs = np.where(targets.min(axis=0) >= 0, 1.0, np.where(targets.max(axis=0) <= 0, -1.0, 0.0))
    least = sizes.min(axis=0, where=sizes > 0, initial=LARGEST_VALUE)
    floor, weights = np.where(signs, signs * least, 1.0), held_out.weights

    def negative_log_likelihood(power: float) -> Array:
        factors = VarianceFunction(power * np.abs(signs), floor)(held_out.predictions)
        scale = np.average(np.abs(held_out.errors) / factors, 0, weights) + 1 / LARGEST_VALUE
        each = np.log(scale) + np.average(np.log(factors), 0, weights)
        return len(weights) * each + (_POWER_EVIDENCE if power else 0.0)

    best = np.argmin([negative_log_likelihood(power) for power in _POWERS], axis=0)
    return VarianceFunction(np.take(_POWERS, best), floor)


def _added_noise(sizes: Array, expected: Array, far: NDArray[np.bool_]) -> Array:
    """Returns the noise to add at a column's far values, for each output.

    The rows that `far` marks are too few for the noise model to learn from. If their mean absolute
    error is well above what that model expects, the shortfall is added. A mean of so few errors is
    uncertain, so it is first inflated by the ratio of Student's t quantile to the normal quantile.
    """
    if not far.any():
        return np.zeros(sizes.shape[1])
    seen, modelled = sizes[far].mean(axis=0), expected[far].mean(axis=0)
    degrees_of_freedom = max(2, np.count_nonzero(far) - 1)
    inflation = stdtrit(degrees_of_freedom, _USUAL_LEVEL) / ndtri(_USUAL_LEVEL)
    return np.where(seen > _DEVIATIONS * modelled, inflation * seen - modelled, 0.0)


def _sizes(errors: Array) -> Array:
    """Returns the absolute errors, winsorised and made strictly positive."""
    sizes = np.abs(errors)
    typical = np.maximum(np.median(sizes, axis=0), _FLOOR_SHARE * np.quantile(sizes, 0.9, axis=0))
    sizes = np.minimum(sizes, np.where(typical, _CAP_MEDIANS * typical, np.inf))
    return sizes + _FLOOR_SHARE * sizes.mean(axis=0) + 1 / LARGEST_VALUE


def _noise_model(
    study: Study, rows: Indices, table: Table, workers: Workers
) -> tuple[tuple[parts.Part, ...], Array]:
    """Fits a model of the absolute errors, and returns it with its prediction for each row.

    The inputs of `table` are the bases and the blend's predictions at the study's `rows`, and its
    targets are the absolute errors. The returned predictions are out of fold, unless there are so
    few rows that the model is a constant.
    """
    groups = study.groups[rows]
    if len(np.unique(study.groups)) == len(study.groups):
        groups = near_copies(study.table.take(rows))
    distinct, group = np.unique(groups, return_inverse=True)
    if len(distinct) < _LEAST_ROWS:
        whole = Subset.of(table.weights)
        folds, used = [Fold(whole, whole)], study.used[:0]
    else:
        fold = np.random.default_rng(study.seed).permutation(len(distinct))[group] % _FOLDS
        folds = [
            Fold(Subset.of(table.weights * (fold != k)), Subset.of(table.weights * (fold == k)))
            for k in range(_FOLDS)
        ]
        # Unless there are more errors than bases, the noise is learned from the prediction alone.
        bases = study.used if len(study.used) < len(rows) else study.used[:0]
        used = np.append(bases, np.arange(study.table.X.shape[1], table.X.shape[1]))
    return gamma_regression(table, folds, used, groups, study.seed, workers)


def _quantiles(values: Array, weights: Array) -> Array:
    """Estimates the quantiles of a new value from a weighted sample, at the levels of LOG_ODDS.

    Beyond the least and the greatest value of the sample, the tails are taken to be exponential.
    """
    order, each = np.argsort(values), weights.mean()
    places = (np.cumsum(weights[order]) - weights[order] / 2 + each / 2) / (weights.sum() + each)
    levels, middle = expit(LOG_ODDS), np.interp(0.5, places, values[order])
    rarest = np.where(levels < 0.5, places[0], 1 - places[-1]).clip(max=0.4)
    stretch = np.maximum(1.0, np.log(2 * np.minimum(levels, 1 - levels)) / np.log(2 * rarest))
    return middle + stretch * (np.interp(levels, places, values[order]) - middle)
