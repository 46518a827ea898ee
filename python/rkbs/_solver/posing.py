"""The conversion of a solver's arguments into a checked problem."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks
from .._base.budget import Budget
from .._base.checks import Array
from .._base.matrices import checked_operator, checked_points, per_entry, precision_of
from .._base.rows import equal_rows
from .._losses import NEITHER_SIDE, Loss, Margin
from .._space.space import Space, kernel_of
from .._space.workspace import Workspace
from .constraints import one_sided
from .conversions import atoms_of
from .intercepts import Intercept, checked_intercept, intercept_basis
from .problem import Problem
from .rough import rough_start
from .stack import Stack, stacked
from .targets import allowed_misses

# An error message lists at most this many pairs of equal rows whose targets differ.
_MOST_CLASHES = 5
# The rows count as separated if the intercept alone takes the loss below this share of the weighted
# total of the labels or counts. Nothing else makes the loss so small.
_SEPARATED = 1e-7


def posed(
    space: Space,
    X: ArrayLike,
    Y: ArrayLike,
    loss: Loss,
    lam: float,
    intercept: Intercept,
    sample_weight: ArrayLike | None = None,
    *,
    operator: Any = None,
    offset: ArrayLike | None = None,
    constraints: Any = None,
) -> Problem:
    """Checks the arguments and returns their problem. `rkbs.regularize` says what each means."""
    checks.exactly("space", space, [Space], "an rkbs.Space")
    intercept = checked_intercept(intercept)
    X = checks.frozen(checked_points("X", X, space.inputs))
    given_Y = checks.real_array("Y", Y)
    Y = loss.checked_targets(given_Y, space.outputs)
    constraint_rows = one_sided(constraints, space)
    A = None if operator is None else checked_operator("operator", operator, len(X))
    _check_compatible(space, loss, intercept, bool(constraint_rows))
    _check_targets(Y, X, A)
    weights = checks.row_weights(sample_weight, len(Y))
    rows = np.flatnonzero(weights)
    shift = None
    if offset is not None:
        shift = per_entry("offset", checks.real_array("offset", offset), Y.shape)
        if loss.of_residual:
            Y, shift = Y - shift, None
    # Constraints need a stack. So do margins with offsets, because `contradicting_rows`, which
    # tells whether they contradict each other, works only on a stack.
    if A is None and (constraint_rows or (shift is not None and isinstance(loss, Margin))):
        A = checked_operator("operator", None, len(X))

    kernel = kernel_of(space).narrow
    vector = given_Y.ndim == 1 and space.outputs == 1
    workspace = Workspace(kernel, X if len(rows) == len(X) or A is not None else X[rows])
    problem = Problem(space, workspace, Y[rows], weights[rows], loss, lam, False, X, rows, vector)
    if shift is not None:
        problem = replace(problem, offset=shift[rows])
    if A is not None:
        problem = _with_stack(problem, stacked(X, A, rows, constraint_rows, problem.interpolates))
    elif problem.interpolates:
        problem = _on_distinct_rows(problem, bool(intercept))
    if intercept:
        problem = _with_intercept(problem, intercept == "linear", precision_of(operator))
    if problem.intercept_basis:
        _check_finite_intercept(problem)
    return problem


def _check_compatible(space: Space, loss: Loss, intercept: Intercept, constrained: bool) -> None:
    if intercept == "linear" and space.monotone:
        raise ValueError(
            'intercept="linear" could add any slope, so the function would not be monotone. Pass '
            "intercept=True with a monotone space."
        )
    if constrained and not loss.convex:
        raise ValueError("constraints need a convex loss. Drop them, or convex=False.")


def _check_targets(Y: Array, X: Array, A: Any) -> None:
    if A is None:
        checks.same_rows("Y", Y, X)
    elif len(Y) != A.shape[0]:
        raise ValueError(f"Y has {len(Y)} rows but operator has {A.shape[0]}. They must match.")
    if 0 < np.abs(Y).max() < 1 / checks.LARGEST_VALUE:
        raise ValueError("Y is so small that its square would underflow. Rescale it.")


def _with_stack(problem: Problem, stack: Stack) -> Problem:
    """Returns the problem on the stack's rows.

    Each row of a constraint gets the mean weight of the observations.
    """
    constraints, scales = stack.constraints, stack.scales[:, None]
    Y = np.vstack([problem.Y, *(each.targets for each in constraints)]) * scales
    extra = len(Y) - len(problem.Y)
    return replace(
        problem,
        workspace=Workspace(problem.narrow, stack.points, stack.operator),
        Y=Y,
        weights=np.append(problem.weights, np.full(extra, problem.weights.mean())),
        given_X=checks.frozen(stack.points),
        offset=None if problem.offset is None else problem.offset * scales[: len(problem.Y)],
        constraint_sides=np.vstack([each.sides for each in constraints]) if extra else None,
        stack=stack,
    )


def _with_intercept(problem: Problem, linear: bool, precision: float) -> Problem:
    """The problem with a free intercept, and with the targets' typical level taken out."""
    constant, workspace, basis = np.ones(len(problem.Y)), problem.workspace, None
    if linear or problem.stack:
        basis = intercept_basis(problem.X, problem.stack, linear, problem.space.outputs, precision)
        if not basis.design.size:
            return problem
        constant, workspace = basis.constant, replace(workspace, unpenalised=basis.design)
    own = constant[problem.loss_rows]
    if problem.constraint_sides is None and ((own > 0).all() or (own < 0).all()):
        problem.loss.check_intercept(problem.Y)
    level: Array | float = 0.0
    if problem.loss.of_residual and own.any():
        level = _level(problem.Y[problem.loss_rows], own)
    Y = np.where(problem.sides == NEITHER_SIDE, 0.0, problem.Y - constant[:, None] * level)
    return replace(
        problem, workspace=workspace, Y=Y, intercept=True, level=level, intercept_basis=basis
    )


