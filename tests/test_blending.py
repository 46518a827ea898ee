"""What the default comparison buys, and fitting its choice again or on more rows."""

import copy
import json

import numpy as np
import pytest
import rkbs
from reference import data
from rkbs.estimators import RKBSClassifier, RKBSRegressor
from rkbs.estimators._data.folds import Given, make_folds
from rkbs.estimators._data.table import Table
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from threadpoolctl import threadpool_limits

QUICK = {"widths": (1,), "cv": 2}


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def test_steps_among_useless_columns_are_found_as_trees_find_them():
    rng = np.random.default_rng(3)
    X = rng.standard_normal((2000, 25))
    y = (
        2.0 * (X[:, 0] > 0.4)
        - 1.5 * (X[:, 1] < -0.3) * (X[:, 2] > 0)
        + 0.3 * rng.standard_normal(2000)
    )
    with threadpool_limits(1):  # on a busy machine, the trees' threads wait for each other
        ours, trees = (
            rmse(model.fit(X[:700], y[:700]).predict(X[700:]), y[700:])
            for model in (RKBSRegressor(cv=3), HistGradientBoostingRegressor())
        )
    assert ours < trees


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_simulator_is_fitted_as_by_a_gaussian_process():
    X = np.random.default_rng(0).uniform(0, 1, (1080, 5))
    y = np.sin(3 * X[:, 0]) * np.exp(X[:, 1]) + 0.05 * X[:, 2] ** 2
    kernel = 1.0 * RBF(np.ones(5), (1e-2, 1e6)) + WhiteKernel(1e-4, (1e-10, 1))
    ours, process = (
        rmse(model.fit(X[:80], y[:80]).predict(X[80:]), y[80:])
        for model in (RKBSRegressor(), GaussianProcessRegressor(kernel, normalize_y=True))
    )
    assert ours < 1.3 * process


def test_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5600, 4))
    chance = 1 / (1 + np.exp(-2 * X[:, 0] * (X[:, 1] > 0) - X[:, 2]))
    model = RKBSClassifier(cv=3).fit(X[:600], rng.random(600) < chance[:600])
    said = model.predict_proba(X[600:])[:, 1]
    for group in np.array_split(np.argsort(said), 5):
        assert said[group].mean() == pytest.approx(chance[600:][group].mean(), abs=0.07)


@pytest.mark.parametrize("given", [{}, {"lam": 2.0, "scale": 3.0}], ids=str)
@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_positive_losses_predict_a_positive_mean(loss, given):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 2))
    mean = 30 * np.exp(np.tanh(X[:, 0]) - 0.5 * X[:, 1])
    y = rng.poisson(mean) if loss == "poisson" else rng.gamma(8, mean / 8)
    model = RKBSRegressor(loss=loss, **QUICK, **given).fit(X[:500], y[:500])
    assert np.median(np.abs(model.predict(X[500:]) / mean[500:] - 1)) < 0.06
    assert (model.predict(1e6 * X) > 0).all()
    with pytest.raises(ValueError, match="row 3"):
        model.fit(X, np.where(np.arange(1500) == 3, -1, y))


def test_a_users_loss_sees_the_targets_as_given_and_each_copy():
    X, Y = data(60, 2)
    X, y = X.repeat(2, 0), 500 + 40 * Y[:, 0].repeat(2)

    def value(Z, Y):
        assert Z.shape == Y.shape == (len(Y),)
        assert np.isin(Y, y).all()
        return np.sum((Z - Y) ** 2) / 2

    model = RKBSRegressor(loss=rkbs.SmoothLoss(value, lambda Z, Y: Z - Y), **QUICK).fit(X, y)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("options", [{}, {"refit": True}, {"random_state": None}], ids=str)
def test_best_params_fit_the_same_model(options):
    X, Y = data(150, 4)
    model = RKBSRegressor(cv=3, widths=(2,), **options).fit(X, Y[:, 0])
    again = RKBSRegressor(**json.loads(json.dumps(model.best_params_))).fit(X, Y[:, 0])
    np.testing.assert_array_equal(again.predict(X, return_std=True), model.predict(X, True))
    assert again.cv_results_ is None
    with pytest.raises(ValueError, match="recipe"):
        RKBSRegressor(recipe={"members": []}).fit(X, Y)


def test_the_threads_change_no_bit():
    X, Y = data(150, 4)
    first, second = (RKBSRegressor(cv=3, threads=n).fit(X, Y).predict_interval(X) for n in (1, 3))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("given", [{}, {"lam": 0.1, "scale": 3.0}], ids=str)
