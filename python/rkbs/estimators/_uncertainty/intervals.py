"""A regressor's predictive distribution, learned from its held-out predictions."""

from dataclasses import replace

import numpy as np

from ..._base.checks import Array
from ..._tabular.error_model import ErrorModel, Support
from .._data.samples import SAMPLE_ROWS
from .._data.scaling import target_scaling
from .._data.study import Study
from .._data.table import Table
from .._selection.comparison import Selection
from .._tasks.workers import Workers
from .calibration import HeldOut, calibrated, likeliest_nugget
from .dispersion import learned_dispersion
from .evidence import FoldBlend, gaussian_process, predictions_by_fold, training_residuals
from .grids import grid_axes
from .ranges import FAR_ERROR, base_effects, base_ranges, learned_extrapolation
from .unknowns import learned_imputation
from .variance import conditioned, held_out_variances, unconditioned

# A target within this share of the targets' spread from zero counts as zero, since scaling and
# unscaling it adds rounding error.
_ROUNDING = 1e-12


def updated_error_model(error_model: ErrorModel, study: Study) -> ErrorModel:
    """Updates an error model for the rows of a warm start, without calibrating it again.

    The posterior variance, the ranges and the signs of the targets are taken from the new table, so
    that the new rows no longer count as far from the data.
    """
    calibration, (low, high) = error_model.calibration, base_ranges(study)
    posterior = conditioned(calibration.posterior, calibration.process_noise, study, study.whole)
    return replace(
        error_model,
        calibration=replace(calibration, posterior=posterior),
        extrapolation=error_model.extrapolation._replace(low=low, high=high),
        support=_support(study),
    )


def learned_error_model(selection: Selection, workers: Workers) -> ErrorModel:
    """Learns the blend's predictive distribution. docs/intervals.md describes its terms."""
    study, budget = selection.study, workers.budget
    columns, numbers = study.columns, study.numbers
    assert columns is not None
    assert numbers is not None
    Y = study.targets.winsorised(study.table.Y, selection.predictions)
    target_spread = target_scaling(Y, study.table.weights, robust=False)[1]
    target_spread = target_spread * study.targets.spread

    process = gaussian_process(selection, budget)
    noise = process.prior.noise
    posterior = conditioned(unconditioned(process, study.seed, budget), noise, study, study.whole)
    held_out = _held_out(selection, Y, held_out_variances(posterior, noise, study))
    residuals = training_residuals(selection, Y, budget) * study.targets.spread
    nugget = likeliest_nugget(held_out, noise, residuals)
    ceiling = FAR_ERROR * target_spread
    calibration, deviations = calibrated(
        study, held_out, posterior, noise, nugget, ceiling, workers
    )

    unit = np.where(target_spread, target_spread, 1.0)
    blend = FoldBlend(selection, unit, budget)
    excess = np.square(held_out.errors / unit) - np.square(deviations / unit)
    # `blend` predicts at an exposure of 1, so the excess squared errors are rescaled to that
    # exposure too.
    squares = np.square(study.targets.exposures(study.offsets, Y.shape)[held_out.rows])
    table = Table(numbers[held_out.rows], excess / squares, held_out.weights * squares.mean(axis=1))
    imputation = learned_imputation(columns, table, blend, columns.owners[study.used], study.seed)
    effects = base_effects(study, blend)
    extrapolation = learned_extrapolation(study, columns, blend, effects)
    grid = grid_axes(study, columns, blend, effects)
    dispersion = None
    if study.targets.loss.logarithmic:
        by_fold = predictions_by_fold(selection, budget)
        dispersion = learned_dispersion(study, selection.held_out, selection.predictions, by_fold)
    return ErrorModel(
        calibration, unit, imputation, extrapolation, grid, _support(study), dispersion
    )


def _held_out(selection: Selection, Y: Array, variances: Array) -> HeldOut:
    """Returns a random sample of at most SAMPLE_ROWS held-out rows, with their errors."""
    study, (rows, weights) = selection.study, selection.held_out
    errors = (Y[rows] - selection.predictions) * study.targets.spread
    every = HeldOut(rows, weights, study.targets.raw(selection.predictions), errors, variances)
    kept = np.sort(np.argsort(study.sampling_ranks[rows])[:SAMPLE_ROWS])
    return HeldOut._make(each[kept] for each in every)


def _support(study: Study) -> Support:
    """Finds the outputs that are never negative, and the outputs that are zero more than once."""
    Y, rounding = study.targets.raw(study.table.Y), _ROUNDING * study.targets.spread
    zeros = np.count_nonzero(np.abs(Y) <= rounding, axis=0)
    return Support(Y.min(axis=0) >= -rounding, zeros > 1)
