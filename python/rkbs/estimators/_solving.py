"""An estimator's calls of the solvers, on its scaled data and without their warnings."""

from dataclasses import dataclass, replace

import numpy as np

from .._base.budget import Budget
from .._model.expansion import Expansion
from .._model.losses import Loss
from .._model.space import Space
from .._solver.direct import solve_direct
from .._solver.loop import solve
from .._solver.pool import Pool
from .._solver.problem import Problem
from .._solver.settings import Settings
from ..solution import Solution, solution_of
from ._outliers import drawn_in, reach
from ._scaling import Scaling
from ._table import Table

_CUTTING_STEPS = 1000  # the start is nearly optimal already
_NEARLY_REACHED = 0.5  # of a drawn-in target: a function that comes this far wants the real one


@dataclass(frozen=True)
class Solver:
    space: Space
    scaling: Scaling
    table: Table
    loss: Loss
    lam: float
    seed: int

    def solution(
        self, known: Expansion | None, tol: float, budget: Budget, afresh: bool
    ) -> Solution:
        """From the `known` function or, with `afresh`, falling back on it if the time ends."""
        start = None if afresh else known
        while True:
            problem, limit = self._problem(start, budget)
            found = self._solve(problem, start, tol, budget)
            if found.status == "time_limit" and afresh and known:
                return min(
                    found, self._solve(problem, known, tol, budget), key=lambda s: s.objective
                )
            reached = np.abs(found.function(problem.X, budget.threads)).max()
            if reached < _NEARLY_REACHED * limit or budget.expired:
                return found
            start = found.function

    def cut_down(self, f: Expansion, count: int, budget: Budget) -> tuple[Expansion, bool]:
        """With `count` atoms, and whether the time sufficed."""
        problem = replace(self._problem(f, budget)[0], narrow=self.space)
        atoms, complete = solve_direct(
            problem, problem.atoms(f), count, _CUTTING_STEPS, self.seed, budget
        )
        return problem.function(atoms), complete

    def _problem(self, f: Expansion | None, budget: Budget) -> tuple[Problem, float]:
        """With outliers drawn in to the reach of f, and how far that is: infinite if none was."""
        X, Y, weights = self.scaling.apply(self.table)
        limit = reach(self.loss, f(X, budget.threads) if f else 0.0)
        limit, Y = limit if np.abs(Y).max() > limit else np.inf, drawn_in(self.loss, Y, limit)
        return Problem.checked(self.space, X, Y, self.loss, self.lam, True, weights), limit

    def _solve(self, problem: Problem, f: Expansion | None, tol: float, budget: Budget) -> Solution:
        settings = Settings({"tol": tol, "progress": False}, budget)
        return solution_of(solve(Pool.of(problem, self.seed), problem.atoms(f), settings))
