"""An estimator's calls of the solvers, on its scaled data and without their warnings."""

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

_CUTTING_STEPS = 1000  # So few evaluations suffice, since the start is nearly optimal already.


@dataclass(frozen=True)
class Solver:
    study: Study
    lam: float
    tol: float

    def solved(
        self, model: Network, budget: Budget, afresh: bool = False
    ) -> tuple[Network, Solution]:
        """From the model's atoms or, with `afresh`, falling back on them if the time ends."""
        found = self._solved(replace(model, state=None) if afresh else model, budget)
        if afresh and model.state and found[1].status == "time_limit":
            return min(found, self._solved(model, budget), key=lambda pair: pair[1].objective)
        return found

    def cut_down(self, model: Network, count: int, budget: Budget) -> tuple[Network, bool]:
        """With `count` atoms, and whether the time sufficed."""
        problem = model.rough_problem(self.study, self.study.whole, self.lam, budget)
        problem = problem.within(problem.wide)
        start = atoms_of(problem, model.function)
        atoms, complete = solve_direct(
            problem, start, count, _CUTTING_STEPS, self.study.seed, budget
        )
        return model.with_atoms(problem, atoms), complete

    def _solved(self, model: Network, budget: Budget) -> tuple[Network, Solution]:
        problem = model.problem(self.study, self.study.whole, self.lam)
        problem = replace(problem, vector=problem.vector and not problem.loss.conjugate)
        settings = Settings({"tol": self.tol, "progress": False}, budget)
        outcome = solve(Pool.of(problem, self.study.seed), model.start(problem), settings)
        return model.with_atoms(problem, outcome.best.atoms), solution_of(outcome)
