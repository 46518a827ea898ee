"""What can be proved in a minute."""

import time
import warnings

import rkbs
from measure import Setup, markdown
from problems import Problem, load, synthetic

# widths, activation, inputs, rows, lam, tol
CASES = [
    ((1,), "relu", 3, 200, None, 1e-3),
    ((1,), "relu", 5, 200, None, 1e-3),
    ((1,), "relu", 7, 200, 0.1, 1e-2),
    ((1,), "tanh", 2, 30, 0.01, 1e-3),
    ((1,), "tanh", 3, 30, 0.01, 1e-3),
    ((1, 1), "relu", 1, 10, None, 1e-2),
    ((1,), "relu", 6, 200, None, 1e-3),
    ((1,), "tanh", 4, 30, 0.01, 1e-3),
    ((1, 1), "relu", 2, 10, None, 1e-2),
]


def attempt(problem: Problem, tol: float) -> list[object]:
    solution, began = problem.solve(), time.monotonic()
    with warnings.catch_warnings(action="ignore", category=rkbs.ConvergenceWarning):
        proved = rkbs.prove(solution, tol, time_limit=60)
    kind = "interpolation" if problem.lam is None else f"lam {problem.lam}"
    return [problem.name, *problem.X.shape[::-1], kind, tol, proved.gap, time.monotonic() - began]


def run(setup: Setup) -> str:
    rows = [attempt(load(setup.data, "yacht-shallow"), 1e-2)]
    for widths, activation, inputs, count, lam, tol in CASES:
        space = rkbs.Space(inputs, 1, widths, activation)
        rows.append(
            attempt(Problem(f"{widths} {activation}", space, *synthetic(count, inputs), lam), tol)
        )
    return markdown(["atom", "inputs", "rows", "problem", "tol", "proved gap", "seconds"], rows)
