"""The posterior mean of a Gaussian process, by random Fourier features.

The posterior mean is a ridge regression on sines whose frequencies are drawn from the prior's
spectral density. Each sine is an atom, so the result is an `Expansion` like any other, and holds no
training row. The ridge penalty plays the part of the noise variance.
"""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from ..._base.budget import Budget
from ..._base.checks import Array
from ..._function.expansion import Expansion
from ..._space.space import Space, kernel_of
from ..._space.weights import Gaussian
from ..._tabular.extrapolation import profiles
from .._data.encodings import MARGIN
from .._data.samples import PROFILE_ROWS, SAMPLE_ROWS
from .._data.table import AnyTable, GradientTable
from .prior import Prior

# The ridge penalty is chosen from this grid. It reaches from the level of rounding errors to a
# nearly flat function, in steps so small that the error hardly changes within one.
_PENALTIES = np.geomspace(1e-24, 1e3, 55)
# `trusted_range` examines a function at these distances beyond the data, as fractions of an input's
# range. They double up to the margin at which the ramps level off anyway.
_DISTANCES = MARGIN * 2.0 ** np.arange(-6, 1)
# A function is not trusted where it bends this many times as much beyond the edge of the data as
# it does inside. For a smooth function the two sides differ by less.
_WILD_RATIO = 2.5
# The Cholesky solver is used from this noise variance up. With less noise, the best penalty may be
# lost in the rounding of A A^T.
_CHOLESKY_NOISE = 1e-12
_PANEL = 32  # This is the block size for LAPACK's QR routines, and is its usual value.

# A solver takes a ridge penalty. It returns the deviance at that penalty, and a function that
# computes the coefficients, so that only the chosen penalty pays for them.
_Solver = Callable[[float], tuple[float, Callable[[], Array]]]


class _Noise(NamedTuple):
    """The ridge penalty that the search starts from, and the least that it may choose."""

    first: float
    least: float


