"""The start of a solve: which continuation it takes, and at which surrogate."""

import numpy as np

from .._base.budget import Budget
from . import finish
from .affine import least_norm_interpolant
from .constrained import Constrained
from .continuation import AugmentedLagrangian, ColumnGeneration, Continuation, FallingLam
from .conversions import atoms_of
from .effort import FALL, INTERCEPT_ALONE, Effort
from .incumbent import Incumbent
from .iterate import Iterate, Surrogate
from .pool import Pool
from .problem import Atoms
from .steps import refit

# A robust loss starts from a proximal parameter of at most this many times the targets' typical
# deviation, since it ignores the size of larger residuals.
_FIRST_PROXIMAL = 20
# A warm start halves the proximal parameter at most this many times, which covers all of double
# precision.
_RESUMING_STEPS = 60


def begin(start: Atoms, pool: Pool, aim: float, budget: Budget) -> tuple[Continuation, Iterate]:
    """Chooses the continuation, and the easiest surrogate whose solution is as good as `start`."""
    problem = pool.problem
    if exact := least_norm_interpolant(problem, budget):
        return ColumnGeneration(aim, penalty=finish.first_penalty(exact)), exact
    if problem.is_smooth:
        iterate = refit(Surrogate.of(problem).at(start, budget), None, INTERCEPT_ALONE, budget)
        if len(start.thetas) and not problem.loss.convex:  # A larger lam might leave the basin.
            lam = problem.lam
        elif len(start.thetas):  # At an optimum, g equals lam on every atom.
            values = problem.price(iterate.C, start.thetas, budget)
            lam = float(np.average(values, weights=start.coefficients))
        else:
            lam = pool.highest(iterate, budget)
        return FallingLam(aim), iterate.with_lam(max(problem.lam, lam))

    beside_loss = problem.is_constrained and not problem.interpolates
    continuation = Constrained(aim) if beside_loss else AugmentedLagrangian(aim)
    iterate = _easiest(pool, budget)
    if len(start.thetas):
        iterate = _resumed(continuation, iterate.with_lam(problem.lam), start, budget)
    return continuation, iterate


def _easiest(pool: Pool, budget: Budget) -> Iterate:
    """Returns the best constant, under a surrogate at which no atom is worth its cost."""
    problem, constant = pool.problem, atoms_of(pool.problem, None)
    Z = problem.predict(constant, budget)
    if problem.loss.smooth:
        # This gives a constraint's row the same curvature as a row of the loss.
        proximal = 1 / problem.curvature(Z)
    else:
        # This puts every residual on the smoothed part of the loss, so that no dual entry is
        # clipped.
        proximal = float(np.abs(problem.residual(Z)).max()) or 1.0
        if problem.loss.robust:
            proximal = min(proximal, _FIRST_PROXIMAL * problem.target_scale)
    iterate = Surrogate.of(problem, proximal).at(constant, budget)
    iterate = refit(iterate, None, INTERCEPT_ALONE, budget)
    excess = pool.highest(iterate, budget) / problem.lam
    if problem.loss.smooth:
        return iterate.with_lam(max(1, excess) * problem.lam)
    factor = (excess or 1) if problem.interpolates else max(1, excess)
    return iterate.augmented(proximal * factor)


def _resumed(
    continuation: AugmentedLagrangian, iterate: Iterate, start: Atoms, budget: Budget
) -> Iterate:
    """Runs the method of multipliers on the start's atoms, until they do as well as the start.

    A function does not record the proximal parameter or the multiplier at which it was found. This
    recovers both by lowering the parameter in the steps that a solve takes. A parameter below the
    one that the earlier solve had reached would slow the next rounds.
    """
    goal = Incumbent.of(iterate.surrogate.at(start, budget))
    slack = 1 + continuation.aim
    # A start that meets the exact rows can never be matched, since a refit with a proximal term
    # always misses them a little. The loop then ends once the bias is small.
    interpolant = iterate.problem.is_constrained and goal.miss == 0
    for _ in range(_RESUMING_STEPS):
        reached = Incumbent.of(iterate)
        allowed = goal.objective + continuation.aim * min(goal.objective, iterate.gap_scale)
        if reached.objective <= allowed and reached.miss <= slack * goal.miss:
            break
        nearly = interpolant and continuation.bias(iterate) < continuation.aim
        if nearly or continuation.noisy(iterate) or budget.expired:
            break
        iterate = iterate.augmented(iterate.surrogate.proximal * FALL, iterate.C)
        iterate = refit(iterate, start.thetas, Effort(), budget)
    return iterate
