"""Objective against time, for rkbs and its peers on the same threads."""

import math
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from measure import Setup, markdown
from peers import Trace, adam, column_generation, lbfgs
from problems import Problem, load

BUDGET, TRIAL, PATIENCE = 60.0, 3.0, 120.0  # seconds
SEEDS = (0, 1, 2)


def time_to(trace: Trace, target: float) -> float:
    return next((seconds for seconds, value in trace if value <= target), math.inf)


def lowest(trace: Trace) -> float:
    return float(np.nanmin([value for _, value in trace]))


def ours(problem: Problem, target: float, seed: int) -> Trace:
    """A default solve, watched until it reaches the target."""
    solution = problem.solve(seed=seed, callback=lambda progress: progress.objective <= target)
    return [(entry.seconds, entry.objective) for entry in solution.history]


def median_time(traces: list[Trace], target: float) -> float:
    return float(np.median([time_to(trace, target) for trace in traces]))


def regularised(problem: Problem, ax: plt.Axes) -> list[object]:
    sizes = (256, 1024) if len(problem.space.widths) == 1 else (128, 384)
    # The rate is tuned in short trials. A short trial would favour few units, so both sizes run.
    rate = min(
        (0.003, 0.01, 0.03, 0.1), key=lambda rate: lowest(adam(problem, TRIAL, sizes[0], rate))
    )
    runs = {f"Adam, {size} units": partial(adam, rate=rate, size=size) for size in sizes}
    runs[f"L-BFGS, {sizes[0]} units"] = partial(lbfgs, size=sizes[0])
    peers = {name: run(problem, BUDGET) for name, run in runs.items()}
    winner = min(peers, key=lambda name: lowest(peers[name]))
    reached, reference = lowest(peers[winner]), problem.reference or math.nan
    traces = [ours(problem, min(reached, 1.001 * reference), seed) for seed in SEEDS]
    for name, trace in {"rkbs": traces[0], **peers}.items():
        times, values = np.array(trace).T
        ax.loglog(times, np.fmin.accumulate(values) / reference - 1, label=name)
    ax.set(title=problem.name, xlabel="seconds", xlim=(0.03, 80), ylim=(1e-3, 1))
    ax.legend(fontsize=8, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2))
    level, close = median_time(traces, reached), median_time(traces, 1.01 * reference)
    return [problem.name, f"{winner}: {reached:.2f}", level, BUDGET / level, close, BUDGET / close]


def interpolation(problem: Problem) -> list[object]:
    target = 1.01 * (problem.reference or math.nan)
    mine = median_time([ours(problem, target, seed) for seed in SEEDS], target)
    peer = PATIENCE
    for starts in (2048, 256):
        peer = min(peer, time_to(column_generation(problem, peer, target, starts), target))
    return [problem.name, mine, peer if peer < PATIENCE else f"over {PATIENCE:.0f}", peer / mine]


def run(setup: Setup) -> str:
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.9), sharey=True, layout="constrained")
    names = ("concrete-shallow", "concrete-deep", "airfoil-tanh")
    rows = [regularised(load(setup.data, name), ax) for name, ax in zip(names, axes, strict=True)]
    axes[0].set_ylabel("objective / reference - 1")
    figure.savefig(setup.out / "race.png", dpi=100)
    header = ["problem", "best peer after 60 s", "rkbs to that, s", "times sooner"]
    first = markdown([*header, "rkbs to within 1%, s", "times sooner than 60 s"], rows)
    rows = [interpolation(load(setup.data, name)) for name in ("yacht-shallow", "yacht-deep")]
    header = ["problem", "rkbs to within 1%, s", "column generation, s", "times sooner"]
    return first + "\n" + markdown(header, rows)
