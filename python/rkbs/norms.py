"""The norm (23) of a given function."""

from __future__ import annotations

import warnings
from concurrent.futures import Executor

from numpy.typing import ArrayLike

from ._base import checks
from ._function.convert import cheapest
from ._function.expansion import Expansion
from ._losses import Equality
from ._lp import highs
from ._solver.conversions import atoms_of
from ._solver.history import REMEDIES
from ._solver.loop import solve
from ._solver.pool import Pool
from ._solver.posing import posed
from ._solver.settings import MAX_ROUNDS, TOL, Callback, Settings
from ._solver.span import in_row_span
from ._space.space import kernel_of
from .solution import ConvergenceWarning


def norm(
    f: Expansion,
    X: ArrayLike,
    *,
    tol: float = TOL,
    time_limit: float | None = None,
    max_rounds: int = MAX_ROUNDS,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> tuple[float, float]:
    """Computes a lower and an upper bound on the norm of a function.

    The norm, the paper's (23), is the least total variation among all sums of atoms that equal `f`.
    The intercept and the slope are no part of it. The upper bound is the total variation of the
    cheapest form of `f` that merging and rescaling its atoms finds. The lower bound is the dual
    objective of interpolating the values of `f` on `X`, so it is an estimate that rests on a
    search. If a limit ends that solve early, it warns with a `ConvergenceWarning`.

    Args:
        f: An `Expansion`, such as `solution.function`. If it scales its inputs or outputs, the norm
            refers to the scaled data.
        X: The points at which to interpolate `f`, of shape `(m, s)`, or `(m,)` for one input. More
            points raise the lower bound.
        tol: The relative gap to reach in the interpolation, between 0 and 1. The default is 1e-2.
            It does not limit the distance between the two bounds.
        time_limit: The seconds after which to give up, or `None` for no limit. It is kept to within
            about a second or 5%.
        max_rounds: The number of rounds after which to give up. The default is 5000.
        seed: The seed of the random search, an integer from 0. With one build and instruction
            level, a seed gives the same bits on any number of threads, with or without an executor,
            unless the time limit ends the run.
        threads: The number of threads. The default is as many as the CPU affinity, the CPU quota
            and OpenMP's limits allow.
        executor: A `concurrent.futures.Executor` over which to spread the starts of the search. All
            other work stays in this process. For Dask, pass `client.get_executor()`.
        progress: Whether to show a progress bar. By default one appears after two seconds, in a
            terminal or a notebook only.
        callback: A function that is given a `Progress`, with the best function so far, after each
            round and every second within a long round. If it returns a true value, the solve stops.

    Returns:
        The pair `(low, high)`.

    Raises:
        ValueError: If an argument is invalid, `f` is not a plain `Expansion`, or rows times outputs
            exceed 6,000.

    Examples:
        >>> f = rkbs.interpolate(rkbs.Space(1), [-1, 0, 1], [1, 0, 1]).function
        >>> low, high = rkbs.norm(f, np.linspace(-1, 1, 5))
        >>> bool(0.95 * high < low <= high)
        True
    """
    settings = Settings.of(tol, time_limit, max_rounds, seed, threads, executor, progress, callback)
    if not isinstance(f, Expansion):
        raise ValueError(f"f must be an Expansion, such as solution.function, got {type(f)}.")
    X = (checks.table("X", X, f.space.inputs) - f.input_shift) / f.input_scale
    f = Expansion(f.space, f.thetas, f.coefficients)
    high = cheapest(kernel_of(f.space), f.thetas, f.coefficients)
    if high == 0:
        return 0.0, 0.0
    problem = posed(f.space, X, f(X, settings.budget.threads), Equality(), 1.0, False)
    highs.check_size(problem.Y.size)
    problem = in_row_span(problem, settings.budget)
    outcome = solve(Pool.of(problem, settings.seed), atoms_of(problem, f), settings)
    if outcome.status in REMEDIES:
        warnings.warn(
            f"The solve ended with status {outcome.status!r}, so the lower bound rests on a short "
            f"search and may be too high. {REMEDIES[outcome.status]}.",
            ConvergenceWarning,
            stacklevel=2,
        )
    low = outcome.dual_objective
    return min(low, high), high  # the search's estimate cannot outrank a form that exists
