"""The paper's two linear programs, over thetas that the caller supplies."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ._base import checks
from ._base.budget import Budget
from ._base.checks import Array
from ._function.expansion import Expansion
from ._losses import Equality
from ._lp import highs
from ._solver.conversions import atoms_of, function_of, user_dual
from ._solver.finish import solve_program
from ._solver.posing import posed
from ._solver.problem import Atoms
from ._space.space import Space


def solve_dual(
    space: Space, X: ArrayLike, Y: ArrayLike, thetas: ArrayLike, intercept: bool = False
) -> Array:
    """Solves the dual of interpolation, the paper's (46), over the given thetas.

    This linear program maximises `sum(C * Y)` subject to `|g(theta)| <= 1` at each of the thetas,
    where `g` is `space.dual_function(X, C)`. Elsewhere `|g|` may exceed 1, and `g.peaks()` finds
    the thetas to add. In a monotone space only the signs of an atom that the space allows are
    constrained, each by `g <= 1`.

    Args:
        space: The `Space` that the thetas belong to.
        X: The inputs, of shape `(m, s)`, or `(m,)` if the space has one input.
        Y: The targets, of shape `(m, t)`, or `(m,)` for one output.
        thetas: The parameters of the candidate atoms, of shape `(n, P)`, such as those of
            `space.sample` or of a dual function's peaks.
        intercept: Whether the interpolant has an unpenalised constant, which makes each column of
            `C` sum to zero.

    Returns:
        The dual `C`, in the shape of `Y`.

    Raises:
        ValueError: If the maximum is infinite, which is when no sum of these atoms interpolates
            `Y`. Also if an argument is invalid, rows times outputs exceed 6,000, or the program has
            over 72 million entries, counting each theta twice.

    Examples:
        >>> space, X, y = rkbs.Space(1), [-1.0, 0.0, 1.0], [1.0, 0.0, 1.0]
        >>> thetas = space.sample(50, X)
        >>> C = rkbs.solve_dual(space, X, y, thetas)
        >>> g = space.dual_function(X, C)
        >>> round(float(np.abs(g(thetas)).max()), 4)
        1.0
    """
    return _solve(space, X, Y, thetas, intercept)[1]


def solve_primal(
    space: Space, X: ArrayLike, Y: ArrayLike, thetas: ArrayLike, intercept: bool = False
) -> Expansion:
    """Finds the interpolant of least total variation among the sums of the given atoms.

    This linear program is the paper's (61). It chooses the coefficients, and leaves the thetas as
    they are.

    Args:
        space: The `Space` that the thetas belong to.
        X: The inputs, of shape `(m, s)`, or `(m,)` if the space has one input.
        Y: The targets, of shape `(m, t)`, or `(m,)` for one output.
        thetas: The parameters of the candidate atoms, of shape `(n, P)`, such as those of
            `space.sample` or of a dual function's peaks.
        intercept: Whether to add an unpenalised constant to the function.

    Returns:
        An `Expansion` of at most `t * m` of the atoms, with `f(X) = Y`.

    Raises:
        ValueError: If no sum of these atoms interpolates `Y` in double precision. Also if an
            argument is invalid, rows times outputs exceed 6,000, or the program has over 72 million
            entries, counting each theta twice.

    Examples:
        >>> space, X, y = rkbs.Space(1), [-1.0, 0.0, 1.0], [1.0, 0.0, 1.0]
        >>> thetas = space.sample(50, X)
        >>> f = rkbs.solve_primal(space, X, y, thetas)
        >>> len(f.thetas) <= 3, np.allclose(f(X), y)
        (True, True)
    """
    return _solve(space, X, Y, thetas, intercept)[0]


def _solve(
    space: Space, X: ArrayLike, Y: ArrayLike, thetas: ArrayLike, intercept: bool
) -> tuple[Expansion, Array]:
    """Returns the interpolant and its dual, which one run of the simplex method gives together."""
    problem = posed(space, X, Y, Equality(), 1.0, checks.flag("intercept", intercept))
    # The caller's atoms may use every unit, so the problem is posed in the full space.
    problem = problem.within(problem.wide)
    thetas = problem.wide.checked_thetas(checks.real_array("thetas", thetas))
    highs.check_size(problem.Y.size, 2 * len(thetas))
    budget = Budget(None)
    signed = np.concatenate([thetas, problem.wide.negated(thetas)])
    allowed = problem.wide.contains(signed)
    start = atoms_of(problem, None).offered(signed[allowed])
    vertex = solve_program(problem, start, np.inf, 0.0, budget)
    if vertex is not None:
        coefficients = np.zeros(len(signed))
        coefficients[allowed] = vertex.coefficients.clip(min=0.0 if space.monotone else -np.inf)
        plus, minus = np.split(coefficients, 2)
        atoms = Atoms(thetas, plus - minus, vertex.intercept).take(plus != minus)
        if problem.fits(problem.predict(atoms, budget)):
            return function_of(problem, atoms), user_dual(problem, vertex.C)
    raise ValueError(
        f"No sum of these {len(thetas)} thetas interpolates Y in double precision, so the primal "
        "is infeasible and the dual unbounded. Add more thetas, such as space.sample(n, X) or the "
        "whole pool of peaks, or use rkbs.interpolate."
    )
