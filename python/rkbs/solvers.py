"""The paper's convex problems: interpolation (43), regularisation (42), and their relatives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._base import checks
from ._function.expansion import Expansion
from ._losses import Equality, Loss, Margin, resolve
from ._lp import highs
from ._solver.constraints import Constraint
from ._solver.conversions import atoms_of
from ._solver.effort import Effort
from ._solver.intercepts import Intercept
from ._solver.loop import solve
from ._solver.monitor import Monitor
from ._solver.pool import Pool
from ._solver.posing import posed
from ._solver.problem import Problem
from ._solver.rough import largest_lam
from ._solver.settings import MAX_ROUNDS, TOL, Callback, Settings
from ._solver.span import in_row_span
from ._solver.unpenalised import as_constraints
from ._space.space import Space
from .solution import Solution, announced, check_feasible, solution_of

# The length of a default path, and its last lam as a share of its first. Together they lead from a
# constant to a close fit in gentle steps.
_LAMS, _MIN_RATIO = 20, 1e-3
# The effort of the search for a default path's first lam. It is high because no atom may enter the
# solution at that lam.
_TOP = Effort(accuracy=1e-5)


def interpolate(
    space: Space,
    X: ArrayLike,
    Y: ArrayLike,
    *,
    intercept: Intercept = False,
    operator: Any = None,
    offset: ArrayLike | None = None,
    constraints: Sequence[Constraint] | None = None,
    start: Expansion | None = None,
    tol: float = TOL,
    time_limit: float | None = None,
    max_rounds: int = MAX_ROUNDS,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> Solution:
    """Finds the function of least norm with `f(X) = Y`.

    This is the paper's problem (43). The function misses no target by more than 1e-8 of `max|Y|`.
    With an intercept, `max|Y|` is measured after taking out the median of `Y`. It also misses no
    output by more than 1e-5 of that output's range, unless double precision cannot hold the targets
    so closely. For noisy or large data, use `regularize`.

    A solve that reaches `time_limit` or `max_rounds`, or stalls, warns with a `ConvergenceWarning`.

    Args:
        space: The `Space` in which to look for `f`.
        X: The inputs, of shape `(m, s)`, or `(m,)` if the space has one input. Any array of real
            numbers will do, and it is never changed. The norm depends on the units of the inputs,
            so consider standardising them. No entry may exceed 1e9 in size.
        Y: The targets, of shape `(m, t)`, or `(m,)` for one output. The result's `f(X)` has as many
            axes as `Y`. With an `operator`, `Y` has a row for each row of the operator.
        intercept: `True` adds an unpenalised constant to `f`, and `"linear"` an unpenalised affine
            function, which a monotone space refuses. Any part of this term that no observation
            depends on is 0.
        operator: A dense or `scipy.sparse` matrix `A` of shape `(n, m)`. The solver then fits the
            `n` observations `A @ f(X)` in place of the values `f(X)`, as in the paper's (69).
            `rkbs.operators` makes the matrices of derivatives.
        offset: A known term that is added to the observations before they are compared with the
            targets. It is one number, or one for each row, each output or each entry of the
            targets. It does not become part of `f`.
        constraints: A list of `Constraint`, each of which bounds values or linear observations of
            `f` at its own points. They are met to about 1e-8 of the size of the limit or of a
            typical target.
        start: An earlier function to go on from, such as `solution.function`, of this space or a
            narrower one. The result is never worse than it, though its own intercept and slope are
            dropped unless `intercept` allows them.
        tol: The relative gap to reach, between 0 and 1. The default is 1e-2. If most of the
            objective is beyond the fit's reach, as with a far outlier, the solve goes on to a
            smaller gap.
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
        A `Solution` whose `function` is the interpolant, and whose `objective` is the total
        variation of that function.

    Raises:
        InterpolationError: If the observations or constraints contradict each other, or the solve
            ends without an interpolant. The error's `function` is the closest one found.
        ValueError: If an argument is invalid, or would be ignored or misread. Also if equal rows of
            `X` have different targets, or rows times outputs exceed 6,000, constraints included.

    Examples:
        >>> X = np.linspace(-1, 1, 9)
        >>> y = np.sin(3 * X)
        >>> solution = rkbs.interpolate(rkbs.Space(1), X, y)
        >>> solution.status, np.allclose(solution.function(X), y)
        ('converged', True)
    """
    settings = Settings.of(tol, time_limit, max_rounds, seed, threads, executor, progress, callback)
    problem = posed(
        space,
        X,
        Y,
        Equality(),
        1.0,
        intercept,
        operator=operator,
        offset=offset,
        constraints=constraints,
    )
    return announced(_solved(problem, start, settings))


def separate(
    space: Space,
    X: ArrayLike,
    labels: ArrayLike,
    *,
    intercept: Intercept = False,
    operator: Any = None,
    offset: ArrayLike | None = None,
    constraints: Sequence[Constraint] | None = None,
    start: Expansion | None = None,
    tol: float = TOL,
    time_limit: float | None = None,
    max_rounds: int = MAX_ROUNDS,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> Solution:
    """Finds the function of least norm with `label * f(x) >= 1` in every row and output.

    This is the hard-margin classifier, and its margins hold to 1e-8. For classes that overlap, use
    `regularize` with `loss="hinge"`.

    A solve that reaches `time_limit` or `max_rounds`, or stalls, warns with a `ConvergenceWarning`.

    Args:
        space: The `Space` in which to look for `f`.
        X: The inputs, of shape `(m, s)`, or `(m,)` if the space has one input. Any array of real
            numbers will do, and it is never changed. The norm depends on the units of the inputs,
            so consider standardising them. No entry may exceed 1e9 in size.
        labels: The classes, as -1 and 1, or as 0 and 1 where 0 stands for -1. Their shape is
            `(m, t)`, or `(m,)` for one output, and the result's `f(X)` has as many axes. With an
            `operator`, they have a row for each row of the operator.
        intercept: `True` adds an unpenalised constant to `f`, and `"linear"` an unpenalised affine
            function, which a monotone space refuses. Any part of this term that no observation
            depends on is 0.
        operator: A dense or `scipy.sparse` matrix `A` of shape `(n, m)`. The solver then fits the
            `n` observations `A @ f(X)` in place of the values `f(X)`, as in the paper's (69).
            `rkbs.operators` makes the matrices of derivatives.
        offset: A known term that is added to the observations before they are compared with the
            targets. It is one number, or one for each row, each output or each entry of the
            targets. It does not become part of `f`.
        constraints: A list of `Constraint`, each of which bounds values or linear observations of
            `f` at its own points. They are met to about 1e-8 of the size of the limit or of a
            typical target.
        start: An earlier function to go on from, such as `solution.function`, of this space or a
            narrower one. The result is never worse than it, though its own intercept and slope are
            dropped unless `intercept` allows them.
        tol: The relative gap to reach, between 0 and 1. The default is 1e-2. If most of the
            objective is beyond the fit's reach, as with a far outlier, the solve goes on to a
            smaller gap.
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
        A `Solution` whose `function` has the sign of each label, and whose `objective` is the total
        variation of that function.

    Raises:
        InterpolationError: If the margins or constraints contradict each other, or the solve ends
            without meeting them. The error's `function` is the closest one found.
        ValueError: If an argument is invalid, or would be ignored or misread. Also if equal rows of
            `X` have different labels, or rows times outputs exceed 6,000, constraints included.

    Examples:
        >>> X = [-2.0, -1.0, 0.0, 1.0, 2.0]
        >>> solution = rkbs.separate(rkbs.Space(1), X, [1, -1, -1, -1, 1])
        >>> np.sign(solution.function(X)).tolist()
        [1.0, -1.0, -1.0, -1.0, 1.0]
    """
    settings = Settings.of(tol, time_limit, max_rounds, seed, threads, executor, progress, callback)
    problem = posed(
        space,
        X,
        labels,
        Margin(),
        1.0,
        intercept,
        operator=operator,
        offset=offset,
        constraints=constraints,
    )
    return announced(_solved(problem, start, settings))


def regularize(
    space: Space,
    X: ArrayLike,
    Y: ArrayLike,
    lam: float,
    loss: str | Loss = "squared",
    *,
    intercept: Intercept = False,
    operator: Any = None,
    offset: ArrayLike | None = None,
    constraints: Sequence[Constraint] | None = None,
    sample_weight: ArrayLike | None = None,
    start: Expansion | None = None,
    tol: float = TOL,
    time_limit: float | None = None,
    max_rounds: int = MAX_ROUNDS,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> Solution:
    """Finds the function that minimises a loss plus `lam` times its norm.

    This is the paper's problem (42), with the objective
    `sum(sample_weight * loss(f(X), Y)) + lam * norm(f)`. A solve that reaches `time_limit` or
    `max_rounds`, or stalls, warns with a `ConvergenceWarning`.

    The loss is a sum over rows and outputs, and not a mean. With the residual `r = y - f(x)`, the
    named losses are:

    - `"squared"`: `r^2 / 2`.
    - `"huber"`: `r^2 / 2` up to `|r| = 1`, and linear beyond. `Huber(delta)` moves that point.
    - `"absolute"`: `|r|`.
    - `"quantile"`: `max(level * r, (level - 1) * r)` at the level 0.5, or `Quantile(level)`.
    - `"maximum"`: the largest `|r|` over all rows and outputs. A row's weight matters only in
      whether it is 0.
    - `"euclidean"`: the Euclidean norm of each row of `r`, which is the paper's own example.
    - `"frobenius"`: the Euclidean norm of all rows of `r` together.
    - `"hinge"`: `max(0, 1 - y * f)`, for labels -1 and 1, or 0 and 1.
    - `"logistic"`: the binary cross-entropy, for labels 0 and 1, or -1 and 1, in each output.
    - `"softmax"`: the cross-entropy, with one output for each class. `Y` holds class numbers from
      0, or rows of probabilities.
    - `"poisson"` and `"gamma"`: half the deviance of the mean `exp(f)`, for `y >= 0` and for
      `y > 0`.
    - `"tweedie"`: half the Tweedie deviance of the mean `exp(f)`, for amounts `y >= 0` with many
      zeros. Its power is 1.5, or that of `Tweedie(power)`.

    Args:
        space: The `Space` in which to look for `f`.
        X: The inputs, of shape `(m, s)`, or `(m,)` if the space has one input. Any array of real
            numbers will do, and it is never changed. The norm depends on the units of the inputs,
            so consider standardising them. No entry may exceed 1e9 in size.
        Y: The targets, of shape `(m, t)`, or `(m,)` for one output. The result's `f(X)` has as many
            axes as `Y`. With an `operator`, `Y` has a row for each row of the operator.
        lam: The weight of the norm, 0 or more. With 0, the result is the function of least norm
            among the minimisers of the loss, and its objective and gap are those of that norm. The
            value 0 cannot go with an operator, constraints, a monotone space or
            `intercept="linear"`, nor with an offset unless the loss depends on the residual alone.
            It is also refused for `"logistic"`, `"softmax"` and a `SmoothLoss`.
        loss: One of the names above, or a `Huber`, `Quantile`, `Tweedie` or `SmoothLoss`.
        intercept: `True` adds an unpenalised constant to `f`, and `"linear"` an unpenalised affine
            function, which a monotone space refuses. Any part of this term that no observation
            depends on is 0.
        operator: A dense or `scipy.sparse` matrix `A` of shape `(n, m)`. The solver then fits the
            `n` observations `A @ f(X)` in place of the values `f(X)`, as in the paper's (69).
            `rkbs.operators` makes the matrices of derivatives.
        offset: A known term that is added to the observations before they are compared with the
            targets. It is one number, or one for each row, each output or each entry of the
            targets. It does not become part of `f`.
        constraints: A list of `Constraint`, each of which bounds values or linear observations of
            `f` at its own points. They are met to about 1e-8 of the size of the limit or of a
            typical target.
        sample_weight: The weight of each row's loss, as one number or one for each row of `Y`.
            Weights must not be negative. An integer weight counts as that many copies of the row.
        start: An earlier function to go on from, such as `solution.function`, of this space or a
            narrower one. The result is never worse than it, though its own intercept and slope are
            dropped unless `intercept` allows them.
        tol: The relative gap to reach, between 0 and 1. The default is 1e-2. If most of the
            objective is beyond the fit's reach, as with a far outlier, the solve goes on to a
            smaller gap.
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
        A `Solution` with the function, the objective that it attains, and the gap.

    Raises:
        InterpolationError: If the constraints contradict each other, or the solve ends without
            meeting them, or with `lam=0` it ends without a minimiser of the loss. The error's
            `function` is the closest one found.
        ValueError: If an argument is invalid, or would be ignored or misread. Also if the targets
            do not suit the loss, the best intercept would be infinite, or a `SmoothLoss` turns out
            not to be convex.

    Examples:
        >>> X = np.linspace(-1, 1, 9)
        >>> y = np.sin(3 * X)
        >>> solution = rkbs.regularize(rkbs.Space(1), X, y, lam=0.01, intercept=True)
        >>> solution.status, bool(solution.gap <= 0.01)
        ('converged', True)
        >>> solution.function([0.1, 0.2]).shape
        (2,)
    """
    settings = Settings.of(tol, time_limit, max_rounds, seed, threads, executor, progress, callback)
    lam = 0.0 if lam == 0 else checks.number("lam", lam)
    problem = posed(
        space,
        X,
        Y,
        resolve(loss),
        lam,
        intercept,
        sample_weight,
        operator=operator,
        offset=offset,
        constraints=constraints,
    )
    if lam == 0:
        problem = as_constraints(problem, settings.budget)
    return announced(_solved(problem, start, settings))


def path(
    space: Space,
    X: ArrayLike,
    Y: ArrayLike,
    lams: ArrayLike | None = None,
    loss: str | Loss = "squared",
    *,
    n_lams: int = _LAMS,
    min_ratio: float = _MIN_RATIO,
    intercept: Intercept = False,
    operator: Any = None,
    offset: ArrayLike | None = None,
    constraints: Sequence[Constraint] | None = None,
    sample_weight: ArrayLike | None = None,
    start: Expansion | None = None,
    tol: float = TOL,
    time_limit: float | None = None,
    max_rounds: int = MAX_ROUNDS,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> list[Solution]:
    """Solves the regularised problem for a falling sequence of `lam`.

    Each solve minimises `sum(sample_weight * loss(f(X), Y)) + lam * norm(f)`, as `regularize` does,
    and starts from the result of the solve before it. A solve that reaches `time_limit` or
    `max_rounds`, or stalls, warns with a `ConvergenceWarning`.

    Args:
        space: The `Space` in which to look for `f`.
        X: The inputs, of shape `(m, s)`, or `(m,)` if the space has one input. Any array of real
            numbers will do, and it is never changed. The norm depends on the units of the inputs,
            so consider standardising them. No entry may exceed 1e9 in size.
        Y: The targets, of shape `(m, t)`, or `(m,)` for one output. The result's `f(X)` has as many
            axes as `Y`. With an `operator`, `Y` has a row for each row of the operator.
        lams: The positive weights of the norm, in any order. By default they fall in geometric
            steps, from the least `lam` at which the best function without constraints has no atom.
        loss: One of `"squared"`, `"huber"`, `"absolute"`, `"quantile"`, `"maximum"`, `"euclidean"`,
            `"frobenius"`, `"hinge"`, `"logistic"`, `"softmax"`, `"poisson"`, `"gamma"` and
            `"tweedie"`, or a `Huber`, `Quantile`, `Tweedie` or `SmoothLoss`. It is summed over the
            rows, and not averaged.
        n_lams: The number of values in the default sequence. The default is 20.
        min_ratio: The last value of the default sequence as a share of the first, between 0 and 1.
            The default is 1e-3.
        intercept: `True` adds an unpenalised constant to `f`, and `"linear"` an unpenalised affine
            function, which a monotone space refuses. Any part of this term that no observation
            depends on is 0.
        operator: A dense or `scipy.sparse` matrix `A` of shape `(n, m)`. The solver then fits the
            `n` observations `A @ f(X)` in place of the values `f(X)`, as in the paper's (69).
            `rkbs.operators` makes the matrices of derivatives.
        offset: A known term that is added to the observations before they are compared with the
            targets. It is one number, or one for each row, each output or each entry of the
            targets. It does not become part of `f`.
        constraints: A list of `Constraint`, each of which bounds values or linear observations of
            `f` at its own points. They are met to about 1e-8 of the size of the limit or of a
            typical target.
        sample_weight: The weight of each row's loss, as one number or one for each row of `Y`.
            Weights must not be negative. An integer weight counts as that many copies of the row.
        start: An earlier function for the first solve to go on from, of this space or a narrower
            one. That solve's result is never worse than it, though its own intercept and slope are
            dropped unless `intercept` allows them.
        tol: The relative gap to reach, between 0 and 1. The default is 1e-2. If most of the
            objective is beyond the fit's reach, as with a far outlier, the solve goes on to a
            smaller gap.
        time_limit: The seconds that the whole path may take, or `None` for no limit.
        max_rounds: The number of rounds after which each solve gives up. The default is 5000.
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
        A `Solution` for each `lam`, from the largest down. If the time limit or the callback cuts a
        solve short, the list ends with that solve.

    Raises:
        InterpolationError: If the constraints contradict each other, or a solve ends without
            meeting them. The error's `function` is the closest one found.
        ValueError: If an argument is invalid, or would be ignored or misread. That includes
            `n_lams` or `min_ratio` beside `lams`. Also if the targets do not suit the loss, the
            best intercept would be infinite, or a `SmoothLoss` turns out not to be convex.

    Examples:
        >>> X = np.linspace(-1, 1, 9)
        >>> y = np.sin(3 * X)
        >>> solutions = rkbs.path(rkbs.Space(1), X, y, lams=[0.01, 0.1])
        >>> [solution.lam for solution in solutions]
        [0.1, 0.01]
    """
    settings = Settings.of(tol, time_limit, max_rounds, seed, threads, executor, progress, callback)
    pose = functools.partial(
        posed,
        space,
        X,
        Y,
        resolve(loss),
        1.0,
        intercept,
        sample_weight,
        operator=operator,
        offset=offset,
    )
    problem = pose(constraints=constraints)
    check_feasible(problem, settings)
    problem = in_row_span(problem, settings.budget)
    atoms, pool = atoms_of(problem, start), Pool.of(problem, settings.seed)
    if lams is None:
        count = checks.integer("n_lams", n_lams, 1)
        grid = np.geomspace(1, checks.number("min_ratio", min_ratio, 0, 1), count)
        free = (
            pool
            if problem.constraint_sides is None
            else Pool.of(_unconstrained(pose), settings.seed)
        )
        grid *= largest_lam(free, _TOP, Monitor(pool, atoms, settings).watched) or 1.0
    elif (n_lams, min_ratio) != (_LAMS, _MIN_RATIO):
        raise ValueError("n_lams and min_ratio would be ignored beside lams. Give either.")
    else:
        grid = np.sort(checks.table("lams", np.atleast_1d(lams), 1)[:, 0])[::-1]
    solutions = []
    for lam in [checks.number("lam", float(lam)) for lam in grid]:
        outcome = solve(pool.for_problem(replace(problem, lam=lam)), atoms, settings)
        solutions.append(announced(solution_of(outcome)))
        if outcome.status in ("time_limit", "stopped"):
            break
        atoms, pool = outcome.best.atoms, outcome.pool
    return solutions


def _unconstrained(pose: Callable[[], Problem]) -> Problem:
    """The problem without its constraints, from which a default path takes its first lam."""
    try:
        return pose()
    except ValueError as error:
        raise ValueError(
            f"Pass lams. The default ones are those of the problem without constraints: {error}"
        ) from None


def _solved(problem: Problem, start: Expansion | None, settings: Settings) -> Solution:
    """Solves a checked problem, in the span of its rows if that has far fewer dimensions."""
    if problem.interpolates:
        highs.check_size(problem.Y.size)
    check_feasible(problem, settings)
    problem = in_row_span(problem, settings.budget)
    return solution_of(solve(Pool.of(problem, settings.seed), atoms_of(problem, start), settings))
