"""How time and memory grow with rows, atoms and thetas. Each measurement has its own process."""

import time
import warnings
from pathlib import Path

import numpy as np
import problems
import rkbs
from measure import isolated, markdown, peak_megabytes, seconds
from problems import synthetic
from rkbs._descent import Descent
from rkbs._problem import Problem
from rkbs._resources import Resources
from rkbs._scout import Scout
from rkbs.losses import Squared

SPACE = rkbs.Space(8, 1, (4, 4))


def one_round(rows: int, atoms: int) -> tuple[float, float, float]:
    """Seconds of a round's search and slide, seconds of its refit, and megabytes."""
    before = peak_megabytes()
    problem = Problem.checked(SPACE, *synthetic(rows, 8), Squared(), 1e-5 * rows, True)
    narrow = problem.narrow
    start = problem.atoms(None)._replace(
        thetas=narrow.sample(atoms), coefficients=np.full(atoms, 0.01)
    )
    descent = Descent(problem, start, narrow.sample(10 * atoms, seed=1), Resources.checked(None))

    def search_and_slide() -> None:
        descent.move_to(start)
        Scout(descent, 0).search(descent.C, 1e-3, False)
        descent.slide(100, 0.01, 0.0)

    def refit() -> None:
        descent.move_to(start)
        descent.refit(descent.pool[:atoms], 1e-3)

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


def run(data: Path, out: Path) -> str:
    base = isolated(one_round, 2000, 50)
    pairs = {
        "rows, 2,000 to 20,000": (base, isolated(one_round, 20_000, 50)),
        "atoms, 50 to 500": (base, isolated(one_round, 2000, 500)),
        "starts, 4,096 to 40,960": (isolated(one_search, 4096), isolated(one_search, 40_960)),
    }
    ratios = [
        (name, *(a and b / a for a, b in zip(*pair, strict=True))) for name, pair in pairs.items()
    ]
    tall = problems.Problem("100,000 by 20", rkbs.Space(20), *synthetic(100_000, 20), 10.0)
    solves = [
        isolated(large, problems.load(data, "kin8nm-shallow"), None),
        isolated(large, tall, 40),
    ]
    header = ["solve", "status", "objective", "estimated gap", "atoms", "seconds", "peak MB"]
    return (
        markdown(["ten times the", "search and slide", "refit", "memory"], ratios)
        + "\n"
        + markdown(header, solves)
    )
