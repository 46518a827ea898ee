"""Measures how the cost of interpolation grows with the rows, for another revision too if given."""

import time
from pathlib import Path

import numpy as np
import rkbs
from measure import Setup, isolated, markdown, peak_megabytes
from problems import standardised, table

CASES = (("airfoil", 300), ("airfoil", 700), ("airfoil", 1500), ("power", 3000))
TIME_LIMIT = 2400  # seconds: enough for each case on one thread


def interpolated(data: Path, name: str, rows: int) -> list[object]:
    X, Y = table(data, name)
    distinct = np.sort(np.unique(X, axis=0, return_index=True)[1])
    chosen = np.random.default_rng(0).permutation(distinct)[:rows]
    X, Y = standardised(X[chosen]), standardised(Y[chosen])
    began = time.process_time()
    try:
        solution = rkbs.interpolate(rkbs.Space(X.shape[1]), X, Y, time_limit=TIME_LIMIT, threads=1)
    except rkbs.InterpolationError:
        return ["no interpolant in time", None, None, TIME_LIMIT, peak_megabytes()]
    outcome = solution.status, f"{solution.objective:.1f}", f"{solution.gap:.2%}"
    return [*outcome, time.process_time() - began, peak_megabytes()]


def run(setup: Setup) -> str:
    libraries = {"this": None} | ({"the other": setup.against} if setup.against else {})
    rows = [
        [f"{name}, {size:,}", label, *isolated(interpolated, setup.data, name, size, library=path)]
        for name, size in CASES
        for label, path in libraries.items()
    ]
    header = ["table, rows", "revision", "status", "norm", "estimated gap", "seconds", "peak MB"]
    return markdown(header, rows)
