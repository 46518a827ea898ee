"""The joint normal distribution of the errors at several rows.

Each row has the variance that `ErrorModel.std` gives. The part of that variance that comes from the
noise and from imputation is independent between rows. The rest has the correlations of the
posterior of the blend's Gaussian process. Outputs are independent of each other.
"""

import zlib
from collections.abc import Iterable

import numpy as np

from .._base import checks
from .._base.checks import Array
from .error_model import ErrorModel
from .query import Query


def covariance(error_model: ErrorModel, queries: Iterable[Query]) -> Array:
    """The covariance of all the queries' rows: shape (m, m, t)."""
    batches = [_components(error_model, query) for query in queries]
    independent, correlated, factor = map(np.concatenate, zip(*batches, strict=True))
    shape, rows = (len(factor), *correlated.shape), np.arange(len(factor))
    checks.result_size("The covariance", shape, "Pass fewer rows, or draw samples.")
    result = (factor @ factor.T)[:, :, None] * (correlated[:, None] * correlated)
    result[rows, rows] += np.square(independent)
    return result


def sample(error_model: ErrorModel, queries: Iterable[Query], count: int, seed: int) -> Array:
    """Draws of the targets at all the queries' rows: shape (m, t, count).

    The correlated error comes from random functions that do not depend on the rows. The seed of the
    independent error includes a checksum of the rows, so that calls for different rows get
    different noise.
    """
    shape = error_model.calibration.posterior.explained.shape[1], len(error_model.unit), count
    checks.result_size("The random weights", shape, "Draw fewer samples at a time.")
    weights, draws = np.random.default_rng(seed).standard_normal(shape), []
    for number, query in enumerate(queries):
        independent, correlated, factor = _components(error_model, query)
        functions = np.tensordot(factor, weights, 1)
        rng = np.random.default_rng([seed, number, zlib.crc32(query.numbers.tobytes())])
        drawn_errors = correlated[:, :, None] * functions
        drawn_errors += independent[:, :, None] * rng.standard_normal(functions.shape)
        draws.append((query.expected + query.shifts)[:, :, None] + drawn_errors)
    return np.concatenate(draws)


def _components(error_model: ErrorModel, query: Query) -> tuple[Array, Array, Array]:
    """The standard deviations of the independent and the correlated error, and a matrix F.

    F has a row for each row of the query, and F @ F.T is the correlation matrix of the correlated
    error.
    """
    total, independent = error_model.deviations(query)
    # This is sqrt(total² - independent²), factored so that no square can overflow.
    correlated = np.sqrt(np.maximum(total - independent, 0.0)) * np.sqrt(total + independent)
    return independent, correlated, error_model.calibration.correlation_factor(query.bases)
