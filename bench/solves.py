"""Time to "converged" with default settings, and beside another revision if one is given."""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean, mean
from typing import NamedTuple

from measure import Setup, isolated, markdown
from problems import NAMES, load

SEEDS = (0, 1, 2)


class Result(NamedTuple):
    seconds: float  # of one core
    objective: float
    gap: float
    atoms: int


def solved(data: Path, name: str, seed: int) -> Result:
    problem, began = load(data, name), time.process_time()
    solution = problem.solve(seed=seed, threads=1)
    assert solution.status == "converged", name
    seconds = time.process_time() - began
    return Result(seconds, solution.objective, solution.gap, len(solution.function.thetas))


def run(setup: Setup, names: Sequence[str] = NAMES) -> str:
    libraries = [None, setup.against] if setup.against else [None]
    rows, ratios = [], []
    for name in names:
        runs = [
            [isolated(solved, setup.data, name, seed, library=each) for each in libraries]
            for seed in SEEDS
        ]
        row, times = [name], []
        for seconds, objectives, gaps, atoms in (
            zip(*each, strict=True) for each in zip(*runs, strict=True)
        ):
            times.append(geometric_mean(seconds))
            if len(times) == 1:
                row += [f"{mean(gaps):.2%}", round(mean(atoms))]
            row += [f"{mean(objectives):.2f}", times[-1]]
        ratios.append(times[-1] / times[0])
        rows.append(row + ratios[-1:] * bool(setup.against))
    header = ["problem", "estimated gap", "atoms", "objective", "seconds"]
    if setup.against:
        header += ["the other's objective", "its seconds", "ratio"]
        rows.append(["geometric mean", *[None] * 6, geometric_mean(ratios)])
    return markdown(header, rows)
