"""The model for smooth, nearly noise-free targets: many sine atoms under a squared penalty.

With frequencies drawn from a prior's spectrum, that is the Gaussian process of the prior.
"""

from dataclasses import dataclass

import numpy as np

from .._base.budget import Budget
from .._base.checks import Array
from .._model.expansion import Expansion
from .._model.space import Space
from .._model.weights import Gaussian
from ._prior import Prior
from ._table import Table


@dataclass(frozen=True)
class _Settings:
    # Pairs of waves, by the most noise for which they are used. Noise hides what more would add.
    waves: tuple[tuple[float, int], ...] = ((1e-6, 1024), (1e-4, 512), (np.inf, 256))
    shared_waves: int = 1024  # under a prior with shares, whose draws differ far more in weight
    penalties: tuple[int, int, int] = (-22, 3, 51)  # powers of ten, down to rounding
    batch: int = 4096  # rows at a time


_SETTINGS = _Settings()


def posterior_mean(prior: Prior, table: Table, seed: int, budget: Budget) -> Expansion:
    """At the noise that all the rows make likeliest."""
    X, Y, weights = table
    count = next(n for noise, n in _SETTINGS.waves if prior.noise <= noise)
    W, sizes = prior.waves(count if prior.shares is None else _SETTINGS.shared_waves, seed, True)
    W, sizes, phases = np.vstack([W, W]), np.tile(sizes, 2), np.repeat([0, np.pi / 2], len(W))
    R, rows = np.zeros((0, len(W) + Y.shape[1])), 0
    while rows < len(X) and not (rows and budget.expired):
        batch = slice(rows, rows := min(len(X), rows + _SETTINGS.batch))
        block = np.hstack([np.sin(X[batch] @ W.T + phases) * sizes, Y[batch]])
        R = np.vstack([R, block * np.sqrt(weights[batch, None] / weights.mean())])
        if len(R) > R.shape[1]:
            R = np.asarray(np.linalg.qr(R, mode="r"))
    return _expansion(W, phases, _ridge(R[:, : len(W)], R[:, len(W) :], rows) * sizes[:, None])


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
