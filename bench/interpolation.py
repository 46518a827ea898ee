"""How interpolation grows with the rows of the airfoil table."""

import sys
from pathlib import Path

import numpy as np
import rkbs
from growth import SOLVE_HEADER, isolated, large
from measure import markdown
from problems import standardised, table


def airfoil(data: Path, rows: int) -> list[object]:
    X, Y = table(data, "airfoil")
    chosen = np.random.default_rng(0).permutation(len(X))[:rows]
    X, Y = standardised(X[chosen]), standardised(Y[chosen])
    result = large(f"{rows:,} rows", lambda: rkbs.interpolate(rkbs.Space(5), X, Y))
    print(result, file=sys.stderr)
    return result


def run(data: Path, out: Path) -> str:
    return markdown(SOLVE_HEADER, [isolated(airfoil, data, rows) for rows in (150, 300, 700, 1500)])