def _level(Y: Array, constant: Array) -> Array:
    """Returns the multiple of the constant's observations that is nearest to Y in the 1-norm.

    This is a weighted median. Subtracting it never makes the targets larger in the 1-norm, so it
    loosens no tolerance.
    """
    if (constant == 1).all():
        return np.median(Y, axis=0)
    seen = constant != 0
    ratios = Y[seen] / constant[seen, None]
    return np.quantile(ratios, 0.5, axis=0, weights=np.abs(constant[seen]), method="inverted_cdf")


def _check_finite_intercept(problem: Problem) -> None:
    """Raises ValueError if the intercept alone can take a likelihood's loss arbitrarily near 0.

    Only an infinite prediction matches a label of 0 or 1, or a count of 0. An offset does not
    change that, so the test ignores it.
    """
    loss, Y = problem.loss, problem.Y[problem.loss_rows]
    if not (loss.smooth and (loss.labels or loss.logarithmic)):
        return
    if not ((Y == 0) | (loss.labels & (Y == 1))).any():
        return
    problem = replace(problem, offset=None)
    fitted = rough_start(problem, atoms_of(problem, None), Budget(1))
    if fitted.loss < _SEPARATED * (problem.weights[problem.loss_rows] @ Y.max(axis=1) or 1.0):
        raise ValueError(
            "The unpenalised term alone separates the labels, or the counts of 0 from the others, "
            "so its best coefficients would be infinite. Pass a smaller one: intercept=False, or "
            'True in place of "linear".'
        )


def _on_distinct_rows(problem: Problem, intercept: bool) -> Problem:
    """Returns the interpolation with only the first of each set of equal rows of X.

    Raises:
        ValueError: If equal rows have different targets.
    """
    X, Y, loss = problem.X, problem.Y, problem.loss
    level = _level(Y, np.ones(len(Y))) if intercept and loss.of_residual else 0.0
    first, group = equal_rows(X)
    leader = first[group]
    differences = np.abs(Y - Y[leader]) > allowed_misses(Y - level, level) / 4
    if differences.any():
        raise _clash(leader, np.flatnonzero(differences.any(axis=1)), loss)
    if len(first) == len(X):
        return problem
    rows = np.sort(first)
    workspace = Workspace(problem.narrow, X[rows])
    return replace(
        problem, workspace=workspace, Y=Y[rows], weights=problem.weights[rows], rows=rows
    )


def _clash(leader: NDArray[np.intp], clashes: NDArray[np.intp], loss: Loss) -> ValueError:
    pairs = ", ".join(f"{leader[row]} and {row}" for row in clashes[:_MOST_CLASHES])
    more = f" (of {len(clashes)} pairs)" if len(clashes) > _MOST_CLASHES else ""
    remedy = "interpolates them. Use rkbs.regularize, with lam=0 for the closest fit"
    if isinstance(loss, Margin):
        remedy = 'separates them. Use rkbs.regularize with loss="hinge"'
    return ValueError(
        f"X has equal rows whose targets in Y differ: rows {pairs}{more}. No function {remedy}."
    )
