"""A quick test of whether a problem's exact rows contradict each other, and the closest fit."""

import time
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._base.budget import Budget
from .._losses import NEITHER_SIDE, Violation, has_ceiling, has_floor
from .._lp import highs
from .conversions import atoms_of
from .effort import FALL, Effort
from .pool import Pool
from .problem import Atoms, Problem
from .rough import rough_round, rough_start

# The test may take this many seconds. It runs out of time only for a large dense operator, whose
# solve takes far longer and reports an infeasible problem too.
_TEST_SECONDS = 2.0
# A combination of rows is 0 if it is below this share of its terms' sizes, since HiGHS's factors
# are accurate to about that.
_ROUNDING = 1e-12
# `closest` runs this many rounds. They lower lam to about 1e-5 of its largest value, where it
# hardly matters.
_CLOSEST_ROUNDS = 16
# Each round of `closest` has this effort. A short slide will do, as the next round slides again.
_ROUND = Effort(rough=True, slide=50)


def contradicting_rows(problem: Problem, budget: Budget) -> NDArray[np.intp]:
    """Returns rows of the stack that no function can meet together, or no rows if none are found.

    By Farkas's lemma, such rows have a combination that is 0 on every function, but whose target is
    positive.
    """
    if not (problem.stack and problem.is_constrained):
        return np.zeros(0, np.intp)
    rows = np.arange(len(problem.Y))[problem.exact]
    A = problem.stack.operator[rows]
    size = np.abs(problem.misses(0.0)).max() or 1.0
    budget = replace(budget, deadline=min(budget.deadline, time.monotonic() + _TEST_SECONDS))
    allowed = problem.allowed_misses
    by_output = zip(problem.targets[rows].T, problem.sides[rows].T, strict=True)
    for output, (targets, sides) in enumerate(by_output):
        least = np.where(has_ceiling(sides), -1.0, 0.0)
        most = np.where(has_floor(sides), 1.0, 0.0)
        factors = highs.farkas_certificate(A, targets / size, least, most, budget)
        if factors is None:
            continue
        cancels = np.abs(factors @ A).max() <= _ROUNDING * (np.abs(factors) @ abs(A)).max()
        if cancels and (factors * targets).sum() > (np.abs(factors) * allowed[:, output]).sum():
            return rows[factors != 0]
    return np.zeros(0, np.intp)


def closest(problem: Problem, seed: int, budget: Budget) -> Atoms:
    """Returns a function that about minimises the sum of squared violations of the exact rows."""
    sides = np.full_like(problem.Y, NEITHER_SIDE)
    sides[problem.exact] = problem.sides[problem.exact]
    start = atoms_of(problem, None)
    problem = replace(
        problem, Y=problem.targets, loss=Violation(sides), offset=None, constraint_sides=None
    )
    iterate, pool = rough_start(problem, start, budget), Pool.of(problem, seed)
    lam = pool.highest(iterate, budget)
    for _ in range(_CLOSEST_ROUNDS if lam > 0 else 0):
        lam *= FALL
        iterate, pool = rough_round(iterate.with_lam(lam), pool, _ROUND, budget)
    return iterate.atoms
