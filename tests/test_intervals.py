import numpy as np
import pytest
from reference import data
from rkbs.estimators import RKBSRegressor
from scipy.stats import norm

QUICK = {"widths": (1,), "cv": 3}


def covered(model, X, y, coverage=0.9):
    low, high = np.moveaxis(model.predict_interval(X, coverage), -1, 0)
    return ((low <= y) & (y <= high)).mean(axis=0)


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
