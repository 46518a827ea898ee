"""The final search: what it finds, and the evidence that it reports."""

import numpy as np
import pytest
import rkbs
from reference import data
from rkbs._base.budget import Budget
from rkbs._base.native import core
from rkbs._space.search import PeakFinder
from rkbs._space.space import kernel_of
from rkbs._space.workspace import Workspace
from scipy.optimize import minimize


def test_an_interaction_hidden_among_many_inputs_is_found():
    X = np.random.default_rng(1).choice([-1.0, 1.0], (1200, 36))
    y, lam = X[:, 5:9].prod(axis=1), 20.0
    planted = rkbs.regularize(rkbs.Space(4), X[:, 5:9], y, lam, intercept=True, tol=1e-4).objective
    solution = rkbs.regularize(rkbs.Space(36), X, y, lam, intercept=True)
    assert solution.dual_objective <= planted < 0.95 * len(X) / 2
    assert solution.objective == pytest.approx(planted, rel=1e-2)
    assert solution.evidence.sieved > 0


@pytest.mark.parametrize(("inputs", "order", "offset"), [(40, 7, 0), (40, 6, 1)])
def test_a_product_that_the_sieve_would_miss_is_found_without_it(inputs, order, offset):
    """The search ends at its cutoff, which is just below the peak of the factors alone."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (12_000, inputs))
    X, C = signs + offset, signs[:, -order:].prod(axis=1, keepdims=True)
    C -= C.mean()
    planted = rkbs.Space(order).dual_function(X[:, -order:], C).peaks(512).highest
    size = core.SearchBudget(128, 32, planted, 1e-3)
    persistence = core.Persistence(1, 1, 1.0, 0.98 * planted)
    found = PeakFinder(Workspace(kernel_of(rkbs.Space(inputs)), X)).find(
        C, size, 0, Budget(None), persistence=persistence
    )
    assert found.peaks.highest > 0.98 * planted
    assert found.evidence.product_order >= order
    assert found.evidence.sieved == 0


def test_no_starts_go_to_products_that_agree_only_because_the_rows_cluster():
    rng = np.random.default_rng(0)
    centres, cluster = rng.standard_normal((8, 40)), np.arange(800) % 8
    X = centres[cluster] + 0.1 * rng.standard_normal((800, 40))
    X[:, 0] = np.where(cluster % 2, 1.0, -1.0)
    C = X[:, :1] + 0.01 * rng.standard_normal((800, 1))
    height = rkbs.Space(40).dual_function(X, C).peaks(128).highest
    size = core.SearchBudget(128, 32, height, 1e-3)
    persistence = core.Persistence(1, 1, 1.0, 2 * height)
    found = PeakFinder(Workspace(kernel_of(rkbs.Space(40)), X)).find(
        C, size, 0, Budget(None), persistence=persistence
    )
    assert found.evidence.product_order > 1
    assert found.evidence.starts < 2048


def test_the_final_search_is_short_where_new_peaks_have_stopped_appearing():
    space, (X, Y) = rkbs.Space(4, 1, (2, 2)), data(100, 4, noise=0.5)
    few, many = (
        [rkbs.regularize(space, X, Y, lam, seed=seed).evidence for seed in range(4)]
        for lam in (2.0, 0.01)
    )
    assert all(each.new_arrivals <= 0.02 * each.arrivals for each in few)
    assert sum(each.starts for each in few) < sum(each.starts for each in many)


def test_a_small_problem_is_searched_long_enough_for_its_narrow_peaks():
    solutions = [
        rkbs.interpolate(rkbs.Space(3), *data(20, 3), tol=1e-3, seed=seed) for seed in range(30)
    ]
    assert max(s.dual_objective for s in solutions) <= min(s.objective for s in solutions)


def test_a_proved_gap_needs_no_evidence():
    assert rkbs.regularize(rkbs.Space(2), *data(20, 2), 0.1).evidence is None


@pytest.mark.parametrize("share_of_zeros", [0, 0.7])
def test_a_search_of_many_rows_reports_the_exact_peak(share_of_zeros):
    """The peak stands so far above the noise that the climbs may sample the rows."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30_000, 6))
    C = np.maximum(X[:, 0] + X[:, 1], 0) * (rng.random(len(X)) >= share_of_zeros)
    C -= C.sum() / np.count_nonzero(C) * (C != 0)
    g = rkbs.Space(6).dual_function(X, C)
    size = core.SearchBudget(128, 32, g.peaks(64).highest, 1e-3)
    finder = PeakFinder(Workspace(kernel_of(g.space), X))
    peaks = finder.find(C[:, None], size, 0, Budget(None)).peaks
    np.testing.assert_allclose(peaks.values, g(peaks.thetas), rtol=1e-10)

    def ratio(u):
        return -abs(C @ np.maximum(X @ u[:6] + u[6], 0)) / np.linalg.norm(u) / (2 * np.e)

    starts = ([1, 1, 0, 0, 0, 0, -1], [-1, -1, 0, 0, 0, 0, 1])
    highest = max(-minimize(ratio, np.array(start, float)).fun for start in starts)
    assert peaks.highest == pytest.approx(highest, rel=1e-3)


def test_a_rough_search_of_many_rows_sees_one_heavy_row():
    X = np.random.default_rng(0).standard_normal((20_000, 3))
    C = 0.01 * np.sign(X[:, :1])
    X[7], C[7] = [0, 0, 50], 40
    size = core.SearchBudget(64, 32, 300.0, 1e-3, rough=True)
    for key in range(5):
        finder = PeakFinder(Workspace(kernel_of(rkbs.Space(3)), X))
        assert finder.find(C, size, key, Budget(None)).peaks.highest > 0.95 * 40 * 50 / (2 * np.e)
