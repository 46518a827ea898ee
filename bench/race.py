"""The least time on one core to each objective level, for rkbs and for tuned peers.

Beside its tables it writes race.csv, with the times to finer levels, from which charts.py draws.
"""

import csv
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from measure import Setup, isolated, markdown, one_core
from peers import Adam, Settings, Trace, column_generation, lbfgs
from problems import Problem, load

RACES = (
    "concrete-shallow",
    "concrete-deep",
    "airfoil-tanh",
    "kin8nm-shallow",
    "synthetic-100k",
    "mnist-5k",
)
METHODS = ("rkbs", "Adam", "SOAP", "L-BFGS")
# A level is the relative excess over the best known objective. The table shows LEVELS, and the
# chart shows FINE_LEVELS.
LEVELS = (0.1, 0.05, 0.02, 0.01)
FINE_LEVELS = (2, 1.4, 1, 0.7, 0.5, 0.3, 0.2, 0.14, 0.1, 0.07, 0.05, 0.03, 0.02, 0.014, 0.01)
TUNING_BUDGETS = 0.125 * 2.0 ** np.arange(7)  # seconds
FEW_TRIALS = 4.0  # seconds: from this budget on, only the size and the rate still change
LONG_BUDGETS = (16.0, 32.0, 64.0)  # for the better of Adam and SOAP, which is tuned no further
FULL_BATCH_ROWS = 2000
LBFGS_SECONDS = 32.0
PATIENCE = 60.0  # seconds, for column generation
SEEDS = (0, 1, 2)


def time_to(trace: Trace, target: float) -> float:
    return next((seconds for seconds, value in trace if value <= target), math.inf)


def ours(problem: Problem, target: float, seed: int) -> tuple[Trace, int]:
    """Solves until the objective reaches the target. Returns the trace and the number of atoms."""
    solution = problem.solve(seed=seed, callback=lambda progress: progress.objective <= target)
    trace = [(entry.seconds, entry.objective) for entry in solution.history]
    return trace, len(solution.function.thetas)


def first_settings(problem: Problem) -> Settings:
    """Full batches and strong momentum for a small table, and mini-batches for a large one."""
    rows, inputs = problem.X.shape
    if rows <= FULL_BATCH_ROWS:
        return Settings(size=128, rate=0.03, memory=30.0, batch=rows)
    return Settings(size=64, rate=0.1 / math.sqrt(inputs), memory=10.0, batch=256)


def neighbours(best: Settings, rows: int, many: bool) -> set[Settings]:
    size, rate, memory, batch = best
    changes: list[dict[str, float]] = [{}, {"size": 2 * size}, {"rate": rate / 2}]
    if many:
        changes += [{"rate": 2 * rate}, {"memory": 2 * memory}, {"batch": min(rows, 2 * batch)}]
    return {Settings(**best._asdict() | change) for change in changes}


def tuned(peer: Adam, target: float) -> tuple[list[Trace], Settings, float]:
    """Tunes the peer by local search. Each budget tries the best settings and their neighbours.

    Returns all runs, and the last budget's best settings and objective.
    """
    traces, best, rows = [], first_settings(peer.problem), len(peer.problem.X)
    for budget in TUNING_BUDGETS:
        runs = {each: peer(budget, each) for each in neighbours(best, rows, budget < FEW_TRIALS)}
        ends = {each: np.nan_to_num(trace[-1][1], nan=np.inf) for each, trace in runs.items()}
        best = min(ends, key=ends.__getitem__)
        traces += runs.values()
        if ends[best] <= target:
            break
    return traces, best, ends[best]


def gradient_methods(problem: Problem, target: float) -> list[list[Trace]]:
    """The runs of Adam, and those of SOAP."""
    peers = [Adam(problem, soap) for soap in (False, True)]
    results = [tuned(peer, target) for peer in peers]
    peer, (traces, best, reached) = min(
        zip(peers, results, strict=True), key=lambda each: each[1][2]
    )
    for budget in LONG_BUDGETS:
        if not reached <= target:
            traces.append(peer(budget, best))
            reached = traces[-1][-1][1]
    print(problem.name, best, f"soap={peer.soap}", reached, file=sys.stderr)
    return [traces for traces, _, _ in results]


def raced(data: Path, name: str) -> dict[float, list[float]]:
    """For each level, the seconds that each of METHODS takes to reach it, or infinity."""
    problem = load(data, name)
    targets = {level: (problem.reference or math.nan) * (1 + level) for level in FINE_LEVELS}
    last = min(targets.values())
    mine, atoms = zip(*(ours(problem, last, seed) for seed in SEEDS), strict=True)
    peers = [*gradient_methods(problem, last), [lbfgs(problem, LBFGS_SECONDS, atoms[0])]]
    return {
        level: [
            float(np.median([time_to(trace, target) for trace in mine])),
            *(min(time_to(trace, target) for trace in traces) for traces in peers),
        ]
        for level, target in targets.items()
    }


def lead(own: float, *peers: float) -> float:
    """Returns the fastest peer's time divided by ours.

    If no peer reached the level, their longest budget stands in, which gives a lower bound.
    """
    return min(*peers, LONG_BUDGETS[-1]) / own


def table_row(name: str, level: float, times: list[float]) -> list[object]:
    cells = ["not reached" if seconds == math.inf else seconds for seconds in times]
    ratio = lead(*times) if min(times[1:]) < math.inf else f"over {lead(*times):.3g}"
    return [name, f"{level:.0%}", *cells, ratio]


def write_curves(file: Path, races: dict[str, dict[float, list[float]]]) -> None:
    with open(file, "w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["problem", "level", *METHODS])
        for name, race in races.items():
            for level, times in race.items():
                writer.writerow([name, level, *(f"{seconds:.3g}" for seconds in times)])


def interpolation(data: Path, name: str) -> list[object]:
    problem = load(data, name)
    target = 1.01 * (problem.reference or math.nan)
    own = float(np.median([time_to(ours(problem, target, seed)[0], target) for seed in SEEDS]))
    peer = math.inf
    for starts in (2048, 256):
        trace = column_generation(problem, min(peer, PATIENCE), target, starts)
        peer = min(peer, time_to(trace, target))
    return [
        problem.name,
        own,
        peer if peer < math.inf else f"over {PATIENCE:.0f}",
        min(peer, PATIENCE) / own,
    ]


def run(setup: Setup, names: Sequence[str] = RACES) -> str:
    races = {}
    with one_core():
        for name in names:
            races[name] = isolated(raced, setup.data, name)
            write_curves(setup.out / "race.csv", races)  # A later failure then loses no race.
        interpolating = isolated(interpolation, setup.data, "yacht-shallow")
    rows = [table_row(name, level, races[name][level]) for name in names for level in LEVELS]
    mean = geometric_mean(lead(*race[LEVELS[-1]]) for race in races.values())
    rows.append(["geometric mean, at least", f"{LEVELS[-1]:.0%}", *[None] * len(METHODS), mean])
    header = ["problem", "level", *(f"{method}, s" for method in METHODS), "best peer over rkbs"]
    second_header = ["problem", "rkbs to within 1%, s", "column generation, s", "ratio"]
    return markdown(header, rows) + "\n" + markdown(second_header, [interpolating])
