import numpy as np
import pytest
import reference
import rkbs
from reference import data


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_recovers_a_teacher(activation):
    space = rkbs.Space(3, 2, (1,), activation)
    X = data(200, 3)[0]
    Y = reference.random_function(space, 3)(X)
    f = rkbs.train(space, X, Y, atoms=6, intercept=True)
    assert len(f.thetas) == 6
    assert np.std(f(X) - Y) < 1e-3 * np.std(Y)


def test_no_hidden_layer_is_least_squares():
    X, Y = data(50, 4)
    U = np.column_stack([X, np.ones(50)])
    f = rkbs.train(rkbs.Space(4, 1, ()), X, Y, atoms=1)
    np.testing.assert_allclose(f(X), U @ np.linalg.lstsq(U, Y)[0], atol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_enough_atoms_come_close_to_the_convex_optimum(loss):
    space, (X, Y) = rkbs.Space(2, 1, (2,), "tanh", rkbs.Gaussian(2)), data(60, 2)
    solution = rkbs.regularize(space, X, Y, 0.1, loss, tol=1e-3)
    f = rkbs.train(space, X, Y, 30, loss, lam=0.1)
    residual = f(X) - Y
    value = np.sum(residual**2 / 2 if loss == "squared" else np.abs(residual))
    assert solution.dual_objective <= value + 0.1 * f.total_variation <= 1.03 * solution.objective


def test_from_a_function_of_another_size():
    space, (X, Y) = rkbs.Space(2, 1, (3, 2)), data(80, 2)
    start = rkbs.regularize(space, X, Y, 0.02).function
    small, same = (
        rkbs.train(space, X, Y, n, start=start, steps=600) for n in (5, len(start.thetas))
    )
    assert len(small.thetas) == 5
    assert np.std(small(X) - Y) < 0.25 * np.std(Y)
    assert np.sum((same(X) - Y) ** 2) < np.sum((start(X) - Y) ** 2)


def test_is_reproducible():
    space, (X, Y) = rkbs.Space(2, 1, (3, 2)), data(700, 2)
    first, second = (rkbs.train(space, X, Y, 20, steps=100, threads=n) for n in (1, 2))
    np.testing.assert_array_equal(first.thetas, second.thetas)


@pytest.mark.parametrize("seed", range(3))
def test_one_wide_atom_uses_its_whole_last_layer(seed):
    X, Y = data(20, 2, seed=seed)
    f = rkbs.train(rkbs.Space(2, 1, (64,)), X, Y, atoms=1)
    assert np.abs(f(X) - Y).max() < 1e-3


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_perfect_start_stays_perfect(activation, loss):
    space, X = rkbs.Space(3, 1, (4, 5), activation), data(60, 3)[0]
    thetas = 0.3 * np.random.default_rng(0).standard_normal((2, space.n_parameters))
    start = rkbs.Expansion(space, thetas, [30, -20])
    f = rkbs.train(space, X, start(X), 2, loss, start=start, steps=100)
    np.testing.assert_allclose(f(X), start(X), atol=1e-12)


def test_a_time_limit_gives_a_warning_and_no_less_than_the_start():
    space, (X, Y) = rkbs.Space(2, 1, (3, 2)), data(80, 2)
    start = rkbs.train(space, X, Y, 5, steps=60)
    with pytest.warns(rkbs.ConvergenceWarning, match="time_limit"):
        f = rkbs.train(space, X, Y, 8, start=start, time_limit=1e-6)
    assert len(f.thetas) == 8
    assert np.sum((f(X) - Y) ** 2) <= np.sum((start(X) - Y) ** 2) * (1 + 1e-12)
