"""The paper's convex problems: interpolation (43), regularisation (42), and its path."""

from dataclasses import replace
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as checks
from . import _highs
from ._descent import Descent
from ._loop import Loop
from ._options import Keywords, Options
from ._problem import Problem
from ._report import report
from ._resources import Resources
from ._scout import Scout
from .expansion import Expansion
from .losses import Equality, Loss, resolve
from .solution import Solution
from .space import Space


def interpolate(
    space: Space,
    X: ArrayLike,
    Y: ArrayLike,
    *,
    intercept: bool = False,
    start: Expansion | None = None,
    **keywords: Unpack[Keywords],
) -> Solution:
    """The function of least norm with f(X) = Y, to 1e-8 of max|Y|.

    Raises `InterpolationError`, which carries the closest function, if it finds no interpolant.

    Args:
        space: Where to look for f.
        X: Inputs, shape (m, s). Standardise them first: the norm depends on their units.
        Y: Targets, shape (m, t) or (m,). f(X) has the same shape.
        intercept: Whether to add an unpenalised constant to f.
        start: An earlier function to go on from.
        tol: The relative gap to reach. 1e-2 by default.
        time_limit: In seconds. None by default.
        max_rounds: 5000 by default.
        seed: One seed gives the same bits on any number of threads. 0 by default.
        threads: By default, as many as the process may use.
        executor: A `concurrent.futures.Executor` to spread the search's starts over.
        progress: Whether to show a bar. By default, on long solves in a terminal or notebook.
        callback: Called with a `Progress` after each round. A true result stops the solve.
    """
    options = Options(**keywords)
    resources = options.resources()
    problem = Problem.checked(space, X, Y, Equality(), 1.0, intercept)
    _highs.check_size(problem.Y.size)
    loop = Loop(problem, problem.atoms(start), problem.narrow._no_atoms, options, resources)
    return report(loop, loop.run(options.tol))


def regularize(
    space: Space,
    X: ArrayLike,
    Y: ArrayLike,
    lam: float,
    loss: str | Loss = "squared",
    *,
    intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    start: Expansion | None = None,
    **keywords: Unpack[Keywords],
) -> Solution:
    """Minimises the sum over rows of sample_weight * loss(f(x), y), plus lam times the norm of f.

    `loss` is "squared", "huber", "absolute", "quantile", "maximum", "euclidean", "logistic" or
    "softmax", or a `Huber`, `Quantile` or `SmoothLoss`. The rest is as for `interpolate`.
    """
    options = Options(**keywords)
    resources = options.resources()
    problem = Problem.checked(space, X, Y, resolve(loss), _lam(lam), intercept, sample_weight)
    loop = Loop(problem, problem.atoms(start), problem.narrow._no_atoms, options, resources)
    return report(loop, loop.run(options.tol))


def path(
    space: Space,
    X: ArrayLike,
    Y: ArrayLike,
    lams: ArrayLike | None = None,
    loss: str | Loss = "squared",
    *,
    n_lams: int = 20,
    min_ratio: float = 1e-3,
    intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    start: Expansion | None = None,
    **keywords: Unpack[Keywords],
) -> list[Solution]:
    """`regularize` at each of `lams`, the largest first, each solve starting from the one before.

    By default there are `n_lams` values in geometric steps, from the least at which f is zero down
    to `min_ratio` times that. `time_limit` is for the whole path. The list ends with the solve that
    the time limit or the callback cut short, if any.
    """
    options = Options(**keywords)
    resources = options.resources()
    problem = Problem.checked(space, X, Y, resolve(loss), 1.0, intercept, sample_weight)
    if lams is None:
        count = checks.integer("n_lams", n_lams, 1)
        grid = np.geomspace(1, checks.number("min_ratio", min_ratio, 0, 1), count)
        grid *= largest_lam(problem, options.seed, resources) or 1.0
    else:
        grid = np.sort(checks.table("lams", np.atleast_1d(lams), 1)[:, 0])[::-1]
    atoms, pool = problem.atoms(start), problem.narrow._no_atoms
    solutions = []
    for lam in [_lam(float(lam)) for lam in grid]:
        loop = Loop(replace(problem, lam=lam), atoms, pool, options, resources)
        solutions.append(report(loop, loop.run(options.tol)))
        if solutions[-1].status in ("time_limit", "stopped"):
            break
        atoms, pool = loop.best, loop.descent.pool[:1000]
    return solutions


def largest_lam(problem: Problem, seed: int, resources: Resources) -> float:
    """The highest peak of the best constant's dual: from there up, no atom is worth its cost."""
    descent = Descent(problem, problem.atoms(None), problem.narrow._no_atoms, resources)
    descent.anchor(np.zeros_like(problem.Y), 1e-7 * descent.softness)
    descent.refit(problem.narrow._no_atoms, 0.0)
    scout = Scout(descent, seed)
    descent.lam = scout.search(descent.C, 1e-3, True)[1]
    return max(scout.search(descent.C, 1e-7, True)[1] for _ in range(3)) * (1 + 1e-5)


def _lam(lam: float) -> float:
    if lam == 0:
        raise ValueError("lam must be greater than 0. The limit lam = 0 is rkbs.interpolate.")
    return checks.number("lam", lam)
