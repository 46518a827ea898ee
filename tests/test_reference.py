"""Problems whose exact optima are known from enumeration or fine grids."""

import numpy as np
import pytest
import rkbs
from reference import OPTIMA, assert_sparse, assert_theorem_16, solve_case

CASES = [(case, (1,)) for case in OPTIMA]
CASES += [(case, (3,)) for case in OPTIMA if case["activation"] == "relu"]


@pytest.mark.parametrize(("case", "widths"), CASES, ids=[f"{c['name']}-{w[0]}" for c, w in CASES])
def test_reaches_the_optimum(case, widths):
    solution = solve_case(case, widths, tol=1e-6)
    assert solution.status == "converged"
    assert solution.gap <= 1e-6
    assert solution.objective == pytest.approx(case["upper"], rel=1e-5)
    assert solution.dual_objective <= case["upper"] * (1 + 1e-12)
    assert solution.proved == (case["activation"] == "relu")
    assert_sparse(solution, np.array(case["X"]))
    if case["problem"] == "interpolate":
        assert_theorem_16(solution, np.array(case["X"]), case["Y"])


@pytest.mark.parametrize("case", OPTIMA, ids=lambda case: case["name"])
def test_proved_interval_overlaps_the_known_one(case):
    proved = rkbs.prove(solve_case(case), tol=1e-4)
    assert proved.status == "converged"
    assert proved.gap <= 1e-4
    assert proved.dual_objective <= case["upper"]
    assert proved.objective >= case["lower"] * (1 - 1e-9)
