"""Derivatives as data for the regressor."""

import numpy as np
import pandas as pd
import pytest
from reference import differences
from rkbs.estimators import RKBSRegressor
from rkbs.estimators._data.table import GradientTable
from rkbs.estimators._gaussian import gradients
from rkbs.estimators._gaussian.prior import Prior

SCALES, SHARES = np.array([0.7, 1.3]), np.array([0.3, 0.8])
KERNELS = [*gradients.KERNELS, "factors"]
UNITS = np.array([1e-3, 1.0, 50.0, 1.0])


def small_table():
    rng = np.random.default_rng(0)
    G = np.where(rng.random((6, 2, 1)) < 0.25, np.nan, rng.standard_normal((6, 2, 2)))
    return GradientTable(*rng.standard_normal((2, 6, 2)), rng.uniform(0.5, 2, 6), G)


def prior_of(kernel):
    return Prior(SCALES, 0.01, SHARES if kernel == "factors" else None, kernel, 0.03)


def covariance_by_differences(prior, table):
    """Of the known observations, with their noise, from the kernel on values alone."""
    step, rows = 1e-4, len(table.X)
    shifts = np.vstack([np.zeros(2), step * np.eye(2), -step * np.eye(2)])
    stencil = np.array([[2 * step, 0, 0, 0, 0], [0, 1, 0, -1, 0], [0, 0, 1, 0, -1]]) / (2 * step)
    A = np.kron(np.eye(rows), stencil)[table.known.ravel()]
    noises = np.outer(table.weights.mean() / table.weights, [0.01, 0.03, 0.03])[table.known]
    return A @ prior.covariance((table.X[:, None] + shifts).reshape(-1, 2)) @ A.T + np.diag(noises)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_likelihood_its_gradient_and_leaving_out_a_row(kernel):
    table, prior = small_table(), prior_of(kernel)
    K, Y = covariance_by_differences(prior, table), table.targets
    objective, point, _ = prior._optimisation_problem(table)
    value, gradient = objective(point)
    penalty = (kernel == "factors") * 0.5 * np.log(SCALES).var() / len(K)
    expected = np.linalg.slogdet(K)[1] / len(K) + np.log((Y * np.linalg.solve(K, Y)).sum())
    assert value - penalty == pytest.approx(expected / 2, abs=1e-4)
    np.testing.assert_allclose(gradient, differences(lambda x: objective(x)[0], point), atol=1e-7)

    others = np.nonzero(table.known)[0] > 0
    mean = K[0, others] @ np.linalg.solve(K[np.ix_(others, others)], Y[others])
    np.testing.assert_allclose(prior.left_out_predictions(table)[0], mean, atol=1e-4)


def simulator(X):
    x = X / UNITS
    return 100 * np.exp(np.sin(x[..., 0] + x[..., 1] ** 2) + x[..., 2] * x[..., 3] / 2)


def runs(rows, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (rows, 4)) * UNITS
    G = [simulator(X + 1e-20j * step).imag * 1e20 for step in np.eye(4)]
    return X, simulator(X), np.column_stack(G)


def error(model):
    X, y, _ = runs(500, 1)
    return np.sqrt(np.mean((model.predict(X) - y) ** 2)) / y.std()


@pytest.mark.parametrize(
    ("options", "gain"), [({}, 3), ({"refit": True, "cv": 2, "widths": (1,), "tol": 0.1}, 2)]
)
def test_gradients_in_raw_units_lower_the_error_severalfold(options, gain):
    X, y, G = runs(16)
    model = RKBSRegressor(**options).fit(X, y, gradients=G)
    assert error(model) < error(RKBSRegressor(**options).fit(X, y)) / gain
    new_X, new_y, _ = runs(500, 1)
    low, high = model.predict_interval(new_X).T
    assert np.mean((low <= new_y) & (new_y <= high)) > 0.7


@pytest.mark.parametrize("options", [{}, {"lam": 0.01, "scale": 3.0, "widths": (1,), "tol": 0.1}])
def test_the_fit_has_the_given_gradients_in_raw_units(options):
    """A network's lam is fixed, since its misses grow with lam and 16 rows hardly determine it."""
    X, y, G = runs(16)
    model = RKBSRegressor(**options).fit(X, y, gradients=G)
    misses = (model.function_.jacobian(X)[:, 0] - G) * UNITS
    assert np.sqrt(np.mean(misses**2)) < 0.1 * y.std()


def test_unknown_gradients_are_none_and_a_frame_goes_by_its_names():
    X, y, G = runs(10)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(site=["n", "s"] * 5)

    def fitted(gradients):
        return RKBSRegressor(cv=2).fit(frame, y, gradients=gradients).predict(frame.assign(b=0.3))

    unknown = np.full((10, 5), np.nan)
    np.testing.assert_array_equal(fitted(unknown), fitted(None))
    unknown[:, [0, 2]] = G[:, [0, 2]]
    np.testing.assert_array_equal(
        fitted(pd.DataFrame({"c": G[:, 2], "a": G[:, 0]})), fitted(unknown)
    )


def test_several_outputs_and_one_whose_values_are_all_equal():
    x = np.array([-1.0, 0, 1])
    Y, G = np.column_stack([x**3 - x, x**2]), np.column_stack([3 * x**2 - 1, 2 * x])
    model = RKBSRegressor().fit(x[:, None], Y, gradients=G[:, :, None])
    np.testing.assert_allclose(model.predict([[0.5]]), [[-0.375, 0.25]], atol=0.05)


@pytest.mark.parametrize(
    ("options", "G", "message"),
    [
        ({}, np.zeros((2, 6)), r"shape \(6, 2\)"),
        ({}, np.full((6, 2), np.inf), "infinity"),
        ({}, np.ones((6, 2)), "'kind', which is not a column of numbers"),
        ({}, pd.DataFrame({"dx": np.ones(6)}), r"\['dx'\], which X lacks"),
        ({"loss": "huber"}, np.zeros((6, 2)), "squared"),
    ],
)
def test_bad_gradients_are_refused(options, G, message):
    X = pd.DataFrame({"x": np.arange(6), "kind": ["a", "b"] * 3})
    with pytest.raises(ValueError, match=message):
        RKBSRegressor(**options).fit(X, np.arange(6), gradients=G)


def test_a_slight_known_curve_is_not_straightened_just_beyond_the_data():
    x = np.linspace(0, 1, 5)
    model = RKBSRegressor().fit(x[:, None], x + x**2 / 5, gradients=1 + 2 * x / 5)
    np.testing.assert_allclose(model.predict([[-0.1], [1.1]]), [-0.098, 1.342], atol=1e-3)


def test_wavy_data_with_many_derivatives_do_not_pass_for_noise():
    X = np.random.default_rng(0).uniform(-np.pi, np.pi, (260, 2))
    y, G = np.sin(X[:, 0]) + np.sin(4 * X[:, 1]), np.cos(X * [1, 4]) * [1, 4]
    model = RKBSRegressor(cv=2).fit(X[:60], y[:60], gradients=G[:60])
    assert np.median(np.abs(model.predict(X[60:]) - y[60:])) < 1e-3


def test_gradients_that_contradict_the_values_are_outvoted():
    X, y, G = runs(60)
    model = RKBSRegressor(cv=3).fit(X, y, gradients=-G)
    assert error(model) < 2 * error(RKBSRegressor(cv=3).fit(X, y))
    assert "ignores the gradients" in model.summary()
