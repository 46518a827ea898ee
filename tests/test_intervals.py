import numpy as np
import pandas as pd
import pytest
from reference import data
from rkbs._tabular.encoding import Ramps
from rkbs._tabular.posterior import Posterior
from rkbs.estimators import RKBSRegressor
from rkbs.estimators._data.folds import near_copies
from rkbs.estimators._data.table import Table
from rkbs.estimators._uncertainty.variance import given_inputs
from scipy.signal import lfilter
from scipy.stats import norm

QUICK = {"widths": (1,), "cv": 3}


def covered(model, X, y, coverage=0.9):
    low, high = np.moveaxis(model.predict_interval(X, coverage), -1, 0)
    return ((low <= y) & (y <= high)).mean(axis=0)


def width(model, X):
    return np.median(np.diff(model.predict_interval(X)))


def test_the_width_follows_the_noise():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (5000, 3))
    noise = 0.2 * np.exp(X[:, 1])
    y = np.sin(3 * X[:, 0]) + noise * rng.standard_normal(5000)
    model = RKBSRegressor(**QUICK).fit(X[:1000], y[:1000])
    for coverage in (0.5, 0.9, 0.99):
        chance = 3 * np.sqrt(coverage * (1 - coverage) * (1 / 1000 + 1 / 4000))
        assert covered(model, X[1000:], y[1000:], coverage) == pytest.approx(coverage, abs=chance)
    widths = np.diff(model.predict_interval(X))[:, 0]
    assert np.median(np.abs(widths / (2 * norm.ppf(0.95) * noise) - 1)) < 0.12
    mean, std = model.predict(X, return_std=True)
    np.testing.assert_array_equal(mean, model.predict(X))
    assert np.median(np.abs(std / noise - 1)) < 0.12


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_it_grows_in_a_gap_and_beyond_the_data(noise):
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 3, 40), rng.uniform(7, 10, 40)][:, None]
    model = RKBSRegressor().fit(x, np.sin(2 * x[:, 0]) + noise * rng.standard_normal(80))
    near, gap, beyond, far = model.predict([[1.5], [5], [12], [1e200]], return_std=True)[1]
    assert min(gap, beyond) > 2 * near
    assert 1 < far < 5


def test_several_outputs_each_in_their_units():
    X, Y = data(2400, 2, 2)
    Y = Y * [1e-6, 1e6]
    model = RKBSRegressor(**QUICK).fit(X[:400], Y[:400])
    assert model.predict_interval(X[:7]).shape == (7, 2, 2)
    assert model.predict(X[:7], return_std=True)[1].shape == (7, 2)
    np.testing.assert_allclose(covered(model, X[400:], Y[400:]), 0.9, atol=0.04)


def test_weights_count_as_copies():
    rng = np.random.default_rng(0)
    X, loud = rng.standard_normal((900, 1)), rng.random(900) < 0.5
    y = X[:, 0] + np.where(loud, 1, 0.1) * rng.standard_normal(900)
    model = RKBSRegressor(**QUICK).fit(X, y, np.where(loud, 1e-3, 1))
    assert np.median(model.predict(X, return_std=True)[1]) == pytest.approx(0.1, rel=0.25)


def test_with_groups_it_covers_new_groups():
    rng = np.random.default_rng(0)
    group = np.arange(3000) // 10
    X = rng.standard_normal((300, 3))[group] + 0.01 * rng.standard_normal((3000, 3))
    y = X[:, 0] + rng.standard_normal(300)[group] + 0.05 * rng.standard_normal(3000)
    model = RKBSRegressor(**QUICK).fit(X[:800], y[:800], groups=group[:800])
    assert covered(model, X[800:], y[800:]) == pytest.approx(0.9, abs=0.07)


