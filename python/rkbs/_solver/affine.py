"""Direct methods for affine functions, which are all that a space with no hidden layer has."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .. import _losses as losses
from .._base.budget import Budget
from .._base.checks import Array
from .._space.space import Space, kernel_of
from .._space.workspace import Workspace
from .conversions import atoms_of
from .iterate import Iterate, Surrogate
from .outliers import is_followed, winsorised
from .problem import Atoms, Problem

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class _Settings:
    # These limit the steps of Newton's method, and of the method of multipliers around it. Both are
    # only guards, since a dozen of each usually reach rounding.
    newton_steps: int = 100
    multiplier_steps: int = 60
    # A least-squares solution takes this many steps of iterative refinement, each of which corrects
    # the rounding of the one before.
    refinements: int = 3
    # A gradient or a singular value counts as 0 below this share of the size of its terms, which is
    # their rounding error.
    rounding: float = 1e-14
    # The proximal parameter falls by this factor at each step, which one refit can follow.
    sharpening: float = 0.25
    # The proximal parameter is at least this share of the targets' typical deviation. With less,
    # rounding would swamp the dual.
    least_proximal: float = 1e-6
    # The multiplier steps end once they move the predictions by this share, near rounding.
    settled: float = 1e-13
    # A dual entry counts as at its limit within this share of its range, which exceeds its error.
    saturated: float = 1e-7
    # A fitted mean below this share of the mean count may be on its way to 0, with no minimiser.
    vanishing: float = 1e-9
    # A row of the whitened design counts as dependent on others if its part orthogonal to them is
    # no longer than this, which only rounding has left.
    dependent: float = 1e-9


_SETTINGS = _Settings()


def orthonormal_inputs(X: Array) -> Array:
    """Whitened columns that span the same affine functions as X."""
    sizes = np.abs(X).max(axis=0)
    # Scaling gives all columns rounding errors of one size.
    scaled = X / np.where(sizes > 0, sizes, 1)
    # Subtracting a row makes a constant column exactly 0, which subtracting the mean might not.
    scaled -= scaled[0].copy()
    basis, values, _ = np.linalg.svd(scaled - scaled.mean(axis=0), full_matrices=False)
    independent = values > _SETTINGS.rounding * np.sqrt(X.size)
    return basis[:, independent] * np.sqrt(len(X))


def affine_minimisers(
    problem: Problem, inputs: Array, budget: Budget
) -> tuple[Rows, Array, Array] | None:
    """Describes the affine minimisers of the loss by limits on their values.

    By complementary slackness, one optimal dual says for every entry whether all minimisers agree
    on it, or only keep to one side of a corner of the loss.

    Args:
        problem: The problem, whose lam is ignored.
        inputs: The problem's inputs, whitened by `orthonormal_inputs`.
        budget: The threads and the time that may be used.

    Returns:
        The arrays (rows, low, high), such that an affine f minimises the loss exactly when low <=
        f(X[rows]) <= high. The result is None if the loss has no minimiser.
    """
    near = winsorised(problem, 0.0)
    optimum = _minimiser(near, inputs, budget)
    while is_followed(near, optimum.Z) and not budget.expired:
        near = winsorised(problem, optimum.Z)
        optimum = _minimiser(near, inputs, budget)
    Z, design = optimum.Z, np.column_stack([inputs, np.ones(len(inputs))])
    if problem.loss.logarithmic:
        vanishing = np.exp(Z) < _SETTINGS.vanishing * problem.Y.mean(axis=0)
        if not all(_spans(design, ~rows) for rows in vanishing.T):
            return None
    low, high = _ranges_of_equal_slope(optimum)
    if all(_spans(design, rows) for rows in (low == high).T):
        rows = _independent_rows(design)
        return rows, Z[rows], Z[rows]
    return np.arange(len(Z)), low, high


def least_norm_interpolant(problem: Problem, budget: Budget) -> Iterate | None:
    """Returns the affine interpolant of least norm with its exact dual, or None.

    The result is None unless the problem is a plain interpolation with no hidden layer, and a
    nonzero solution meets the targets.

    The interpolant is the minimum-norm least-squares solution. A pseudoinverse finds it at the
    square root of the condition number that the rounds would meet, which matters for inputs in raw
    units.
    """
    space, X, Y = problem.narrow, problem.X, problem.Y
    if space.widths or space.monotone or not (problem.interpolates and problem.is_plain):
        return None
    if problem.sides.any():
        return None
    weight_scale, bias_scale = space.parameter_scales[[0, -1]]
    centre, level = (problem.intercept * each.mean(axis=0) for each in (X, Y))
    constant = np.full(len(X), 0.0 if problem.intercept else bias_scale)
    design = np.column_stack([weight_scale * (X - centre), constant])
    inverse, B = np.linalg.pinv(design), np.zeros((design.shape[1], space.outputs))
    for _ in range(_SETTINGS.refinements):
        B += inverse @ (Y - level - design @ B)
    if (length := np.linalg.norm(B)) == 0:
        return None
    layer = np.append(B[:-1].T, B[-1])[None]
    theta = layer * space.parameter_scales * (space.core_space.layer_radius / length)
    coefficient = length / (space.core_space.layer_radius * space.rho(theta))
    atoms = Atoms(theta, coefficient, level - weight_scale * centre @ B[:-1])
    iterate = Surrogate.of(problem).at(atoms, budget)
    C = inverse.T @ B * (coefficient / length**2)
    return replace(iterate, C=C) if problem.fits(iterate.Z) else None


def _minimiser(problem: Problem, inputs: Array, budget: Budget) -> Iterate:
    """Minimises the loss over the affine functions of `inputs`, with no penalty.

    It uses Newton's method, inside the method of multipliers if the loss has corners.
    """
    X = np.ascontiguousarray(inputs if inputs.size else np.zeros((len(inputs), 1)))
    space = Space(X.shape[1], problem.space.outputs, ())
    workspace = Workspace(kernel_of(space), X)
    problem = replace(problem, space=space, workspace=workspace, lam=0.0, intercept=True)
    directions = np.eye(space.inputs * space.outputs, space.n_parameters)
    thetas = np.vstack([directions, -directions])
    atoms = atoms_of(problem, None).offered(thetas)
    proximal = max(problem.target_scale, float(np.abs(problem.Y - atoms.intercept).max()))
    multiplier = None
    for _ in range(_SETTINGS.multiplier_steps):
        surrogate = Surrogate.of(problem, proximal, multiplier)
        tolerance = _SETTINGS.rounding * np.abs(surrogate.at(atoms, budget).C).sum()
        atoms = surrogate.refitted(atoms, _SETTINGS.newton_steps, tolerance, budget)
        iterate = surrogate.at(atoms, budget)
        step = iterate.C - (0 if multiplier is None else multiplier)
        moved = np.abs(step) / problem.weights[:, None]
        size = np.abs(iterate.Z).max() + problem.target_scale
        if surrogate.proximal * moved.max() <= _SETTINGS.settled * size or budget.expired:
            break
        least_proximal = _SETTINGS.least_proximal * problem.target_scale
        proximal = max(_SETTINGS.sharpening * proximal, least_proximal)
        multiplier = iterate.C
    return iterate


def _ranges_of_equal_slope(optimum: Iterate) -> tuple[Array, Array]:
    """For each entry, the range of predictions at which the loss has the optimum's slope."""
    problem, Z, C = optimum.problem, optimum.Z, optimum.C
    loss, Y = problem.loss, problem.Y
    if isinstance(loss, losses.Maximum):
        worst, extreme = np.abs(Y - Z).max(), np.abs(C) > _SETTINGS.saturated
        return np.where(extreme, Z, Y - worst), np.where(extreme, Z, Y + worst)
    curved = isinstance(loss, losses.Euclidean) and Y.shape[1] > 1
    if curved or not (loss.robust or loss.labels):
        return Z, Z
    # The dual at predictions far below and far above the targets gives its upper and lower limits.
    far = 4 * (np.abs(Y - Z).max() + problem.target_scale + loss.corner)
    most, least = (optimum.surrogate.loss.surrogate(Y + shift)[1] for shift in (-far, far))
    slack = _SETTINGS.saturated * (most - least)
    # Where the dual is at a limit, the loss is straight from the corner onwards in one direction.
    corner = loss.corner
    below, above = most - slack <= C, least + slack >= C
    low = np.where(below, -np.inf, np.where(above, np.minimum(Z, Y + corner), Z))
    high = np.where(above, np.inf, np.where(below, np.maximum(Z, Y - corner), Z))
    return low, high


def _spans(design: Array, rows: NDArray[np.bool_]) -> bool:
    """Whether an affine function is determined by its values at these rows."""
    return len(_independent_rows(design[rows])) == design.shape[1]


def _independent_rows(design: Array) -> Rows:
    """A well-conditioned basis of the rows, by Gram-Schmidt with pivoting."""
    rest, rows = design.copy(), []
    for _ in range(min(design.shape)):
        lengths = np.linalg.norm(rest, axis=1)
        if lengths[row := int(lengths.argmax())] <= _SETTINGS.dependent:
            break
        rows.append(row)
        direction = rest[row] / lengths[row]
        rest -= np.outer(np.einsum("ji,i", rest, direction), direction)
    return np.sort(np.array(rows, np.intp))
