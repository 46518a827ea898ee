"""The prior for smooth, nearly noise-free targets: many sine atoms under a squared penalty.

With Gaussian frequencies that is a Gaussian process, so the likelihood of the data is known, and
gives each input's scale without a search over paths.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.optimize import minimize
from scipy.special import ndtri
from scipy.stats import qmc

from .._base.budget import Budget
from .._base.checks import Array
from .._model.expansion import Expansion
from .._model.space import Space
from .._model.weights import Gaussian
from ._table import Table


@dataclass(frozen=True)
class _Settings:
    first_scale: float = 0.5  # over the root of the inputs: a function that bends once or twice
    first_noise: float = 1e-3
    log_scales: tuple[float, float] = (-12.0, 2.5)  # from no effect, to finer than the rows lie
    noises: tuple[float, float] = (1e-12, 10.0)  # below, the kernel's factorisation would fail
    slope: float = 1e-3  # of the likelihood for each row, at which the scales have settled
    # Pairs of waves, by the most noise for which they are used. Noise hides what more would add.
    waves: tuple[tuple[float, int], ...] = ((1e-7, 1024), (1e-4, 512), (np.inf, 256))
    waves_for_each_row: int = 4  # more would resolve nothing further
    least_waves: int = 256
    # The higher derivatives of a smooth target rest on rare, fast waves. So the draws are wider
    # than the prior, and weighted back. The variance may grow by the first, or the second in all.
    widening: tuple[float, float] = (1.25, 12.0)
    penalties: tuple[int, int, int] = (-22, 3, 51)  # powers of ten, down to rounding
    batch: int = 4096  # rows at a time


_SETTINGS = _Settings()


class Prior(NamedTuple):
    """The covariance exp(-|scales * (x - x')|^2 / 2), and the variance of the noise beside it."""

    scales: Array
    noise: float

    @classmethod
    def vague(cls, inputs: int) -> "Prior":
        return cls(np.full(inputs, _SETTINGS.first_scale / np.sqrt(inputs)), _SETTINGS.first_noise)

    def learned(self, table: Table, evaluations: int, budget: Budget) -> "Prior":
        """Goes on towards the likeliest for the table, whose cost is the cube of its rows."""
        if budget.expired or not table.Y.any():
            return self

        def watch(intermediate_result: object) -> None:
            if budget.expired:
                raise StopIteration

        bounds = [_SETTINGS.log_scales] * len(self.scales) + [np.log(_SETTINGS.noises)]
        start = np.log(np.append(self.scales, self.noise))
        options = {"maxfun": evaluations, "gtol": _SETTINGS.slope, "ftol": _SETTINGS.slope / 100}
        logs = minimize(
            _surprise,
            start,
            (table,),
            "L-BFGS-B",
            True,
            bounds=bounds,
            callback=watch,
            options=options,
        ).x
        return Prior(np.exp(logs[:-1]), float(np.exp(logs[-1])))

    def frequencies(self, count: int, seed: int) -> Array:
        """Draws that cover the standard normal distribution evenly, times the scales."""
        points = qmc.Sobol(len(self.scales), rng=seed).random(count)
        return ndtri(points.clip(1e-9, 1 - 1e-9)) * self.scales

    def function(self, table: Table, seed: int, budget: Budget) -> Expansion:
        """The mean of the posterior, at the noise that all the rows make likeliest."""
        X, Y, weights = table
        affordable = max(
            _SETTINGS.least_waves, 1 << (_SETTINGS.waves_for_each_row * len(X)).bit_length() - 1
        )
        count = min(affordable, next(n for noise, n in _SETTINGS.waves if self.noise <= noise))
        extra = min(_SETTINGS.widening[0], _SETTINGS.widening[1] / X.shape[1])
        W = self.frequencies(count, seed) * np.sqrt(1 + extra)
        logs = -np.square(W / self.scales).sum(axis=1) * extra / (4 + 4 * extra)
        sizes = np.tile(np.exp(logs - logs.max()), 2)
        sizes /= np.sqrt(np.square(sizes).sum() / 2)
        W, phases = np.vstack([W, W]), np.repeat([0, np.pi / 2], count)
        R, rows = np.zeros((0, len(W) + Y.shape[1])), 0
        while rows < len(X) and not (rows and budget.expired):
            batch = slice(rows, rows := min(len(X), rows + _SETTINGS.batch))
            block = np.hstack([np.sin(X[batch] @ W.T + phases) * sizes, Y[batch]])
            R = np.vstack([R, block * np.sqrt(weights[batch, None] / weights.mean())])
            R = np.linalg.qr(R, mode="r") if len(R) > R.shape[1] else R
        V = _ridge(R[:, : len(W)], R[:, len(W) :], rows) * sizes[:, None]
        return _expansion(W, phases, V)


def _surprise(logs: Array, table: Table) -> tuple[float, Array]:
    """Minus the log-likelihood for each entry, at the best amplitude, and its gradient."""
    X, Y, weights = table
    Z, noise = X * np.exp(logs[:-1]), np.exp(logs[-1]) * weights.mean() / weights
    halves = np.square(Z).sum(axis=1) / 2
    K = np.exp((Z @ Z.T - halves[:, None] - halves).clip(-200, 0))
    np.fill_diagonal(K, 1 + noise)
    factor, failed = scipy.linalg.lapack.dpotrf(K, lower=True)
    if failed:
        return 1e3, np.zeros_like(logs)
    alpha = scipy.linalg.cho_solve((factor, True), Y, check_finite=False)
    fit, inverse = (alpha * Y).sum(), scipy.linalg.lapack.dpotri(factor, lower=True)[0]
    pull = inverse + np.tril(inverse, -1).T - len(Y) / fit * alpha @ alpha.T
    for_noise = np.diag(pull) @ noise / 2
    pull *= K
    np.fill_diagonal(pull, 0)
    for_scales = (Z * (pull @ Z)).sum(axis=0) - pull.sum(axis=1) @ np.square(Z)
    value = np.log(np.diag(factor)).mean() + np.log(fit) / 2
    return value, np.append(for_scales, for_noise) / len(Y)


def _ridge(A: Array, B: Array, rows: int) -> Array:
    """The coefficients at the likeliest penalty. [A B] may stand for more `rows`, rotated."""
    U, singular, Vt = np.linalg.svd(A, full_matrices=False)
    along, penalties = U.T @ B, np.logspace(*_SETTINGS.penalties)
    variances = np.square(singular) + penalties[:, None]
    rest = np.square(B - U @ along).sum() * (rows > len(singular))
    fits = (np.square(along).sum(axis=1) / variances).sum(axis=1) + rest / penalties
    volumes = np.log(variances).sum(axis=1) + (rows - len(singular)) * np.log(penalties)
    best = np.argmin(volumes + rows * np.log(fits + 1e-300))
    return Vt.T @ (along * (singular / variances[best])[:, None])


def _expansion(W: Array, phases: Array, V: Array) -> Expansion:
    """The sum over i of V[i] * sin(W[i] x + phases[i]), in a space whose weight allows them all."""
    scale = 2 + np.linalg.norm(W, axis=1).max()
    space = Space(W.shape[1], V.shape[1], (1,), "sin", Gaussian(float(scale)))
    lengths = np.linalg.norm(V, axis=1, keepdims=True) + 1e-300
    layers = [(W[:, None], phases[:, None]), ((V / lengths)[:, :, None], 0 * V)]
    thetas = space.pack(layers)
    return Expansion(space, thetas, lengths[:, 0] / space._rho(thetas))
