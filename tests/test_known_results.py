"""Results from other papers. examples/known_results.py has their sources."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
import rkbs

UNIT = 2 * np.e


def points(seed, trend=0.0):
    rng = np.random.default_rng(seed)
    x = np.linspace(-2, 2, 8) + rng.uniform(-0.15, 0.15, 8)
    return x, rng.standard_normal(8) + trend * x


@pytest.mark.parametrize("trend", [0, 40])
@pytest.mark.parametrize("seed", range(3))
def test_free_biases_cost_the_change_of_slope(seed, trend):
    x, y = points(seed, trend)
    slopes = np.diff(y) / np.diff(x)
    change, ends = np.abs(np.diff(slopes)).sum(), abs(slopes[0] + slopes[-1])
    space = rkbs.Space(1, weight=rkbs.Gaussian(1, bias_scale=1000))
    solution = rkbs.interpolate(space, x, y, intercept=True, tol=1e-5)
    assert solution.proved
    assert solution.objective / UNIT == pytest.approx(max(change, (change + ends) / 2), rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_penalised_biases_cost_the_weighted_change_of_slope(seed):
    """Their linear term is free. Ours is too, as long as the kinks can make it by their sides."""
    x, y = points(seed)
    places = np.append(np.linspace(-2.2, 2.2, 2000), x)
    kinks, line = cp.Variable(len(places)), cp.Variable(2)
    f = np.maximum(x[:, None] - places, 0) @ kinks + line[0] * x + line[1]
    least = cp.Problem(cp.Minimize(np.hypot(1, places) @ cp.abs(kinks)), [f == y]).solve()
    solution = rkbs.interpolate(rkbs.Space(1), x, y, intercept=True, tol=1e-5)
    assert solution.objective / UNIT == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize(("inputs", "norm"), [(4, 8.0), (6, 13.064), (8, 18.102)])
def test_parity(inputs, norm):
    X = np.array(list(itertools.product((-1, 1), repeat=inputs)))
    solution = rkbs.interpolate(rkbs.Space(inputs), X, X.prod(axis=1), intercept=True, tol=1e-3)
    assert solution.objective / UNIT == pytest.approx(norm, rel=1e-3)


def test_a_pyramid_separates_depths():
    def norm(widths, side):
        X = np.array(list(itertools.product(np.linspace(-2, 2, side), repeat=2)))
        y = np.maximum(0, 1 - np.abs(X).sum(axis=1))
        return rkbs.interpolate(rkbs.Space(2, 1, widths), X, y, intercept=True).objective

    assert norm((1,), 17) > 1.5 * norm((1,), 9) > 1.5**2 * norm((1,), 5)
    assert norm((4, 1), 17) == pytest.approx(norm((4, 1), 9), rel=0.05)
