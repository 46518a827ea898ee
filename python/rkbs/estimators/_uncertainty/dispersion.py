"""Estimating the dispersion of totals under a log link, by Pearson's statistic on held-out rows."""

import numpy as np

from ..._base.checks import Array
from ..._losses import Gamma, Tweedie
from ..._tabular.dispersion import Dispersion
from .._data.study import Study
from .._data.table import Subset

# The variance is taken to be proportional to the exposure. The alternative is that the exposure
# multiplies the whole total, so that the variance grows as the exposure to Tweedie's power. The
# alternative is chosen only if it is likelier by this many standard errors. Squared errors have
# heavy tails, so the likelihood alone would mislead.
_SIGNIFICANCE = 3.0


def learned_dispersion(
    study: Study, held_out: Subset, predictions: Array, by_fold: Array
) -> Dispersion:
    """Estimates the dispersion of the totals, and the relative error of a predicted rate.

    Args:
        study: The data of the comparison.
        held_out: The held-out rows.
        predictions: The scaled predictions for the held-out rows.
        by_fold: Each fold's predictions for one common sample of rows, of shape (folds, rows, t).
    """
    loss, (rows, weights) = study.targets.loss, held_out
    power = loss.power if isinstance(loss, Tweedie) else 2.0 if isinstance(loss, Gamma) else 1.0
    exposures = study.targets.exposures(study.offsets, study.table.Y.shape)[rows]
    squares = np.square(study.table.Y[rows] - predictions)
    # A row's information about the dispersion is proportional to its expected number of events,
    # such as claims, in the compound Poisson-gamma model.
    information = weights[:, None] * predictions ** (2 - power)

    def fitted(exponent: float) -> tuple[Array, Array]:
        """Fits the dispersion for a variance that grows as this power of the exposure.

        It returns the dispersion, and each row's weighted deviance under normal errors.
        """
        shapes = (predictions / exposures) ** power * exposures**exponent
        dispersion = np.average(squares / shapes, 0, information)
        variances = np.maximum(dispersion * shapes, np.finfo(float).tiny)
        return dispersion, (information * (np.log(variances) + squares / variances)).sum(axis=1)

    gains = fitted(1.0)[1] - fitted(power)[1]
    is_multiplier = gains.sum() > _SIGNIFICANCE * np.linalg.norm(gains - gains.mean())
    exponent = power if power == 2 or is_multiplier else 1.0
    scale = np.sqrt(fitted(exponent)[0]) * study.targets.spread ** (1 - power / 2)
    # This is the jackknife estimate of a predicted rate's relative variance. Each fold leaves out
    # one group of rows.
    jackknife = (len(by_fold) - 1) * (by_fold / by_fold.mean(axis=0)).var(axis=0).mean(axis=0)
    return Dispersion(power, exponent, scale, np.sqrt(jackknife), study.offsets is not None)
