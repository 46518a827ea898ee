"""How interpolation grows with the rows of the airfoil table."""

from pathlib import Path

import numpy as np
import rkbs
from measure import Setup, isolated, markdown, peak_megabytes
from problems import standardised, table

ROWS = (150, 300, 700, 1500)


def airfoil(data: Path, rows: int) -> list[object]:
    X, Y = table(data, "airfoil")
    chosen = np.random.default_rng(0).permutation(len(X))[:rows]
    solution = rkbs.interpolate(rkbs.Space(5), standardised(X[chosen]), standardised(Y[chosen]))
    history = solution.history
    close = next(entry.seconds for entry in history if entry.objective <= 1.01 * solution.objective)
    outcome = solution.status, f"{solution.objective:.1f}", f"{solution.gap:.2%}", len(history)
    return [f"{rows:,}", *outcome, close, history[-1].seconds, peak_megabytes()]


def run(setup: Setup) -> str:
    header = ["rows", "status", "norm", "estimated gap", "rounds", "to within 1%, s", "in all, s"]
    return markdown([*header, "peak MB"], [isolated(airfoil, setup.data, rows) for rows in ROWS])
