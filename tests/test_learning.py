"""What the final model must learn, whatever the folds and the sample showed."""

import numpy as np
import pandas as pd
import pytest
from rkbs._tabular import frames
from rkbs.estimators import RKBSRegressor
from rkbs.estimators._columns.kinds import infer_columns
from rkbs.estimators._data.folds import Fold
from rkbs.estimators._data.table import Subset, Table
from rkbs.estimators._data.target_means import with_target_means


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def test_an_effect_that_no_fold_trained_on_is_learned(rng):
    X = np.column_stack([rng.standard_normal(900), np.zeros(900)])
    X[600:, 1] = rng.random(300) < 0.5
    y = np.sign(X[:, 0]) + 2 * X[:, 1] + 0.3 * rng.standard_normal(900)
    model = RKBSRegressor(cv=[(np.arange(400), np.arange(400, 600))]).fit(X, y)
    with_it, without = (model.predict(np.c_[X[:, 0], np.full(900, flag)]) for flag in (1, 0))
    assert np.mean(with_it - without) == pytest.approx(2, abs=0.2)


def test_a_held_out_target_reaches_no_feature_of_its_fold(rng):
    X = pd.DataFrame({"shop": [f"s{shop}" for shop in rng.integers(0, 50, 500)]})
    weights, rows = np.ones(500), np.arange(500)
    columns = infer_columns(frames.read(X), "auto", weights)
    folds = [Fold(Subset(rows[:400], weights[:400]), Subset(rows[400:], weights[400:]))]

    def means(Y):
        table = Table(columns.numbers(X)[0], Y, weights)
        return with_target_means(columns, table, folds, rows)[2].values[0]

    Y = rng.standard_normal((500, 1))
    changed = np.vstack([Y[:400], 100 * Y[400:]])
    np.testing.assert_array_equal(means(changed), means(Y))
    assert means(Y).std() > 0


def test_far_values_are_used_if_they_are_real_and_spare_the_column_if_not(rng):
    X = rng.uniform(0, 10, (200, 2))
    X[:4, 0], X[4:8, 1] = [400, 600, 800, 1000], 999_999
    y = X[:, 0] + np.where(X[:, 1] > 10, 5, X[:, 1]) + 0.05 * rng.standard_normal(200)
    model = RKBSRegressor(cv=3).fit(X, y)
    assert model.predict([[700, 5]])[0] == pytest.approx(705, rel=0.1)
    assert np.std(model.predict(X[8:]) - X[8:].sum(axis=1)) < 0.5


def test_a_straight_trend_goes_on_for_one_range_and_a_bent_one_does_not(rng):
    X = rng.random((200, 2))
    y = 3 * X[:, 0] + np.sin(6 * X[:, 1]) + 0.05 * rng.standard_normal(200)
    model = RKBSRegressor(cv=3).fit(X, y)
    along = model.predict([[x, 0.5] for x in (-1, 2, 1e6)]) - np.sin(3)
    np.testing.assert_allclose(along, [-3, 6, 6], atol=0.3)
    assert np.abs(model.predict([[0.5, x] for x in (-1e6, -1, 2, 1e6)]) - 1.5).max() < 3


def test_a_few_stamps_off_schedule_do_not_turn_rounding_into_an_input(rng):
    days = pd.Series(pd.date_range("2020-01-01", periods=300))
    days[[7, 90, 200]] += pd.Timedelta(hours=9)
    X = pd.DataFrame({"day": days, "x": rng.standard_normal(300)})
    model = RKBSRegressor(cv=3).fit(X, X.x + 0.3 * rng.standard_normal(300))
    later = X.assign(day=X.day + pd.Timedelta(milliseconds=1))
    np.testing.assert_allclose(model.predict(later), model.predict(X), atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_design_that_varies_one_input_at_a_time_gives_the_plane(rng, seed):
    X, T = np.vstack([np.zeros(13), np.eye(13), -np.eye(13)]), rng.uniform(-1, 1, (200, 13))
    slopes = rng.uniform(1, 5, 13)
    model = RKBSRegressor(random_state=seed).fit(X, X @ slopes)
    assert np.std(model.predict(T) - T @ slopes) < 0.01 * np.std(T @ slopes)


def test_a_rare_flag_keeps_its_effect_under_a_lam_that_was_chosen_without_it():
    rng = np.random.default_rng(11)
    X = np.c_[rng.standard_normal((25_000, 4)), np.arange(25_000) % 1000 == 0]
    y = np.sign(X[:, 0]) + 5 * X[:, 4] + rng.standard_normal(25_000)
    model = RKBSRegressor(activation="tanh", scale=6.0).fit(X, y)
    raised, lowered = (model.predict(np.c_[X[:1000, :4], np.full(1000, v)]) for v in (1, 0))
    assert np.mean(raised - lowered) == pytest.approx(5, abs=0.6)


@pytest.mark.parametrize("lacking", [np.nan, 999999.0])
def test_the_scatter_of_rows_that_lack_a_value_is_not_interpolated(rng, lacking):
    X = np.c_[rng.uniform(0, 10, 500), rng.standard_normal((500, 4))]
    y = 2 * X[:, 0] + X[:, 1] + 0.3 * rng.standard_normal(500)
    X[:12, 0] = X[200:, 0] = lacking
    model = RKBSRegressor().fit(X[:200], y[:200])
    assert np.std(model.predict(X[200:]) - X[200:, 1]) < 1.5
    low, high = model.predict_interval(X[200:]).T
    assert np.mean((low <= y[200:]) & (y[200:] <= high)) > 0.75


@pytest.mark.parametrize("function", [lambda x: 1 / (0.02 + x), np.sqrt, lambda x: abs(x - 0.4)])
def test_an_interpolant_is_tame_and_unsure_beyond_the_data(rng, function):
    X, T = rng.random((150, 2)), np.c_[np.full(50, 1.1), rng.random(50)]
    model, truth = RKBSRegressor().fit(X, function(X[:, 0]) + X[:, 1]), function(1.1) + T[:, 1]
    assert np.abs(model.predict(T) - truth).max() < 0.4
    low, high = model.predict_interval(T).T
    assert np.mean((low <= truth) & (truth <= high)) > 0.8


def test_a_robust_loss_follows_a_few_far_targets_that_an_input_explains(rng):
    x = np.r_[300, 600, 1000, rng.uniform(1, 10, 150)][:, None]
    model = RKBSRegressor(loss="huber").fit(x, 2 * x[:, 0] + 0.3 * rng.standard_normal(153))
    np.testing.assert_allclose(model.predict(x[:3]), [600, 1200, 2000], rtol=0.05)


def test_intervals_grow_with_a_target_that_spans_decades(rng):
    X = rng.random((1200, 3))
    truth = 10 ** (5 * X[:, 0] + X[:, 1])
    y = truth * np.exp(0.1 * rng.standard_normal(1200))
    low, high = RKBSRegressor().fit(X[:200], y[:200]).predict_interval(X).T
    for rows in (truth < 100, truth > 1e5):
        assert np.median((high - low)[rows] / truth[rows]) == pytest.approx(0.33, rel=0.35)


def test_limiting_an_interpolant_changes_nothing_among_data_with_a_far_value(rng):
    X = rng.random((150, 2))
    X[:10, 1] = 500
    y = 1 / (0.3 + X[:, 0]) + np.where(X[:, 1] > 1, 0.5, X[:, 1])
    np.testing.assert_allclose(RKBSRegressor().fit(X, y).predict(X), y, atol=1e-3)
