"""Solving or pruning a single network on the scaled data, without the solvers' warnings."""

from dataclasses import dataclass, replace

from .._base.budget import Budget
from .._solver.conversions import atoms_of
from .._solver.direct import solve_direct
from .._solver.loop import solve
from .._solver.pool import Pool
from .._solver.settings import Settings
from ..solution import Solution, solution_of
from ._candidates.network import Network
from ._data.study import Study

# The final descent after pruning has this many evaluations. So few are enough, since it starts
# nearly at the optimum.
_PRUNING_STEPS = 1000


@dataclass(frozen=True)
class Solver:
    """Solves or prunes a network on all rows of a study, at one `lam`."""

    study: Study
    lam: float
    tol: float

    def solved(
        self, model: Network, budget: Budget, afresh: bool = False
    ) -> tuple[Network, Solution]:
        """Solves the model's problem to `tol`, and returns the new model and the solution.

        The solve starts from the model's atoms, or from no atoms if `afresh` is set. If a fresh
        solve runs out of time, the model's atoms serve as a fallback, and the result with the lower
        objective is returned.
        """
        found = self._solved(replace(model, state=None) if afresh else model, budget)
        if afresh and model.state and found[1].status == "time_limit":
            return min(found, self._solved(model, budget), key=lambda pair: pair[1].objective)
        return found

    def pruned(self, model: Network, count: int, budget: Budget) -> tuple[Network, bool]:
        """Returns the model pruned to `count` atoms, and whether the time was enough."""
        problem = model.rough_problem(self.study, self.study.whole, self.lam, budget)
        problem = problem.within(problem.wide)
        start = atoms_of(problem, model.function)
        atoms, complete = solve_direct(
            problem, start, count, _PRUNING_STEPS, self.study.seed, budget
        )
        return model.with_atoms(problem, atoms), complete

    def _solved(self, model: Network, budget: Budget) -> tuple[Network, Solution]:
        problem = model.problem(self.study, self.study.whole, self.lam)
        problem = replace(problem, vector=problem.vector and not problem.loss.conjugate)
        settings = Settings({"tol": self.tol, "progress": False}, budget)
        outcome = solve(Pool.of(problem, self.study.seed), model.start(problem), settings)
        return model.with_atoms(problem, outcome.best.atoms), solution_of(outcome)
