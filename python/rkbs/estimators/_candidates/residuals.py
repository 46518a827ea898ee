"""Finding the inputs that a model has neglected, from its residuals on all rows.

A model's encoding was learned on one fold or on a sample, in which a rare or a late effect may not
have shown. So before the model becomes final, each plain input that it hardly uses is cut into
bins, and a chi-squared test compares the mean residuals of the bins. If they differ significantly,
the input is added to the model.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.optimize import Bounds, minimize
from scipy.stats import chi2

from ..._base.budget import Budget
from ..._base.checks import Array
from ..._solver.iterate import Iterate
from ..._solver.problem import Atoms
from ..._tabular import parts
from ..._tabular.encoding import Ramps
from .._data.encodings import select_features
from .._data.study import Study
from .._data.table import Indices, Subset
from .bundles import FALSE_ALARMS


@dataclass(frozen=True)
class _Settings:
    bins: int = 8  # An input is cut into this many quantile bins, which show any simple shape.
    # Residuals are winsorised at this many standard deviations, so that a single outlier cannot
    # make a test significant.
    deviations: float = 3.5


_SETTINGS = _Settings()


# A model counts as using an input if it sees the input with at least this standard deviation. That
# is large enough for the model to learn the input's effect, and small enough for an activation or
# a kernel to be nearly linear over the input's range.
LEAST_SIZE = 0.3
# This is the ridge penalty on a main effect. It shrinks the effect as would rows of this total
# weight that show no effect, which keeps it finite where a flag separates the classes.
_PRIOR_WEIGHT = 0.25


class _Bins(NamedTuple):
    """The bins of all inputs, numbered together.

    Attributes:
        members: A row for each bin, which is 1 at the table's rows that fall into the bin.
        inputs: The input that each bin belongs to.
    """

    members: scipy.sparse.csr_array
    inputs: Indices


def neglected_inputs(
    study: Study, rows: Subset, C: Array, ramps: Ramps, gains: Array | float
) -> Ramps | None:
    """Finds the plain inputs that the model hardly uses, but that explain its residuals.

    Args:
        study: The data.
        rows: The rows that the model was trained on.
        C: The model's residuals on `rows`, times the rows' weights.
        ramps: The ramps that make the model's features.
        gains: The factor by which the model multiplies each feature.

    Returns:
        The ramps of the neglected inputs, scaled to unit variance, or None if there are none.
    """
    plain, bases = study.encoder.plain, study.table.X[rows.rows]
    features = parts.features(plain, bases)
    spreads = features.std(axis=0)
    own = features if ramps is plain else parts.features(ramps, bases)
    faint = _sizes_in_model(plain, features, spreads, ramps, own * gains) < LEAST_SIZE
    if not (faint.any() and C.any()):
        return None
    bins = study.cached(("bins", rows.rows.tobytes()), lambda: _binned(features))
    p_values = _p_values(bins, C, rows.weights)
    found = np.flatnonzero(faint & (p_values < FALSE_ALARMS / len(p_values)))
    return select_features(plain, found, 1 / spreads[found]) if len(found) else None


def with_main_effects(iterate: Iterate, count: int, budget: Budget) -> Atoms:
    """Returns the iterate's atoms, plus a main effect for each of the last `count` inputs.

    A main effect is one atom that is nearly linear in its input and ignores the others. It is
    fitted with a small ridge penalty in place of lam, since these inputs were added after lam was
    chosen. A bounded atom gains at most a constant from each row, so lam could shrink a strong
    effect on a few rows to almost nothing. The test of the residuals has already shown that these
    effects are real.
    """
    problem, atoms = iterate.problem, iterate.atoms
    space = problem.narrow
    if not count or not space.widths or budget.expired:
        return atoms
    # New atom i passes the i-th of the last inputs through the first unit of every layer.
    layers = space.unpack(np.zeros((count, space.n_parameters)))
    layers[0][0][:, 0, -count:] = LEAST_SIZE * np.eye(count)
    for W, _ in layers[1:]:
        W[:, 0, 0] = 1
    features = space.values(problem.X, space.pack(layers), budget.control())[:, :, 0]
    means, ranges = features.mean(axis=1), np.ptp(features, axis=1).clip(min=1e-300)
    design = (features.T - means) / ranges

    def objective(flat: Array) -> tuple[float, Array]:
        effects = flat.reshape(count, -1)
        loss, C = iterate.surrogate.loss.surrogate(iterate.Z + design @ effects)
        gradient = _PRIOR_WEIGHT * effects - design.T @ C
        return loss + _PRIOR_WEIGHT * float(flat @ flat) / 2, gradient.ravel()

    signs = np.repeat(space.monotone[-count:] if space.monotone else [0] * count, space.outputs)
    bounds = Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))
    found = minimize(objective, np.zeros(len(signs)), jac=True, method="L-BFGS-B", bounds=bounds)
    effects = found.x.reshape(count, -1) / ranges[:, None]
    # An effect's direction becomes its atom's output layer, and its length the coefficient.
    sizes = np.linalg.norm(effects, axis=1)
    layers[-1][0][:, :, 0] = effects / sizes.clip(min=1e-300)[:, None]
    thetas = np.vstack([atoms.thetas, space.pack(layers)])
    coefficients = np.append(atoms.coefficients, sizes)
    return Atoms(thetas, coefficients, atoms.intercept - means @ effects).alive()


def _sizes_in_model(
    plain: Ramps, features: Array, spreads: Array, ramps: Ramps, own: Array
) -> Array:
    """Returns how strongly the model sees each plain input, or infinity for a constant input.

    The measure is the largest absolute covariance between the standardised plain input and any of
    the model's inputs that has the same base. `features` and `spreads` are the values and standard
    deviations of the plain inputs, and `own` holds the values of the model's inputs.
    """
    in_plain, in_model = np.nonzero(plain.source[:, None] == ramps.source)
    centred = own - own.mean(axis=0)
    covariances = np.einsum("ji,ji->i", features[:, in_plain], centred[:, in_model]) / len(own)
    sizes = np.zeros(len(spreads))
    np.maximum.at(sizes, in_plain, np.abs(covariances))
    return np.divide(sizes, spreads, out=np.full_like(sizes, np.inf), where=spreads > 0)


def _binned(features: Array) -> _Bins:
    """Cuts each feature into bins at its quantiles.

    A value that equals a quantile gets a bin of its own. So the two values of a flag fall into
    different bins, however rare one of them is.
    """
    levels = np.arange(1, _SETTINGS.bins) / _SETTINGS.bins
    codes = np.zeros(features.shape, np.intp)
    for edges in np.quantile(features, levels, axis=0, method="nearest"):
        codes += features >= edges
        codes += features > edges
    places, count = 2 * _SETTINGS.bins, features.shape[1]
    codes += places * np.arange(count)
    starts = np.arange(0, codes.size + 1, count)
    shape = len(features), places * count
    members = scipy.sparse.csr_array((np.ones(codes.size), codes.ravel(), starts), shape)
    return _Bins(members.T, np.repeat(np.arange(count), places))


def _p_values(bins: _Bins, C: Array, weights: Array) -> Array:
    """Returns each input's p-value for the hypothesis that its bins have equal mean residuals.

    It is the least p-value of any output, times the number of outputs as a Bonferroni correction.
    """
    residuals = C / weights[:, None]
    residuals = residuals / np.maximum(np.abs(residuals).max(axis=0), 1e-300)
    limit = _SETTINGS.deviations * residuals.std(axis=0)
    residuals = residuals.clip(-limit, limit)
    residuals -= np.average(residuals, 0, weights)
    variances = np.maximum(np.average(np.square(residuals), 0, weights), 1e-300)
    sums, sizes = bins.members @ (residuals * weights[:, None]), bins.members @ np.square(weights)
    terms = np.square(sums) / np.where(sizes > 0, sizes, np.inf)[:, None] / variances
    statistics = np.max([np.bincount(bins.inputs, each) for each in terms.T], axis=0)
    freedom = np.bincount(bins.inputs, sizes > 0) - 1
    return C.shape[1] * chi2.sf(statistics, np.maximum(freedom, 1))
