"""Default threads against one thread, on a quiet machine and beside other work."""

import time
from pathlib import Path
from statistics import median

import rkbs
from measure import Setup, markdown, processes
from problems import synthetic

REPEATS = 3
CORES = rkbs.build_info()["threads"]
SOLVES = {
    "150 rows, tanh": (rkbs.Space(4, 1, (3, 1), "tanh", rkbs.Gaussian(3)), 150, 0.05),
    "2,000 rows, ReLU": (rkbs.Space(4), 2000, 0.5),
}
# Processes that solve, and processes that only keep a core busy.
LOADS = {
    "quiet": (1, 0),
    "one busy process": (1, 1),
    "a busy process on each core": (1, CORES),
    "a solve on each core": (CORES, 0),
}


def timed(name: str, threads: int | None) -> float:
    space, rows, lam = SOLVES[name]
    X, Y = synthetic(rows, 4)
    began = time.monotonic()
    rkbs.regularize(space, X, Y, lam, threads=threads)
    return time.monotonic() - began


def spin() -> None:
    while True:
        pass


def ratio(name: str, solvers: int, spinners: int, library: Path | None) -> float:
    """The time with default threads over that with one."""
    with processes(spinners + 1, None) as load, processes(solvers, library) as pool:
        for _ in range(spinners):
            load.apply_async(spin)
        pairs = [
            [max(pool.starmap(timed, [(name, threads)] * solvers, 1)) for threads in (None, 1)]
            for _ in range(REPEATS)
        ]
    return median(default / single for default, single in pairs)


def run(setup: Setup) -> str:
    libraries = {"": None} | ({", the other revision": setup.against} if setup.against else {})
    columns = [(name, label) for label in libraries for name in SOLVES]
    rows = [
        (load, *(ratio(name, *counts, libraries[label]) for name, label in columns))
        for load, counts in LOADS.items()
    ]
    return markdown(["load", *map("".join, columns)], rows)
