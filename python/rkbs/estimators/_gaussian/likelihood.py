"""The marginal likelihood of a Gaussian process, and its gradient in the hyperparameters.

The *objective* is the negative log marginal likelihood, up to a constant, divided by the number of
entries of the targets. The signal variance is profiled out: it takes its best value in closed form.

A variable named `in_x` is the derivative of the objective with respect to x.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg
from scipy.special import expit

from ..._base.checks import Array
from .._data.table import Table

# An objective maps the logarithms or logits of the hyperparameters to its value and its gradient.
Objective = Callable[[Array], tuple[float, Array]]

# Under the kernel "factors", a quadratic penalty of this strength pulls the log scales towards
# their mean, since a few rows say little about each of them.
SCALE_PENALTY = 0.5
# The objective takes this value if the Cholesky factorisation fails. No true value is as high.
_FAILED = 1e3
# Exponents are clipped at this value. Lower ones would give denormal products, which are slow.
LEAST_EXPONENT = -200


def radial_covariance(kernel: str, Z: Array) -> tuple[Array, Array]:
    """Returns `radial_profile` for all pairs of rows of Z, which holds the scaled inputs."""
    halves = np.vecdot(Z, Z) / 2
    return radial_profile(kernel, np.minimum(Z @ Z.T - halves[:, None] - halves, 0))


def radial_profile(kernel: str, exponents: Array) -> tuple[Array, Array]:
    """Returns a radial kernel's values, and its derivatives with respect to `exponents`.

    An exponent is minus half the squared distance between two scaled rows.
    """
    if kernel == "gaussian":
        K = np.exp(np.maximum(exponents, LEAST_EXPONENT))
        return K, K
    r = np.sqrt(exponents * (-10 if kernel == "matern 5/2" else -6))
    decay = np.exp(np.maximum(-r, LEAST_EXPONENT))
    linear = (1 + r) * decay
    if kernel == "matern 5/2":
        return linear + r * r * decay / 3, 5 / 3 * linear
    return linear, 3 * decay


def factored_covariance(Z: Array, shares: Array) -> Array:
    """Returns the kernel "factors" between the rows of Z, which holds the scaled inputs."""
    K = np.ones((len(Z), len(Z)))
    for z, share in zip(Z.T[shares > 0], shares[shares > 0], strict=True):
        K *= 1 + share * np.expm1(-np.square(z[:, None] - z) / 2)
    return K


def radial(kernel: str, table: Table) -> Objective:
    """Returns the objective for a radial kernel, in the log scales and the log noise."""
    X = np.ascontiguousarray(table.X)
    squares = np.square(X)

    def objective(logs: Array) -> tuple[float, Array]:
        scales = np.exp(logs[:-1])
        K, slopes = radial_covariance(kernel, X * scales)
        value, in_entries, in_noise = _with_noise(K, logs[-1], table)
        in_exponents = in_entries * slopes  # This matrix is 0 on and above the diagonal.
        # For each input, `sums` adds up in_exponents * (x - x')^2 over the pairs of rows. Expanding
        # the square turns that into matrix products.
        product = scipy.linalg.blas.dtrmm(1.0, in_exponents.T, X.T, side=1).T
        row_totals = in_exponents.sum(axis=0) + in_exponents.sum(axis=1)
        sums = row_totals @ squares - 2 * np.einsum("ji,ji->i", X, product)
        return value, np.append(-2 * np.square(scales) * sums, in_noise)

    return objective


def factored(table: Table) -> Objective:
    """Returns the objective for the kernel "factors", including `length_scale_penalty`.

    Its variables are the log scales, the logits of the shares, and the log noise.
    """
    rows, count = table.X.shape
    pairs = np.tri(rows, k=-1, dtype=bool)
    squares = np.array([np.square(x[:, None] - x)[pairs] for x in table.X.T])

    def objective(logs: Array) -> tuple[float, Array]:
        rates, shares = np.exp(2 * logs[:count]), expit(logs[count:-1])
        # `decays` and `factors` have an entry for each input and pair of rows. They are the largest
        # arrays of a fit, so they are changed in place. `decays` holds exp(-(scale * d)^2 / 2),
        # less 1 until the derivatives in the shares have been taken.
        decays = np.maximum(squares * (-rates[:, None] / 2), LEAST_EXPONENT)
        np.exp(decays, out=decays)
        decays -= 1
        factors, K = decays * shares[:, None], np.zeros((rows, rows))
        factors += 1
        K[pairs] = factors.prod(axis=0)
        value, in_entries, in_noise = _with_noise(K, logs[-1], table)
        in_factors = np.divide(2 * (in_entries * K)[pairs], factors, out=factors)
        in_shares = shares * (1 - shares) * np.vecdot(in_factors, decays)
        decays += 1
        weighted_decays = np.multiply(in_factors, decays, out=in_factors)
        in_scales = -shares * rates * np.vecdot(weighted_decays, squares)
        penalty, penalty_gradient = length_scale_penalty(logs[:count], rows)
        gradient = np.concatenate([in_scales + penalty_gradient, in_shares, [in_noise]])
        return value + penalty, gradient

    return objective


def length_scale_penalty(log_scales: Array, observations: int) -> tuple[float, Array]:
    """Returns the penalty that pulls the log scales towards their mean, and its gradient."""
    strength, centred = SCALE_PENALTY / observations, log_scales - log_scales.mean()
    return strength * float(centred @ centred) / 2, strength * centred


def profiled_objective(K: Array, Y: Array) -> tuple[float, Array]:
    """Returns the objective for the noisy covariance K, and its derivatives in K's lower triangle.

    Only the lower triangle of K is read, diagonal included. Each derivative is with respect to one
    entry alone, so changing K[i, j] and K[j, i] together has twice the effect. LAPACK is given
    transposes, which are already in Fortran order.
    """
    factor, failed = scipy.linalg.lapack.dpotrf(K.T)
    if failed:
        return _FAILED, 0 * K
    alpha = scipy.linalg.cho_solve((factor, False), Y, check_finite=False)
    misfit, half_mean_log_det = (alpha * Y).sum(), np.log(np.diag(factor)).mean()
    inverse = scipy.linalg.lapack.dpotri(factor, overwrite_c=True)[0]
    in_K = scipy.linalg.blas.dsyrk(-0.5 / misfit, alpha, 0.5 / len(Y), inverse, overwrite_c=True).T
    return half_mean_log_det + np.log(misfit) / 2, in_K


def left_out_predictions(K: Array, noise: float, table: Table) -> Array:
    """Returns the leave-one-out posterior mean at each row, or zeros if K has no Cholesky factor.

    The diagonal of K is overwritten with 1 plus the noise.
    """
    np.fill_diagonal(K, 1 + _row_noises(noise, table))
    factor, failed = scipy.linalg.lapack.dpotrf(K.T)
    if failed:
        return np.zeros_like(table.Y)
    alpha = scipy.linalg.cho_solve((factor, False), table.Y, check_finite=False)
    return table.Y - alpha / np.diag(scipy.linalg.lapack.dpotri(factor)[0])[:, None]


def _row_noises(noise: float, table: Table) -> Array:
    """Returns each row's noise variance, which is inversely proportional to its weight."""
    return noise * table.weights.mean() / table.weights


def _with_noise(K: Array, log_noise: float, table: Table) -> tuple[float, Array, float]:
    """Puts the noise on the diagonal of K, in place, and evaluates the objective.

    Returns:
        The objective, its derivatives in the entries of K below the diagonal, and its derivative in
        the log noise.
    """
    noises = _row_noises(float(np.exp(log_noise)), table)
    np.fill_diagonal(K, 1 + noises)
    value, in_K = profiled_objective(K, table.Y)
    in_noise = float(np.diag(in_K) @ noises)
    np.fill_diagonal(in_K, 0)
    return value, in_K, in_noise
