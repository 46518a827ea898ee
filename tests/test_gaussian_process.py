"""The Gaussian-process candidate, against plain NumPy and scikit-learn's kernels."""

import numpy as np
import pytest
from reference import differences
from rkbs._base.budget import Budget
from rkbs.estimators import RKBSRegressor
from rkbs.estimators._data.table import Table
from rkbs.estimators._gaussian import likelihood
from rkbs.estimators._gaussian.posterior import posterior_mean
from rkbs.estimators._gaussian.prior import Prior
from scipy.special import logit
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import Matern

SCALES, SHARES = np.array([1.0, 0.5]), np.array([0.9, 0.4])
RADIAL = {
    kernel: Matern(1 / SCALES, nu=nu)
    for kernel, nu in [("gaussian", np.inf), ("matern 5/2", 2.5), ("matern 3/2", 1.5)]
}


def covariance(A, B, shares=1.0):
    bells = np.exp(-np.square(SCALES * (A[:, None] - B)) / 2)
    return (1 - shares + shares * bells).prod(axis=2)


def table(rows, noise):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (rows, 2))
    Y = np.sin(X[:, :1] + X[:, 1:] / 2) + noise * rng.standard_normal((rows, 1))
    return Table(X, Y, np.ones(rows))


@pytest.mark.parametrize("kernel", [*RADIAL, "factors"])
def test_the_likelihood_and_its_gradient(kernel):
    rows, shared = table(30, 0.1), kernel == "factors"
    logs = np.array([*np.log(SCALES), *logit(SHARES)[: 2 * shared], np.log(0.01)])
    objective = likelihood.factored(rows) if shared else likelihood.radial(kernel, rows)
    value, gradient = objective(logs)
    np.testing.assert_allclose(gradient, differences(lambda x: objective(x)[0], logs), atol=1e-7)

    K = covariance(rows.X, rows.X, SHARES) if shared else RADIAL[kernel](rows.X)
    K, y = K + 0.01 * np.eye(30), rows.Y[:, 0]
    density = multivariate_normal(cov=K * (y @ np.linalg.solve(K, y)) / 30).logpdf(y)
    penalty = shared * likelihood.SCALE_PENALTY * np.log(SCALES).var() / 30
    assert value - penalty == pytest.approx(-density / 30 - np.log(2 * np.pi * np.e / 30) / 2)


@pytest.mark.parametrize("kernel", RADIAL)
def test_the_waves_have_the_kernel_as_their_covariance(kernel):
    frequencies, sizes = Prior(SCALES, 1e-4, None, kernel).sample_frequencies(
        2**15, 0, widened=True
    )
    X = table(40, 0).X
    K = np.cos((X[:, None] - X) @ frequencies.T) @ np.square(sizes)
    np.testing.assert_allclose(K, RADIAL[kernel](X), atol=0.01)


def test_the_left_out_predictions_are_those_of_refitting():
    X, Y, _ = rows = table(20, 0.1)
    K, expected = covariance(X, X) + 0.01 * np.eye(20), []
    for others in ~np.eye(20, dtype=bool):
        expected.append(K[~others][0, others] @ np.linalg.solve(K[others][:, others], Y[others]))
    np.testing.assert_allclose(Prior(SCALES, 0.01).left_out_predictions(rows), expected)


@pytest.mark.parametrize("guess", [2e-4, 5.0])
@pytest.mark.parametrize("rows", [100, 512, 513, 514, 5000])  # around 512 features, and in batches
def test_the_mean_is_the_process_s_whatever_the_first_guess_of_the_noise(rows, guess):
    (X, Y, _), grid = table(rows, 0.1), table(50, 0).X
    f = posterior_mean(Prior(SCALES, guess), table(rows, 0.1), 0, Budget(None))
    X, Y = X[:1000], Y[:1000]
    expected = covariance(grid, X) @ np.linalg.solve(covariance(X, X) + 0.02 * np.eye(len(X)), Y)
    assert np.sqrt(np.mean(np.square(f(grid) - expected))) < 0.02


def test_a_noise_free_fit_goes_on_gaining_from_more_rows():
    X = np.random.default_rng(0).uniform(1, 2, (1700, 5))
    y = X[:, 0] * X[:, 1] / (X[:, 2] + X[:, 3] ** 2) - X[:, 4]
    errors = [
        np.std(RKBSRegressor(cv=2).fit(X[:rows], y[:rows]).predict(X[1200:]) - y[1200:])
        for rows in (300, 1200)
    ]
    assert errors[1] < min(errors[0] / 10, 1e-4 * y.std())


@pytest.mark.parametrize("sign", [1, -1])
def test_each_output_has_its_own_transformation(sign):
    X = np.random.default_rng(0).uniform(-1, 1, (360, 3))
    Y = np.column_stack([sign * np.exp(6 * X[:, 0] + np.sin(2 * X[:, 1])), np.sin(3 * X[:, 2])])
    P = RKBSRegressor(cv=3).fit(X[:60], Y[:60]).predict(X[60:])
    assert np.median(np.abs(P[:, 0] / Y[60:, 0] - 1)) < 0.01
    assert np.std(P[:, 1] - Y[60:, 1]) < 0.01


@pytest.mark.parametrize(("kernel", "shares"), [("gaussian", None), ("factors", np.ones(3))])
def test_reviving_a_neglected_input_weakens_no_strong_one(kernel, shares):
    prior = Prior(np.array([2.0, 0.01, 0.01]), 0.1, shares, kernel)
    revived = prior.with_least_slope(np.array([True, True, False]), 0.3)
    np.testing.assert_allclose(revived.slopes, [2.0, 0.3, 0.01])
