"""How time and memory grow with rows, atoms and thetas. Each measurement has its own process."""

import time
import warnings

import numpy as np
import problems
import rkbs
from measure import Setup, isolated, markdown, peak_megabytes, seconds
from problems import synthetic
from rkbs._base.budget import Budget
from rkbs._losses import Squared
from rkbs._solver import steps
from rkbs._solver.conversions import atoms_of
from rkbs._solver.effort import Effort
from rkbs._solver.iterate import Surrogate
from rkbs._solver.pool import Pool
from rkbs._solver.posing import posed
from rkbs._space.space import space_of

SPACE = rkbs.Space(8, 1, (4, 4))


def one_round(rows: int, atoms: int) -> tuple[float, float, float]:
    """Seconds of a round's search and slide, seconds of its refit, and megabytes."""
    before = peak_megabytes()
    problem = posed(SPACE, *synthetic(rows, 8), Squared(), 1e-5 * rows, True)
    narrow = space_of(problem.narrow)
    start = atoms_of(problem, None)._replace(
        thetas=narrow.sample(atoms), coefficients=np.full(atoms, 0.01)
    )
    budget, effort = Budget(None), Effort(slide=100, smoothing=0.01)
    iterate = Surrogate.of(problem).at(start, budget)
    pool = Pool.of(problem, 0, thetas=narrow.sample(10 * atoms, seed=1))

    def search_and_slide() -> None:
        pool.search(iterate.C, iterate, effort, budget)
        steps.moved(iterate, effort, budget)

    def refit() -> None:
        steps.refit(iterate, pool.thetas[:atoms], effort, budget)

    return seconds(search_and_slide), seconds(refit), peak_megabytes() - before


def one_search(starts: int) -> tuple[float, None, float]:
    before, g = peak_megabytes(), SPACE.dual_function(*synthetic(200, 8))
    return seconds(lambda: g.peaks(starts)), None, peak_megabytes() - before


def large(problem: problems.Problem, time_limit: float | None) -> list[object]:
    began = time.monotonic()
    with warnings.catch_warnings(action="ignore", category=rkbs.ConvergenceWarning):
        solution = problem.solve(time_limit=time_limit)
    outcome = solution.status, f"{solution.objective:.1f}", f"{solution.gap:.1%}"
    cost = time.monotonic() - began, peak_megabytes()
    return [problem.name, *outcome, len(solution.function.thetas), *cost]


def run(setup: Setup) -> str:
    base = isolated(one_round, 2000, 50)
    pairs = {
        "rows, 2,000 to 20,000": (base, isolated(one_round, 20_000, 50)),
        "atoms, 50 to 500": (base, isolated(one_round, 2000, 500)),
        "starts, 4,096 to 40,960": (isolated(one_search, 4096), isolated(one_search, 40_960)),
    }
    ratios = [
        (name, *(a and b / a for a, b in zip(*pair, strict=True))) for name, pair in pairs.items()
    ]
    tall = rkbs.Space(20), *synthetic(100_000, 20)
    solves = [
        isolated(large, problems.Problem(f"100,000 by 20, lam {lam}", *tall, lam), 180)
        for lam in (30, 10)  # the second is small enough to fit the noise
    ]
    header = ["solve", "status", "objective", "estimated gap", "atoms", "seconds", "peak MB"]
    return (
        markdown(["ten times the", "search and slide", "refit", "memory"], ratios)
        + "\n"
        + markdown(header, solves)
    )
