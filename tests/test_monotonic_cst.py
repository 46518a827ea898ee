"""Estimators whose predictions must rise or fall with some columns."""

import numpy as np
import pandas as pd
import pytest
from exports import assert_every_form_gives
from rkbs.estimators import RKBSClassifier, RKBSRegressor

QUICK = {"widths": (2, 1), "cv": 2}


def frame(rows, rng):
    X = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=["up", "down", "free"])
    X["kind"] = rng.choice(["a", "b"], rows)
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D")
    return X


def contrary(rng):
    """A table whose target has a bump in `up`, a weekly cycle, far values and missing values."""
    X = frame(300, rng)
    y = X["up"] + np.sin(6 * X["up"]) / 2 - X["down"] * (X["kind"] == "a") + X["free"] ** 2
    y += (X["day"].dt.dayofweek > 4) + 0.1 * rng.standard_normal(300)
    X.loc[:5, "up"], X.loc[6:20, "down"], y[:6] = 9999.0, np.nan, -2.0
    return X, y.to_numpy()


def assert_monotone(predict, rows, column, values, sign):
    curves = np.array([predict(rows.assign(**{column: value})) for value in values])
    assert (sign * np.diff(curves, axis=0)).min() >= -1e-12 * np.abs(curves).max()


@pytest.mark.parametrize(
    ("seed", "options"), [(0, {}), (1, {"loss": "gamma"}), (2, {"max_atoms": 4}), (3, None)]
)
def test_the_directions_hold_everywhere_against_the_data(seed, options):
    rng, directions = np.random.default_rng(seed), {"up": 1, "down": -1, 4: 1}
    X, y = contrary(rng)
    if options is None:
        model = RKBSClassifier(monotonic_cst=directions, **QUICK).fit(X, y > np.median(y))
    else:
        model = RKBSRegressor(monotonic_cst=directions, **QUICK, **options)
        model.fit(X, np.exp(y) if "loss" in options else y)
    f, rows = model.function_, pd.concat([frame(40, rng), X[:20]], ignore_index=True)
    rows["free"] *= 10 ** rng.uniform(0, 2, 60)
    values = np.sinh(np.linspace(-12, 12, 121)) / 3
    assert_monotone(f, rows, "up", values, 1)
    assert_monotone(f, rows, "down", values, -1)
    assert_monotone(f, rows, "day", pd.date_range("2019-01-01", "2024-01-01", periods=60), 1)
    assert (f(X.assign(up=1.0)) - f(X.assign(up=-1.0))).mean() > 0.2
    assert_every_form_gives(f(rows), f, rows, 0)


@pytest.mark.parametrize("options", [{}, {"refit": True}])
def test_true_directions_cost_no_accuracy_and_trends_go_on(options):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (600, 3))
    y = 2 * X[:, 0] - np.exp(X[:, 1]) * (1 + X[:, 2] ** 2) / 2
    model = RKBSRegressor(monotonic_cst=[1, -1, 0], cv=2, **options)
    model.fit(X[:300], y[:300] + 0.1 * rng.standard_normal(300))
    assert np.sqrt(np.mean((model.predict(X[300:]) - y[300:]) ** 2)) < 0.06
    J = model.function_.jacobian(X * 10 ** rng.uniform(0, 1, (600, 1)))[:, 0]
    assert (J * [1, -1, 0]).min() >= 0
    if not options:
        # What goes on is the trend of the mean over the rows, and beyond the margin each row's.
        at = {x: model.predict(np.insert(X[:, 1:], 0, x, axis=1)) for x in (0, 1.5, 2.5)}
        assert np.mean(at[2.5] - at[0]) == pytest.approx(5, rel=0.1)
        assert at[2.5] - at[1.5] == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("effect", [5, -5])
def test_a_rare_flag_is_taken_up_only_in_its_direction(effect):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal((6000, 2)), np.arange(6000) < 8])
    y = np.sin(X[:, 0]) + effect * X[:, 2] + 0.3 * rng.standard_normal(6000)
    model = RKBSRegressor(monotonic_cst={2: 1}, widths=(1,), cv=2).fit(X, y)
    low, high = model.predict([[0, 0, 0], [0, 0, 1]])
    assert high >= low
    assert high - low == pytest.approx(max(effect, 0), abs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": {"kind": 1}}, "Column 'kind', which is categorical"),
        ({"monotonic_cst": {"upp": 1}}, "'upp', which is no name"),
        ({"monotonic_cst": {"up": 1, 0: -1}}, "twice"),
        ({"monotonic_cst": {"up": 2}}, "1, 0 or -1"),
        ({"monotonic_cst": [1, 0]}, "each of the 5 columns"),
        ({"monotonic_cst": {"up": 1}, "activation": "silu"}, "'silu'"),
    ],
)
def test_bad_directions_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        RKBSRegressor(**options).fit(*contrary(np.random.default_rng(0)))


def test_three_classes_have_no_direction():
    with pytest.raises(ValueError, match="two classes"):
        RKBSClassifier(monotonic_cst=[1]).fit(np.arange(9.0)[:, None], np.arange(9) % 3)


def test_a_number_that_is_one_columns_name_and_anothers_position_is_refused():
    X = pd.DataFrame(np.eye(3), columns=[1, 2, 3])
    with pytest.raises(ValueError, match="one column's name and another's position"):
        RKBSRegressor(monotonic_cst={1: -1}).fit(X, [0, 1, 2])