def test_the_posterior_variance_is_that_of_the_kernel_formula():
    rng = np.random.default_rng(0)
    X, T, weights = rng.random((50, 2)), rng.random((9, 2)), rng.uniform(0.5, 2, 50)
    W, zeros, ones = 3 * rng.standard_normal((16, 2)), np.zeros(2), np.ones((2, 1))
    identity = Ramps(np.arange(2), zeros, zeros, 0 * ones, ones, ones, 1.0)
    prior = Posterior(identity, W, np.full(16, 0.25), np.zeros((0, 32)))
    posterior = given_inputs(prior, X, weights, 0.01)

    def kernel(A, B):
        return np.cos((A[:, None] - B) @ W.T).mean(axis=2)

    gain = np.linalg.solve(kernel(X, X) + np.diag(0.01 / weights), kernel(X, T))
    np.testing.assert_allclose(posterior.variance(T)[:, 0], 1 - np.diag(kernel(T, X) @ gain))


def test_between_the_levels_of_a_grid():
    def f(U):
        return 30 * (U[:, 1] - U[:, 0] ** 2) ** 2 + 3 * np.cos(13 * U[:, 0])

    X, T = np.mgrid[0:1:9j, 0:1:9j].reshape(2, -1).T, np.random.default_rng(0).random((2000, 2))
    model = RKBSRegressor().fit(X, f(X))
    assert covered(model, T, f(T)) > 0.8
    assert width(model, X) < width(model, T) / 10 < f(T).std() / 10


def test_a_huge_value_does_not_make_a_column_a_grid():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 1))
    y = X[:, 0] + 0.1 * rng.standard_normal(300)
    X[:3], y[:3] = 999999, 0
    model = RKBSRegressor(**QUICK).fit(X, y)
    assert width(model, rng.standard_normal((200, 1))) == pytest.approx(0.33, rel=0.25)


def test_at_noise_free_training_rows():
    X = np.random.default_rng(0).uniform(-np.pi, np.pi, (60, 3))
    y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
    mean, std = RKBSRegressor().fit(X, y).predict(X, return_std=True)
    assert (np.abs(mean - y) < 4 * std).all()


def test_where_most_targets_are_nearly_zero():
    X = np.random.default_rng(0).uniform(1, 10, (2200, 2))
    y = np.exp(-np.square(X - 5).sum(axis=1))
    assert covered(RKBSRegressor(**QUICK).fit(X[:200], y[:200]), X[200:], y[200:]) > 0.8


def test_near_copies_are_found_in_any_units():
    rng = np.random.default_rng(0)
    runs = rng.random((40, 7))
    rows = (np.tile(runs, (3, 1)) + 1e-3 * rng.standard_normal((120, 7))) * np.logspace(-9, 9, 7)
    found = near_copies(Table(rows[:, :6], rows[:, 6:], np.ones(120)))
    np.testing.assert_array_equal(found, np.arange(120) % 40)


@pytest.mark.parametrize("inputs", [1, 2, 5])
def test_rows_that_are_close_by_chance_are_no_copies(inputs):
    for X in (np.random.default_rng(0).random((300, inputs)), np.linspace(0, 1, 300)[:, None]):
        found = near_copies(Table(X, X[:, :1] ** 2, np.ones(300)))
        np.testing.assert_array_equal(found, np.arange(300))


def test_with_near_copies_among_the_rows():
    rng = np.random.default_rng(0)
    X = rng.random((1030, 2))
    X = np.r_[X[:30].round(4), X]
    y = np.sin(5 * X[:, 0]) * np.cos(3 * X[:, 1])
    assert covered(RKBSRegressor().fit(X[:60], y[:60]), X[60:], y[60:]) > 0.8


@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_a_missing_value_adds_the_spread_of_its_column_once(missing):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 3))
    y = 3 * X[:, 0] + X[:, 1] + 0.3 * rng.standard_normal(500)
    model = RKBSRegressor(**QUICK).fit(
        np.where(rng.random((500, 3)) < [missing, 0, 0], np.nan, X), y
    )
    for column, expected in ((0, np.hypot(3, 0.3)), (1, np.hypot(1, 0.3)), (2, 0.3)):
        _, std = model.predict(np.where(np.arange(3) == column, np.nan, X), return_std=True)
        assert np.median(std) == pytest.approx(expected, rel=0.25)


