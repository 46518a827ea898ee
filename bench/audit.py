"""Does a converged gap survive a search 20 times as large, and a solve 10 times as long?"""

import sys
import time
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import rkbs
from joblib import Parallel, delayed
from measure import Setup, markdown
from problems import NAMES, Problem, load, synthetic
from rkbs._base.budget import Budget
from rkbs._solver.bound import Bound, Dual
from rkbs._solver.certificate import final_search
from rkbs._solver.conversions import atoms_of
from rkbs._solver.iterate import Surrogate
from rkbs._solver.pool import Pool

TOL, TIMES, LONGER, SEEDED = 1e-2, 20, 10, 40
LONGEST_SECONDS = 60.0  # for the longer solve
LONGEST_SEARCH = 150.0  # CPU seconds, after which the larger search is not repeated again
ACTIVATIONS = ("relu", "leaky_relu", "sigmoid", "tanh", "silu", "softplus")


class Outcome(NamedTuple):
    name: str
    gap: float
    lost: float  # the share of dual_objective that the larger search took away
    gap_after: float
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
    rows = int(rng.integers(50, 300))
    return regularised(f"seed {seed}", space, rows, 10 ** rng.uniform(-2.3, -1.3), seed)


def regularised(name: str, space: rkbs.Space, rows: int, share: float, seed: int) -> Problem:
    """With this share of the largest useful lam."""
    X, Y = synthetic(rows, space.inputs, space.outputs, seed)
    top = space.dual_function(X, Y - Y.mean(axis=0)).peaks(512).values[0]
    return Problem(name, space, X, Y, share * top)


def extreme() -> list[Problem]:
    """Many inputs, many layers, a heavy tail, interpolation of noise, and raw units."""
    tanh = "tanh", rkbs.Gaussian(3.0)
    spaces = {
        "20 inputs, (2, 2) relu": rkbs.Space(20, 1, (2, 2)),
        "50 inputs, (1,) tanh": rkbs.Space(50, 1, (1,), *tanh),
        "100 inputs, (1,) relu": rkbs.Space(100),
        "4 layers of 3, relu": rkbs.Space(4, 1, (3,) * 4),
        "6 layers of 2, tanh": rkbs.Space(4, 1, (2,) * 6, *tanh),
        "8 layers of 2, relu": rkbs.Space(4, 1, (2,) * 8, "relu", rkbs.Gaussian(2.0)),
        "a heavy-tailed weight": rkbs.Space(4, 1, (2, 1), "tanh", rkbs.Polynomial(1.0)),
    }
    noisy = Problem("500 noisy rows, interpolated", rkbs.Space(4), *synthetic(500, 4), None)
    X, Y = synthetic(300, 4)
    raw = X * [10, 15, 1e-3, 2e4] + [2000, 1013, 0, 5e4]  # a year, a pressure, a dose and a price
    top = rkbs.Space(4).dual_function(raw, Y - Y.mean(axis=0)).peaks(512).values[0]
    units = Problem("raw units", rkbs.Space(4), raw, Y, 1e-5 * top)
    return [*(regularised(n, space, 150, 0.05, 0) for n, space in spaces.items()), noisy, units]


def larger_search(solution: rkbs.Solution) -> float:
    """The dual objective after the final search has been repeated with other seeds."""
    problem, budget = solution._problem, Budget(None)
    iterate = Surrogate.of(problem).at(atoms_of(problem, solution.function), budget)
    dual = Dual(solution.dual[problem.rows], problem.lam, solution.dual_objective)
    bound = Bound(problem, iterate.surrogate.loss, dual)
    pool = Pool.of(problem, 12345, thetas=solution._pool)
    starts = TIMES * solution.evidence.starts if solution.evidence else 0
    deadline = time.process_time() + LONGEST_SEARCH
    while pool.starts < starts and time.process_time() < deadline:
        bound, pool = final_search(bound, pool, iterate, TOL, np.inf, budget)
    return bound.value


def audited(problem: Problem) -> Outcome:
    solution = problem.solve(tol=TOL)
    assert solution.status == "converged", problem.name
    limit = min(LONGER * solution.history[-1].seconds, LONGEST_SECONDS)
    with warnings.catch_warnings(action="ignore", category=rkbs.ConvergenceWarning):
        tight = problem.solve(tol=TOL / 100, seed=1, start=solution.function, time_limit=limit)
    bound, after = solution.dual_objective, larger_search(solution)
    shares = 1 - after / bound, 1 - after / solution.objective, tight.objective / bound - 1
    outcome = Outcome(problem.name, solution.gap, *shares)
    print(outcome, f"after {solution.history[-1].seconds:.1f} s", file=sys.stderr, flush=True)
    return outcome


def run(setup: Setup, names: Sequence[str] = NAMES) -> str:
    problems = [load(setup.data, name) for name in names]
    problems += [*extreme(), *map(seeded, range(SEEDED))]
    outcomes = Parallel(-1, batch_size=1)(map(delayed(audited), problems))
    named, many = outcomes[:-SEEDED], np.array([outcome[1:] for outcome in outcomes[-SEEDED:]])
    worst = f"worst of {SEEDED} seeded problems", *many[:, :-1].max(axis=0), many[:, -1].min()
    rows = [(name, *(f"{share:.2%}" for share in shares)) for name, *shares in (*named, worst)]
    header = ["problem", "gap", "lost to the search", "gap after it"]
    kept = sum(each.lost < TOL for each in outcomes)
    return markdown([*header, "longer solve above the bound by"], rows) + (
        f"\nOf {len(outcomes)} results, {kept} lost less than tol, "
        f"{sum(each.gap_after > TOL for each in outcomes)} ended above it, "
        f"and {sum(each.room < 0 for each in outcomes)} were undercut.\n"
    )