@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_a_warm_fit_learns_the_new_rows(noise, given):
    X, Y = data(1200, 3, noise=noise)
    warm = RKBSRegressor(warm_start=True, cv=3, **given).fit(X[:150], Y[:150])
    results, before = warm.cv_results_, rmse(warm.predict(X[150:200]), Y[150:200])
    warm.fit(X[:200], Y[:200])
    cold = RKBSRegressor(cv=3, **given).fit(X[:200], Y[:200])
    assert warm.cv_results_ is results
    assert rmse(warm.predict(X[150:200]), Y[150:200]) < before
    assert rmse(warm.predict(X[200:]), Y[200:]) < 1.15 * rmse(cold.predict(X[200:]), Y[200:])


@pytest.mark.parametrize("change", ["targets", "range", "rows", "columns", "parameters"])
def test_a_warm_fit_on_other_data_is_a_cold_one(change):
    X, Y = data(200, 2)
    model = RKBSRegressor(warm_start=True, **QUICK).fit(X[:100], Y[:100])
    X, Y = (X, Y) if change == "rows" else (X[:110], Y[:110])
    X = {"range": X + 5, "columns": X[:, :1]}.get(change, X)
    Y, options = -Y if change == "targets" else Y, QUICK | {"cv": 2 + (change == "parameters")}
    expected = RKBSRegressor(**options).fit(X, Y).predict(X)
    np.testing.assert_array_equal(model.set_params(**options).fit(X, Y).predict(X), expected)


@pytest.mark.parametrize("container", [list, np.array, lambda each: dict(enumerate(each))])
def test_a_warm_fit_notices_a_parameter_that_was_changed_in_place(container):
    X = np.random.default_rng(0).standard_normal((120, 2))
    directions = container([1, 0])
    model = RKBSRegressor(warm_start=True, monotonic_cst=directions, **QUICK).fit(X, X.sum(axis=1))
    directions[1] = -1
    cold = RKBSRegressor(monotonic_cst=directions, **QUICK).fit(X, X.sum(axis=1))
    np.testing.assert_array_equal(model.fit(X, X.sum(axis=1)).predict(X), cold.predict(X))


@pytest.mark.parametrize("earlier_groups", [None, np.arange(120)], ids=["none", "finer"])
def test_a_warm_fit_with_other_groups_is_a_cold_one(earlier_groups):
    (X, Y), groups = data(120, 2), np.arange(120) // 6
    model = RKBSRegressor(warm_start=True, **QUICK).fit(X, Y, groups=earlier_groups)
    expected = RKBSRegressor(**QUICK).fit(X, Y, groups=groups).predict_interval(X)
    np.testing.assert_array_equal(model.fit(X, Y, groups=groups).predict_interval(X), expected)


def test_a_warm_fit_on_noisier_data_calibrates_its_intervals_again():
    rng = np.random.default_rng(0)
    X, noise = rng.standard_normal((2250, 2)), rng.standard_normal(2250)
    model = RKBSRegressor(warm_start=True, **QUICK).fit(X[:250], 4 * X[:250, 0] + noise[:250] / 2)
    y = 4 * X[:, 0] + noise
    low, high = model.fit(X[:250], y[:250]).predict_interval(X[250:]).T
    assert np.mean((low <= y[250:]) & (y[250:] <= high)) == pytest.approx(0.9, abs=0.05)


def test_a_copy_of_a_model_can_go_on_warm():
    X, Y = data(120, 2)
    model = RKBSRegressor(warm_start=True, random_state=np.random.RandomState(0), **QUICK)
    model = copy.deepcopy(model.fit(X[:110], Y[:110]))
    results = model.cv_results_
    assert model.fit(X, Y).cv_results_ is results


def test_the_bar_shows_the_time_only_where_it_is_wanted(capsys):
    for progress in (None, True):
        RKBSRegressor(progress=progress, **QUICK).fit(*data(50, 2))
        assert ("fitting, 0:00" in capsys.readouterr().err) == bool(progress)


def test_a_group_stays_whole_when_it_alone_has_a_class():
    X, groups, classes = np.arange(40.0)[:, None], np.arange(40) // 5, np.arange(40) % 2
    classes[0], weights = 2, np.ones(40)
    Y = np.eye(3)[classes]
    given = Given(X, classes, Y, weights, groups, classes)
    folds = make_folds(2, given, Table(X, Y, weights), np.arange(40), 0)
    assert len(folds) == 2
    for train, test in folds:
        assert 0 in train.rows
        assert not set(groups[train.rows]) & set(groups[test.rows])
