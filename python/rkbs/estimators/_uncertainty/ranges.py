"""Estimating the error beyond the range of each column, and after the last date."""

import numpy as np

from ..._base.checks import Array
from ..._tabular.columns import Columns
from ..._tabular.extrapolation import HORIZONS, Extrapolation, straight_trend
from .._data.samples import PROBE_ROWS
from .._data.study import Study
from .evidence import FoldBlend

# Far beyond a column's range, the error is taken to be this many times the spread that the column
# causes in the predictions within its range. The same multiple of the targets' spread is the
# ceiling of the calibrated scale.
FAR_ERROR = 2.0


def base_ranges(study: Study) -> tuple[Array, Array]:
    """Returns the least and the greatest value of each base, or zeros if all are missing."""
    X = study.table.X
    return np.nan_to_num(np.fmin.reduce(X)), np.nan_to_num(np.fmax.reduce(X))


def base_effects(study: Study, blend: FoldBlend) -> Array:
    """Returns each base's root mean square slope times its standard deviation: shape (bases, t).

    The effects are in multiples of the targets' spread, and are capped at 1.
    """
    low, high = base_ranges(study)
    bases = study.table.X[study.sample(study.whole, PROBE_ROWS).rows]
    places = np.ma.masked_invalid((bases - low) / np.where(high > low, high - low, 1.0))
    deviations = np.ma.filled(places.std(axis=0), 0.0) * (high - low)
    effects = np.hypot.reduce(blend.jacobian(bases) * deviations) / np.sqrt(len(bases))
    return np.minimum(effects.T, 1.0)


def learned_extrapolation(
    study: Study, columns: Columns, blend: FoldBlend, effects: Array
) -> Extrapolation:
    """Measures each base's range, the error far beyond it, and the drift along each date.

    `effects` is the result of `base_effects`.
    """
    low, high = base_ranges(study)
    dated = [j for j, column in enumerate(columns.each) if column.kind in ("date", "zoned date")]
    firsts = np.searchsorted(columns.owners, dated)
    dates = np.array(
        [base for base in firsts if high[base] > low[base] and not _split_forward(study, base)],
        np.intp,
    )
    drifts = np.zeros((len(dates), len(HORIZONS), effects.shape[1]))
    for at, base in enumerate(dates):
        drifts[at] = _drift(study, blend, base, low[base], high[base])
    return Extrapolation(low, high, FAR_ERROR * effects, dates, drifts)


def _drift(study: Study, blend: FoldBlend, base: int, first: float, last: float) -> Array:
    """Returns the root mean square change of the model's level over each of the HORIZONS.

    Shuffled folds let a model follow errors that are correlated in time, which it cannot do after
    the last date. The held-out errors therefore understate the error of a forecast.

    The level at a row is the model's prediction minus its linear trend in the date, with the row's
    other columns and the date's cycles held fixed. A model that was trained only up to some date
    would miss how the level changes afterwards. So the variogram of the level gives the added error
    of a forecast from any date, without fitting again. The result has the shape (horizons, t), and
    never falls as the horizon grows.
    """
    dated = study.table.X[~np.isnan(study.table.X[:, base])]
    rows = dated[np.random.default_rng(study.seed).permutation(len(dated))[:PROBE_ROWS]]
    times = (rows[:, base] - first) / (last - first)
    middle, rise = straight_trend(blend, rows, base, first, last)
    levels = blend(rows) - middle - rise * (times[:, None] - 0.5)

    earlier, later = np.nonzero(times[:, None] < times)
    changes = np.square(levels[later] - levels[earlier])
    variogram = np.zeros((len(HORIZONS), levels.shape[1]))
    for at, horizon in enumerate(HORIZONS[1:], 1):
        near = np.abs(np.log2((times[later] - times[earlier]) / horizon)) <= 0.5
        if near.any():
            variogram[at] = changes[near].mean(axis=0)
    return np.sqrt(np.maximum.accumulate(variogram))


def _split_forward(study: Study, base: int) -> bool:
    """Whether most held-out rows are dated after all the training rows of their fold.

    The held-out errors then include the drift already.
    """
    dates = study.table.X[:, base]
    later = [dates[test.rows] > np.fmax.reduce(dates[train.rows]) for train, test in study.folds]
    return bool(np.concatenate(later).mean() > 0.5)
