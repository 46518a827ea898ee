"""The benchmark problems with default settings, on one thread and on two."""

from pathlib import Path

from measure import markdown
from problems import NAMES, load


def run(data: Path, out: Path) -> str:
    rows = []
    for name in NAMES[:-1]:  # the last is in the growth benchmark
        problem = load(data, name)
        one, two = (problem.solve(threads=threads) for threads in (1, 2))
        times = [solution.history[-1].seconds for solution in (one, two)]
        outcome = two.status, f"{two.objective:.2f}", f"{problem.reference or ''}", f"{two.gap:.2%}"
        rows.append((name, *outcome, len(two.function.thetas), *times, times[0] / times[1]))
    header = ["problem", "status", "objective", "reference", "estimated gap", "atoms"]
    return markdown([*header, "1 thread, s", "2 threads, s", "ratio"], rows)
