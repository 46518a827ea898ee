"""The likelihood of a Gaussian process that is observed through its values and its derivatives.

For two rows whose inputs differ by d, every kernel here gives covariances of one form:

    value with value                    k
    value with derivative j             a p_j
    derivative i with derivative j      a r_j [i = j] - b p_i p_j

For a radial kernel, p = scales^2 d and r = scales^2, and a and b are the first two derivatives of k
with respect to minus half the squared distance. For the kernel "factors", which is a product over
the inputs, a = b = k.

A variable named `in_x` is the derivative of the objective with respect to x.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.special import expit

from ..._base.checks import Array
from .._data.table import GradientTable
from . import likelihood

# These radial kernels can be used with derivatives. A rougher kernel is left out, since the
# derivatives of its functions are too irregular.
KERNELS = ("gaussian", "matern 5/2")


class Terms(NamedTuple):
    """The terms of the covariances, as the module's docstring defines them.

    For m rows, k, a and b have the shape (m, m), and p and r have the shape (m, m, inputs).
    """

    k: Array
    a: Array
    b: Array
    p: Array
    r: Array

    def covariance(self) -> Array:
        """Returns the covariance of all values and derivatives.

        Its shape is (m, 1 + inputs, m, 1 + inputs), and each row's value precedes its derivatives.
        """
        rows, _, inputs = self.p.shape
        K, own = np.empty((rows, rows, inputs + 1, inputs + 1)), np.arange(1, inputs + 1)
        K[:, :, 0, 0] = self.k
        K[:, :, 0, 1:] = self.a[:, :, None] * self.p
        K[:, :, 1:, 0] = -K[:, :, 0, 1:]
        K[:, :, 1:, 1:] = (-self.b[:, :, None] * self.p)[:, :, :, None] * self.p[:, :, None]
        K[:, :, own, own] += self.a[:, :, None] * self.r
        return K.transpose(0, 2, 1, 3)

    def vjp(self, W: Array) -> "Terms":
        """Returns the vector-Jacobian product: the gradient of <W, covariance> in each term."""
        W, p = W.transpose(0, 2, 1, 3), self.p
        mixed, inner = W[:, :, 0, 1:] - W[:, :, 1:, 0], W[:, :, 1:, 1:]
        diagonal = np.einsum("uvjj->uvj", inner)
        inner_p = np.einsum("uvij,uvj->uvi", inner, p) + np.einsum("uvij,uvi->uvj", inner, p)
        return Terms(
            W[:, :, 0, 0],
            np.vecdot(mixed, p) + np.vecdot(diagonal, self.r),
            -np.vecdot(inner_p, p) / 2,
            self.a[:, :, None] * mixed - self.b[:, :, None] * inner_p,
            self.a[:, :, None] * diagonal,
        )


# A chain rule takes a gradient with respect to the terms. It returns the gradient with respect to
# the log scales, followed by that with respect to the logits of any shares.
ChainRule = Callable[[Terms], Array]


def terms_of(kernel: str, X: Array, scales: Array, shares: Array | None) -> tuple[Terms, ChainRule]:
    """Returns the terms for all pairs of rows of X, and their chain rule."""
    differences, rates = X[:, None] - X, np.square(scales)
    if shares is None:
        return _radial_terms(kernel, differences, rates)
    return _product_terms(differences, rates, shares)


def objective(kernel: str, table: GradientTable) -> likelihood.Objective:
    """Returns the objective that `likelihood` defines, for a table of values and derivatives.

    Its variables are the log scales, the logits of any shares, the log noise of the values, and the
    log noise of the derivatives.
    """
    count, known, Y = table.X.shape[1], table.known.ravel(), table.targets
    pairs, is_value = np.ix_(known, known), _is_value(table)

    def value_and_gradient(logs: Array) -> tuple[float, Array]:
        shares = expit(logs[count:-2]) if kernel == "factors" else None
        terms, chain_rule = terms_of(kernel, table.X, np.exp(logs[:count]), shares)
        noises = _noises(table, *np.exp(logs[-2:]))
        K = _noisy_covariance(terms, table, noises)
        value, lower = likelihood.profiled_objective(K, Y)
        in_noises = lower.diagonal() * noises
        # W is the gradient in the full covariance. It is 0 for derivatives that were not observed.
        W = np.zeros((len(known), len(known)))
        W[pairs] = lower + np.tril(lower, -1).T
        gradient = chain_rule(terms.vjp(W.reshape(2 * table.known.shape)))
        if shares is not None:
            penalty, slopes = likelihood.length_scale_penalty(logs[:count], len(Y))
            value, gradient[:count] = value + penalty, gradient[:count] + slopes
        return value, np.append(gradient, [in_noises[is_value].sum(), in_noises[~is_value].sum()])

    return value_and_gradient


def left_out_predictions(
    terms: Terms, noise: float, gradient_noise: float, table: GradientTable
) -> Array:
    """Returns the leave-one-out posterior mean at each row, or zeros if the factorisation fails.

    A row's value and its derivatives are left out together.
    """
    K = _noisy_covariance(terms, table, _noises(table, noise, gradient_noise))
    factor, failed = scipy.linalg.lapack.dpotrf(K.T)
    if failed:
        return np.zeros_like(table.Y)
    inverse = scipy.linalg.cho_solve((factor, False), np.eye(len(K)), check_finite=False)
    alpha = scipy.linalg.cho_solve((factor, False), table.targets, check_finite=False)
    blocks = np.split(np.arange(len(K)), np.flatnonzero(_is_value(table))[1:])
    misses = [np.linalg.solve(inverse[np.ix_(own, own)], alpha[own])[0] for own in blocks]
    return table.Y - np.array(misses)


def _is_value(table: GradientTable) -> NDArray[np.bool_]:
    """Returns, for each observation, whether it is a value and not a derivative."""
    return np.nonzero(table.known)[1] == 0


def _noises(table: GradientTable, noise: float, gradient_noise: float) -> Array:
    """Returns each observation's noise variance. A row's weight applies to its derivatives too."""
    rows, kinds = np.nonzero(table.known)
    return np.where(kinds == 0, noise, gradient_noise) * table.weights.mean() / table.weights[rows]


def _noisy_covariance(terms: Terms, table: GradientTable, noises: Array) -> Array:
    known = table.known.ravel()
    K = terms.covariance().reshape(len(known), -1)
    K = K if known.all() else K[np.ix_(known, known)]
    np.fill_diagonal(K, K.diagonal() + noises)
    return K


def _radial_terms(kernel: str, differences: Array, rates: Array) -> tuple[Terms, ChainRule]:
    p = rates * differences
    squares = p * differences
    exponents = -squares.sum(axis=2) / 2
    k, a = likelihood.radial_profile(kernel, exponents)
    # `third` is the third derivative of k in the exponent. A Gaussian's derivatives are all equal.
    b = third = a
    if kernel == "matern 5/2":
        # Here r is sqrt(5) times the distance, and not the term r. Then a = 5/3 (1 + r) exp(-r),
        # and a derivative in the exponent is -5 / r times the derivative in r.
        r = np.sqrt(-10 * exponents)
        b = 5 * a / (1 + r)
        third = 5 * b / np.where(r > 0, r, np.inf)  # Where r = 0, `third` is multiplied by 0.

    def chain_rule(cotangent: Terms) -> Array:
        in_exponents = cotangent.k * a + cotangent.a * b + cotangent.b * third
        each = 2 * (cotangent.p * p + cotangent.r * rates) - in_exponents[:, :, None] * squares
        return each.sum(axis=(0, 1))

    return Terms(k, a, b, p, np.broadcast_to(rates, p.shape)), chain_rule


def _product_terms(differences: Array, rates: Array, shares: Array) -> tuple[Terms, ChainRule]:
    """Returns the terms and the chain rule of the kernel "factors".

    Each input's factor is 1 - share + bump, where bump = share * exp(-squares / 2). The formulas
    are written in terms of u = bump / factor.
    """
    squares = rates * np.square(differences)
    bumps = shares * np.exp(np.maximum(-squares / 2, likelihood.LEAST_EXPONENT))
    factors = 1 - shares + bumps
    k, u = factors.prod(axis=2), bumps / factors
    du = u * (1 - u)  # This is the derivative of u in the logit of its share.
    p, r = u * rates * differences, rates * (u - du * squares)

    def chain_rule(cotangent: Terms) -> Array:
        in_log_k = ((cotangent.k + cotangent.a + cotangent.b) * k)[:, :, None]
        in_u = rates * (cotangent.p * differences + cotangent.r * (1 - (1 - 2 * u) * squares))
        at_fixed_u = 2 * (cotangent.p * p + cotangent.r * (r - rates * du * squares))
        in_scales = at_fixed_u - squares * (in_log_k * u + in_u * du)
        in_shares = in_log_k * (u - shares) + in_u * du
        return np.append(in_scales.sum(axis=(0, 1)), in_shares.sum(axis=(0, 1)))

    return Terms(k, k, k, p, r), chain_rule
