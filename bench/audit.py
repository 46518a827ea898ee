"""Does a converged gap survive a search 20 times as large, and a far tighter solve?"""

import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rkbs
from joblib import Parallel, delayed
from measure import markdown
from problems import NAMES, Problem, load, synthetic
from rkbs._bound import Bound
from rkbs._descent import Descent
from rkbs._resources import Resources
from rkbs._scout import Scout

TOL, TIMES, SEEDED = 1e-2, 20, 40
ACTIVATIONS = ("relu", "leaky_relu", "sigmoid", "tanh", "silu", "softplus")


class Outcome(NamedTuple):
    name: str
    gap: float
    lost: float  # the share of dual_objective that the larger search took away
    room: float  # how far above dual_objective the tighter solve stayed, as a share of it


def seeded(seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    inputs, outputs, depth = 1 + seed * 5 % 12, int(rng.integers(1, 4)), 1 + seed // 6 % 3
    activation = ACTIVATIONS[(seed + seed // 12) % 6]
    weight = rkbs.Gaussian(1.0 if "relu" in activation else 3.0)
    space = rkbs.Space(inputs, outputs, rng.integers(1, 5, depth).tolist(), activation, weight)
    if seed % 4 == 3 and inputs > 2:
        return Problem(
            f"seed {seed}", space, *synthetic(60 // outputs, inputs, outputs, seed), None
        )
    X, Y = synthetic(int(rng.integers(50, 300)), inputs, outputs, seed)
    top = space.dual_function(X, Y - Y.mean(axis=0)).peaks(512).values[0]
    return Problem(f"seed {seed}", space, X, Y, top * 10 ** rng.uniform(-2.3, -1.3))


def larger_search(solution: rkbs.Solution) -> float:
    """The dual objective after the final search has been repeated with other seeds."""
    problem = solution._problem
    pool = problem.space._unpadded(solution.pool)
    descent = Descent(problem, problem.atoms(solution.function), pool, Resources.checked(None))
    bound, scout = Bound(descent), Scout(descent, seed=12345)
    C = solution.dual[problem.rows]
    bound.offer(C, problem.lam)
    while scout.starts < TIMES * solution.history[-1].starts:
        for found in scout.audit(C, 1e-4):
            bound.revise(found.thetas)
            descent.remember(found.thetas[:16])
    return bound.best.value


def audited(problem: Problem) -> Outcome:
    solution = problem.solve(tol=TOL)
    assert solution.status == "converged", problem.name
    limit = 3 + solution.history[-1].seconds
    with warnings.catch_warnings(action="ignore", category=rkbs.ConvergenceWarning):
        tight = problem.solve(tol=TOL / 100, seed=1, start=solution.function, time_limit=limit)
    bound = solution.dual_objective
    outcome = Outcome(
        problem.name, solution.gap, 1 - larger_search(solution) / bound, tight.objective / bound - 1
    )
    print(outcome, f"after {solution.history[-1].seconds:.1f} s", file=sys.stderr, flush=True)
    return outcome


def run(data: Path, out: Path) -> str:
    problems = [load(data, name) for name in NAMES[::-1]] + [*map(seeded, range(SEEDED))]
    outcomes = Parallel(-1, batch_size=1)(map(delayed(audited), problems))  # the slowest go first
    named, many = outcomes[:-SEEDED][::-1], outcomes[-SEEDED:]
    gaps, lost, room = np.array([outcome[1:] for outcome in many]).T
    worst = Outcome(f"worst of {SEEDED} seeded problems", gaps.max(), lost.max(), room.min())
    rows = [
        (name, *(f"{max(value, 0) if i == 1 else value:.2%}" for i, value in enumerate(rest)))
        for name, *rest in (*named, worst)
    ]
    kept = sum(each.lost < TOL for each in outcomes)
    return markdown(
        ["problem", "gap", "lost to the search", "tighter solve above the bound by"], rows
    ) + (
        f"\nOf {len(outcomes)} results, {kept} lost less than tol, "
        f"and {sum(each.room < 0 for each in outcomes)} were undercut.\n"
    )
