"""The least time to each objective level, for rkbs and for peers tuned to each budget."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from measure import Setup, markdown
from peers import Trace, adam, column_generation, lbfgs
from problems import Problem, load

LEVELS = (0.1, 0.05, 0.02, 0.01, 0.005)  # above the best known objective
BUDGETS = 0.125 * 2.0 ** np.arange(8)  # seconds
FEW_TRIALS = 4.0  # seconds: from this budget on, only the size and the rate still change
PATIENCE = 60.0  # seconds, for column generation
SEEDS = (0, 1, 2)


def time_to(trace: Trace, target: float) -> float:
    return next((seconds for seconds, value in trace if value <= target), math.inf)


def ours(problem: Problem, target: float, seed: int) -> Trace:
    """A default solve, watched until it reaches the target."""
    solution = problem.solve(seed=seed, callback=lambda progress: progress.objective <= target)
    return [(entry.seconds, entry.objective) for entry in solution.history]


def tuned(peer: Callable[[float, int, float, float], Trace]) -> list[Trace]:
    """At each budget, the best settings of the one before, and their likeliest neighbours."""
    traces, size, rate, memory = [], 128, 0.03, 30.0
    for budget in BUDGETS:
        trials = [(size, rate, memory), (2 * size, rate, memory), (size, rate / 2, memory)]
        trials += [(size, rate, 2 * memory), (size, 2 * rate, memory)] * bool(budget < FEW_TRIALS)
        runs = {trial: peer(budget, *trial) for trial in trials}
        ends = {trial: np.nan_to_num(trace[-1][1], nan=np.inf) for trial, trace in runs.items()}
        size, rate, memory = min(ends, key=ends.__getitem__)
        traces += runs.values()
    return traces


def shown(seconds: float, limit: float) -> object:
    return seconds if seconds < math.inf else f"over {limit:.0f}"


def regularised(problem: Problem) -> list[list[object]]:
    targets = [(problem.reference or math.nan) * (1 + level) for level in LEVELS]
    mine = [ours(problem, targets[-1], seed) for seed in SEEDS]
    atoms = len(problem.solve(tol=0.05).function.thetas)
    peers = [tuned(partial(adam, problem, soap=soap)) for soap in (False, True)]
    peers.append([lbfgs(problem, BUDGETS[-1], atoms)])
    rows = []
    for level, target in zip(LEVELS, targets, strict=True):
        own = float(np.median([time_to(trace, target) for trace in mine]))
        times = [min(time_to(trace, target) for trace in traces) for traces in peers]
        ratio = min(times) / own if min(times) < math.inf else f"over {BUDGETS[-1] / own:.3g}"
        rows.append(
            [problem.name, f"{level:.1%}", own, *(shown(t, BUDGETS[-1]) for t in times), ratio]
        )
    return rows


def interpolation(problem: Problem) -> list[object]:
    target = 1.01 * (problem.reference or math.nan)
    own = float(np.median([time_to(ours(problem, target, seed), target) for seed in SEEDS]))
    peer = math.inf
    for starts in (2048, 256):
        trace = column_generation(problem, min(peer, PATIENCE), target, starts)
        peer = min(peer, time_to(trace, target))
    return [problem.name, own, shown(peer, PATIENCE), min(peer, PATIENCE) / own]


def run(setup: Setup, names: tuple[str, ...] = ("concrete-shallow",)) -> str:
    rows = [row for name in names for row in regularised(load(setup.data, name))]
    header = ["problem", "level", "rkbs, s", "Adam, s", "SOAP, s", "L-BFGS, s"]
    first = markdown([*header, "best peer over rkbs"], rows)
    rows = [interpolation(load(setup.data, "yacht-shallow"))]
    header = ["problem", "rkbs to within 1%, s", "column generation, s", "ratio"]
    return first + "\n" + markdown(header, rows)