def posterior_mean(
    prior: Prior, table: AnyTable, seed: int, budget: Budget, least_noise: float = 0.0
) -> Expansion:
    """Returns the posterior mean, as a function of the prior's relevant inputs alone.

    The noise variance is chosen again by marginal likelihood, and is at least `least_noise`. The
    rows are processed in batches. If the time runs out, the remaining batches are left out.
    """
    table = table.on_inputs(prior.relevant)
    count = prior.frequencies_needed(table)
    W, amplitudes = prior.restricted().sample_frequencies(count, seed, True)
    # Each frequency gives two features: a sine and a cosine.
    phases = np.repeat([0, np.pi / 2], len(W))
    W, amplitudes = np.vstack([W, W]), np.tile(amplitudes, 2)
    features = _expansion(W, phases, amplitudes[:, None])
    # R holds the features beside the targets. Once it has more rows than there are features, it is
    # replaced by the triangle of its QR factorisation, which poses the same regression.
    R, rows = np.zeros((0, len(W) + table.Y.shape[1])), 0
    table = table._replace(weights=table.weights / table.weights.mean())
    batch_size = max(1, SAMPLE_ROWS * len(table.X) // table.observations)
    for first in range(0, len(table.X), batch_size):
        if rows and budget.expired:
            break
        batch = table.take(slice(first, first + batch_size))
        block = _value_rows(features, batch, budget)
        if isinstance(batch, GradientTable):
            precision = prior.noise / prior.gradient_noise  # This is relative to that of a value.
            derivatives = np.sqrt(precision) * _derivative_rows(W, phases, amplitudes, batch)
            block = np.vstack([block, derivatives])
        rows += len(block)
        R = np.vstack([R, block]) if len(R) else block
        if len(R) > len(W):
            R = np.asarray(np.linalg.qr(R, mode="r"))
    coefficients = _ridge(R[:, : len(W)], R[:, len(W) :], rows, _Noise(prior.noise, least_noise))
    return _expansion(W, phases, coefficients * amplitudes[:, None])


def _value_rows(features: Expansion, table: AnyTable, budget: Budget) -> Array:
    """Returns the regression's weighted rows for the values: the features, and then the targets."""
    values = features.space.kernel(table.X, features.thetas, threads=budget.threads)[:, :, 0]
    values *= features.coefficients[:, None]
    block = np.vstack([values, table.Y.T]).T
    block *= np.sqrt(table.weights[:, None])
    return block


def _derivative_rows(W: Array, phases: Array, amplitudes: Array, table: GradientTable) -> Array:
    """Returns the regression's weighted rows for the known derivatives.

    A row holds the derivative of each feature amplitude * sin(W x + phase) in one input, and then
    the observed derivatives of the targets in that input.
    """
    rows, inputs = np.nonzero(table.known[:, 1:])
    slopes = (amplitudes * np.cos(table.X @ W.T + phases))[rows] * W.T[inputs]
    return np.hstack([slopes, table.gradients[rows, inputs]]) * np.sqrt(table.weights[rows, None])


def trusted_range(f: Expansion, X: Array, budget: Budget) -> tuple[Array, Array]:
    """Returns the least and the greatest value of each input between which f can be trusted.

    An interpolant of a function with a kink or a pole may swing wildly just beyond the data, while
    a smooth function bends there about as much as it does just inside. So f is followed outwards
    from each edge of the data, and its deviation from its tangent is compared with the deviation
    equally far inside. The range ends before the outer deviation becomes several times the inner
    one. If that never happens, the limit is infinite.
    """
    rows, edges = X[:: -(-len(X) // PROFILE_ROWS)], np.array([X.min(axis=0), X.max(axis=0)])
    limits = np.outer([-np.inf, np.inf], np.ones(X.shape[1]))
    size = np.std(f(rows, budget.threads), axis=0).max()
    for side, j in itertools.product((0, 1), np.flatnonzero(edges[1] > edges[0]).tolist()):
        steps = (edges[side, j] - edges[1 - side, j]) * _DISTANCES
        places = edges[side, j] + np.concatenate([[0], steps, -steps])
        values = profiles(lambda moved: f(moved, budget.threads), rows, j, places)
        outer, inner = np.split(values[1:] - values[0], 2)
        tangent = (outer[0] - inner[0]) / 2 * (steps / steps[0])[:, None, None]
        outer_bends, inner_bends = _rms(outer - tangent), _rms(inner + tangent)
        wild = outer_bends > _WILD_RATIO * inner_bends + _DISTANCES[0] * size
        if wild.any():
            limits[side, j] = edges[side, j] + steps[max(0, wild.argmax() - 1)]
    return limits[0], limits[1]


def _rms(values: Array) -> Array:
    """Returns the root mean square over the rows and outputs, at each distance from the edge."""
    return np.sqrt(np.square(values).mean(axis=(1, 2)))


def _ridge(A: Array, B: Array, rows: int, noise: _Noise) -> Array:
    """Returns the coefficients of a ridge regression of B on A.

    The penalty is a local minimum of the deviance, found by descending along `_PENALTIES` from
    `noise.first`. If A has more rows than columns, [A B] must be upper triangular. `rows` is the
    number of observations, which exceeds len(A) if a QR factorisation has compressed them.
    """
    needs_qr = noise.first < _CHOLESKY_NOISE and not noise.least
    solve = functools.cache((_orthogonal_solver if needs_qr else _cholesky_solver)(A, B, rows))

    def deviance(at: int) -> float:
        return solve(float(_PENALTIES[at]))[0]

    at, lowest = np.searchsorted(_PENALTIES, (max(noise), noise.least)).tolist()
    places = range(lowest, len(_PENALTIES))
    # The deviance is infinite where the penalty is too small for the Cholesky factorisation.
    at = next(at for at in range(at, len(_PENALTIES)) if deviance(at) < np.inf)
    for stride in (-2, 2, -1, 1):
        while at + stride in places and deviance(at + stride) < deviance(at):
            at += stride
    return solve(float(_PENALTIES[at]))[1]()


def _cholesky_solver(A: Array, B: Array, rows: int) -> _Solver:
    """Returns a solver by the dual normal equations, which is fast but loses half the digits."""
    A, (B, below) = A[: A.shape[1]], np.split(B, [A.shape[1]])
    K, rest = A @ A.T, np.square(below).sum()

    def solve(penalty: float) -> tuple[float, Callable[[], Array]]:
        shifted = K.copy().T
        np.fill_diagonal(shifted, K.diagonal() + penalty)
        R, failed = lapack.dpotrf(shifted, overwrite_a=True)
        if failed:
            return np.inf, lambda: B
        dual = scipy.linalg.cho_solve((R, False), B, check_finite=False)
        misfit = (dual * B).sum() + rest / penalty
        return _deviance(R.diagonal(), misfit, penalty, rows), lambda: A.T @ dual

    return solve


def _orthogonal_solver(A: Array, B: Array, rows: int) -> _Solver:
    """Returns a solver by QR factorisations, which is accurate but takes several times as long."""
    count, outputs = min(A.shape), B.shape[1]
    triangle = np.zeros((count + outputs, count + outputs), order="F")
    if tall := len(A) > count:
        triangle[: len(A)] = np.hstack([A, B])
    else:
        # The solution lies in the span of A's rows. With A^T = Q R, its coordinates in the basis Q
        # solve a regression on R^T. Reversing both axes of R^T makes it upper triangular.
        (reflectors, factors), R = scipy.linalg.qr(A.T, mode="raw", check_finite=False)
        triangle[:count] = np.hstack([R.T[::-1, ::-1], B[::-1]])

    def coefficients(solution: Array) -> Array:
        if tall:
            return solution
        padded = np.pad(solution[::-1], ((0, A.shape[1] - count), (0, 0)))
        return lapack.dormqr("L", "N", reflectors, factors, padded, _PANEL * outputs)[0]

    def solve(penalty: float) -> tuple[float, Callable[[], Array]]:
        prior_rows = np.eye(count, len(triangle), order="F")
        np.fill_diagonal(prior_rows, np.sqrt(penalty))
        panel = min(_PANEL, len(triangle))
        R = lapack.dtpqrt(count, panel, triangle, prior_rows, overwrite_b=True)[0]
        solution = lapack.dtrtrs(R[:count, :count], R[:count, count:])[0]
        misfit = np.square(R[count:, count:]).sum() / penalty
        value = _deviance(R.diagonal()[:count], misfit, penalty, rows)
        return value, lambda: coefficients(solution)

    return solve


def _deviance(pivots: Array, misfit: float, penalty: float, rows: int) -> float:
    """Returns twice the negative log marginal likelihood for each output, up to a constant.

    The signal variance is profiled out. `pivots` is the diagonal of the penalised system's
    triangular factor, and `misfit` is the trace of B^T (A A^T + penalty I)^-1 B.
    """
    log_determinant = 2 * np.log(np.abs(pivots)).sum() + (rows - len(pivots)) * np.log(penalty)
    return float(log_determinant + rows * np.log(misfit + 1e-300))


def _expansion(W: Array, phases: Array, V: Array) -> Expansion:
    """Returns the sum over i of V[i] * sin(W[i] x + phases[i]), as an `Expansion`.

    The scale of the space's weight exceeds every frequency, so that no atom's weight is near 0.
    """
    scale = 2 + np.linalg.norm(W, axis=1).max()
    space = Space(W.shape[1], V.shape[1], (1,), "sin", Gaussian(float(scale)))
    # Unlike a sum of squares, `hypot` does not underflow.
    lengths = np.hypot.reduce(np.abs(V), axis=1, keepdims=True) + 1e-300
    layers = [(W[:, None], phases[:, None]), ((V / lengths)[:, :, None], 0 * V)]
    thetas = space.pack(layers)
    return Expansion(space, thetas, lengths[:, 0] / kernel_of(space).rho(thetas))
