"""The posterior variance of the blend's Gaussian process, given all rows or one fold's rows."""

import numpy as np
import scipy.linalg

from ..._base.budget import Budget
from ..._base.checks import Array
from ..._tabular.posterior import Posterior
from .._data.samples import PROBE_ROWS, SAMPLE_ROWS
from .._data.study import Study
from .._data.table import Subset
from .evidence import FeaturePrior

# With fewer seconds left than this, a process gets only as many Fourier features as a noisy one.
# The larger number that a noise-free process needs can take this long.
_SECONDS = 3.0


def unconditioned(process: FeaturePrior, seed: int, budget: Budget) -> Posterior:
    """Approximates the prior by random Fourier features, as a posterior that has seen no rows.

    It uses half as many frequencies as the posterior mean usually does, to keep the saved file
    small.

    A process with little noise gets more frequencies, which reach into the tail of the spectrum.
    Each of its rows determines one feature, so without features to spare, the variance between the
    rows would vanish.
    """
    fewest = process.prior._replace(noise=1.0).default_frequency_count // 2
    count = fewest if budget.seconds < _SECONDS else process.prior.default_frequency_count // 2
    frequencies, amplitudes = process.prior.sample_frequencies(count, seed, widened=count > fewest)
    return Posterior(process.ramps, frequencies, amplitudes, np.zeros((0, 2 * count)))


def given_inputs(posterior: Posterior, bases: Array, weights: Array, noise: float) -> Posterior:
    """Conditions the process's prior on rows whose noise has the variances `noise / weights`."""
    design = posterior.fourier_features(bases) * np.sqrt(weights)[:, None]
    # The triangular factor of a QR decomposition gives the same posterior as the design matrix, and
    # never has more rows than columns.
    design = np.asarray(np.linalg.qr(design, "r"))
    # A second QR decomposition gives a Cholesky factor of the Gram matrix plus the noise. Unlike a
    # direct Cholesky factorisation, it cannot fail when the noise is tiny.
    stacked = np.vstack([design.T, np.sqrt(noise) * np.eye(len(design))])
    factor = np.asarray(np.linalg.qr(stacked, "r")).T
    return posterior._replace(explained=scipy.linalg.solve_triangular(factor, design, lower=True))


def conditioned(posterior: Posterior, noise: float, study: Study, rows: Subset) -> Posterior:
    """Conditions the process's prior on a sample of `rows`, and forgets any earlier rows."""
    bases, _, weights = study.sample(rows, SAMPLE_ROWS).within(study.table)
    # The weights are rescaled to sum to the number of all `rows`, which the sample stands for.
    return given_inputs(posterior, bases, weights * len(rows.rows) / weights.sum(), noise)


def held_out_variances(posterior: Posterior, noise: float, study: Study) -> Array:
    """Posterior variance at each held-out row, rescaled to match the model fitted on all rows.

    The final model has more rows than a fold, and so a lower posterior variance, but its errors
    need not be lower. The rescaling keeps that fall in the variance from narrowing the intervals.
    """
    # The ratio of the final variance to a fold's is measured midway between random pairs of rows,
    # where no fold has training data.
    sample = study.table.X[np.argsort(study.sampling_ranks)[:PROBE_ROWS]]
    probes = (sample[:-1] + sample[1:]) / 2
    final, variances = posterior.variance(probes), []
    for train, test in study.folds:
        fold = conditioned(posterior, noise, study, train)
        ratio = np.median(final / fold.variance(probes))
        variances.append(ratio * fold.variance(study.table.X[test.rows]))
    return np.vstack(variances)
