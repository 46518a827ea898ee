"""The paper's direct problem (68): a fixed number of atoms, with all their parameters trained."""

from __future__ import annotations

import warnings
from concurrent.futures import Executor
from typing import Any

from numpy.typing import ArrayLike

from ._base import checks
from ._function.expansion import Expansion
from ._losses import Loss, resolve
from ._solver.conversions import atoms_of, function_of
from ._solver.direct import solve_direct
from ._solver.intercepts import Intercept
from ._solver.posing import posed
from ._solver.settings import Settings
from ._space.space import Space
from .solution import ConvergenceWarning

_MOST_ATOMS = 100_000  # The limit on `atoms`. A refit of this many would take 80 GB.
_MOST_STEPS = 10**9  # The limit on `steps`, which the core counts in 32 bits.


def train(
    space: Space,
    X: ArrayLike,
    Y: ArrayLike,
    atoms: int = 20,
    loss: str | Loss = "squared",
    *,
    lam: float = 0.0,
    intercept: Intercept = False,
    operator: Any = None,
    offset: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    start: Expansion | None = None,
    steps: int = 5000,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
) -> Expansion:
    """Trains a function with a fixed number of atoms.

    This is the paper's direct problem (68). It looks for a local minimum of
    `sum(sample_weight * loss(f(X), Y)) + lam * f.total_variation`. The problem is not convex, so
    the result has no gap. Atoms are added at the peaks of the dual function, or dropped from
    `start` if that has too many. All their parameters are then trained together by L-BFGS.

    If `time_limit` cuts the training short, it warns with a `ConvergenceWarning`. Unlike
    `regularize`, it has no `constraints`, `tol`, `max_rounds`, `progress` or `callback`.

    Args:
        space: The `Space` in which to look for `f`.
        X: The inputs, of shape `(m, s)`, or `(m,)` if the space has one input. Any array of real
            numbers will do, and it is never changed. The norm depends on the units of the inputs,
            so consider standardising them. No entry may exceed 1e9 in size.
        Y: The targets, of shape `(m, t)`, or `(m,)` for one output. The result's `f(X)` has as many
            axes as `Y`. With an `operator`, `Y` has a row for each row of the operator.
        atoms: The number of atoms in the result, from 1 to 100,000.
        loss: One of `"squared"`, `"huber"`, `"absolute"`, `"quantile"`, `"maximum"`, `"euclidean"`,
            `"frobenius"`, `"hinge"`, `"logistic"`, `"softmax"`, `"poisson"`, `"gamma"` and
            `"tweedie"`, or a `Huber`, `Quantile`, `Tweedie` or `SmoothLoss`. It is summed over the
            rows, and not averaged.
        lam: The weight of the total variation, 0 or more.
        intercept: `True` adds an unpenalised constant to `f`, and `"linear"` an unpenalised affine
            function, which a monotone space refuses. Any part of this term that no observation
            depends on is 0.
        operator: A dense or `scipy.sparse` matrix `A` of shape `(n, m)`. The solver then fits the
            `n` observations `A @ f(X)` in place of the values `f(X)`, as in the paper's (69).
            `rkbs.operators` makes the matrices of derivatives.
        offset: A known term that is added to the observations before they are compared with the
            targets. It is one number, or one for each row, each output or each entry of the
            targets. It does not become part of `f`.
        sample_weight: The weight of each row's loss, as one number or one for each row of `Y`.
            Weights must not be negative. An integer weight counts as that many copies of the row.
        start: An earlier function to go on from, of this space or a narrower one. If it has at most
            `atoms` atoms, the result is never worse than it, though its own intercept and slope are
            dropped unless `intercept` allows them.
        steps: About the most evaluations of the objective that the final descent by L-BFGS may
            take.
        time_limit: The seconds after which to give up, or `None` for no limit. It is kept to within
            about a second or 5%.
        seed: The seed of the random search, an integer from 0. With one build and instruction
            level, a seed gives the same bits on any number of threads, with or without an executor,
            unless the time limit ends the run.
        threads: The number of threads. The default is as many as the CPU affinity, the CPU quota
            and OpenMP's limits allow.
        executor: A `concurrent.futures.Executor` over which to spread the starts of the search. All
            other work stays in this process. For Dask, pass `client.get_executor()`.

    Returns:
        An `Expansion` of exactly `atoms` atoms. An atom that is of no use has the coefficient 0.

    Raises:
        ValueError: If an argument is invalid, or would be ignored or misread. Also if the targets
            do not suit the loss, the best intercept would be infinite, or a `SmoothLoss` turns out
            not to be convex.

    Examples:
        >>> X = np.linspace(-1, 1, 9)
        >>> f = rkbs.train(rkbs.Space(1), X, np.abs(X), atoms=3, steps=200)
        >>> f.thetas.shape
        (3, 4)
    """
    count = checks.integer("atoms", atoms, 1, _MOST_ATOMS)
    steps = checks.integer("steps", steps, 1, _MOST_STEPS)
    lam = 0.0 if lam == 0 else checks.number("lam", lam)
    settings = Settings(
        {"time_limit": time_limit, "seed": seed, "threads": threads, "executor": executor}
    )
    problem = posed(
        space, X, Y, resolve(loss), lam, intercept, sample_weight, operator=operator, offset=offset
    )
    # A convex solve needs only one unit in a rectifier's last hidden layer. With a fixed number of
    # atoms every unit is of use, so training works in the full space.
    problem = problem.within(problem.wide)
    found, complete = solve_direct(
        problem, atoms_of(problem, start), count, steps, seed, settings.budget
    )
    if not complete:
        message = "time_limit cut the training short. Raise it, or go on with start=."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return function_of(problem, found)