def test_a_new_level_could_be_any_level():
    rng = np.random.default_rng(0)
    effects = dict(zip("abcdefgh", np.linspace(-5, 5, 8), strict=True))
    X = pd.DataFrame({"town": rng.choice(list(effects), 400), "x": rng.standard_normal(400)})
    y = X.town.map(effects) + X.x + 0.3 * rng.standard_normal(400)
    model = RKBSRegressor(**QUICK).fit(X[:200], y[:200])
    with pytest.warns(UserWarning, match="no known level"):
        assert covered(model, X[200:].assign(town="z"), y[200:]) > 0.85
    with pytest.warns(UserWarning, match="no known level"):
        assert width(model, X[200:].assign(town="z")) < 13  # The levels span 10.


def test_a_column_that_the_model_ignores_does_not_widen_it():
    rng = np.random.default_rng(0)
    X = np.c_[rng.standard_normal(650), np.arange(650)]
    model = RKBSRegressor(**QUICK).fit(X[:250], 2 * X[:250, 0] + rng.standard_normal(250))
    assert width(model, X[250:]) == pytest.approx(2 * norm.ppf(0.95), rel=0.3)


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_after_the_last_date(correlation):
    """Errors of variance 1 need a width of 3.3, or 4.7 around a level that follows the last one."""
    shocks = np.random.default_rng(0).standard_normal(300)
    y = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], shocks)
    X = pd.DataFrame({"day": pd.date_range("2023-01-01", periods=350)})
    model = RKBSRegressor(cv=3).fit(X[:300], y)
    assert 2.6 < width(model, X[320:]) < 5.6


def test_after_the_last_date_it_follows_a_trend():
    X = pd.DataFrame({"day": pd.date_range("2023-01-01", periods=300)})
    y = 0.05 * np.arange(300) + np.random.default_rng(0).standard_normal(300)
    model = RKBSRegressor(**QUICK).fit(X[:200], y[:200])
    assert covered(model, X[200:], y[200:]) > 0.8
    assert width(model, X[200:230]) < 4.5


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_targets_whose_squares_are_out_of_range(unit):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 2))
    y = unit * (X.sum(axis=1) + 0.1 * rng.standard_normal(400))
    model = RKBSRegressor(**QUICK).fit(X[:100], y[:100])
    assert covered(model, X[100:] * [np.nan, 1], y[100:]) == pytest.approx(0.9, abs=0.08)


def test_amounts_that_are_never_negative():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((650, 2))
    y = (rng.random(650) < 1 / (1 + np.exp(2 - 1.5 * X[:, 0]))) * rng.gamma(3, 30, 650)
    model = RKBSRegressor(**QUICK).fit(X[:250], y[:250])
    assert model.predict_interval(X[250:], 0.99).min() == 0
    assert covered(model, X[250:], y[250:]) > 0.85


def test_a_trend_may_go_on_below_zero():
    x = np.linspace(0, 9.9, 60)[:, None]
    low, high = RKBSRegressor(**QUICK).fit(x, 10 - x[:, 0]).predict_interval([[11.0]])[0]
    assert low < -1 < high


def test_awkward_cases():
    X, Y = data(40, 2)
    constant = RKBSRegressor(**QUICK).fit(X, np.full(40, 3.0))
    np.testing.assert_allclose(constant.predict_interval(X), 3)
    assert np.isfinite(RKBSRegressor().fit(X[:2], Y[:2]).predict_interval(X)).all()
    counts = RKBSRegressor(loss="poisson", **QUICK).fit(X, X[:, 0] > 0.5)
    assert counts.predict_interval(X, 0.999).min() >= 0
    with pytest.raises(ValueError, match="coverage"):
        constant.predict_interval(X, 90)
    with pytest.raises(ValueError, match="leave out lam or scale"):
        RKBSRegressor(1.0, 2.0).fit(X, Y).predict_interval(X)
