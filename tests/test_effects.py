"""What plot.effects draws for functions whose dependence on each column is known."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rkbs
from rkbs.estimators import RKBSRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

ZONE = "America/New_York"


@pytest.fixture(autouse=True)
def _no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def dates(end, step, zone=None):
    return pd.DataFrame({"t": pd.date_range("2020-01-01", end, freq=step, tz=zone)})


def years(t):
    return np.asarray((t - np.datetime64("2020-01-01")) / np.timedelta64(8766, "h"))


def of_clock(formula):
    """A model that applies a formula to the local time in the first column of any table."""

    def model(X):
        column = X[:, 0] if isinstance(X, np.ndarray) else X["t"]
        if isinstance(column, pa.ChunkedArray | pl.Series):
            column = column.to_pandas()
        return np.asarray(formula(pd.DatetimeIndex(column).tz_localize(None)), float)

    return model


@of_clock
def shop(t):
    open_now, weekend = (t.hour >= 9) & (t.hour < 17), t.day_of_week >= 5
    return 2 * open_now + 1.5 * weekend + np.sin(2 * np.pi * years(t)) + 0.7 * years(t)


def parts(model, X, **options):
    return {ax.get_title(): ax.lines[0].get_data() for ax in rkbs.plot.effects(model, X, **options)}


def ticks(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


def assert_same_shape(drawn, expected):
    """The curves differ by a constant, to within 2% of the smallest effect's range."""
    assert np.ptp(drawn - expected) < 0.03


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda X: X, id="pandas"),
        pytest.param(lambda X: X.astype(object), id="objects"),
        pytest.param(lambda X: X.mask(X.index.to_frame(name="t") % 9 == 0), id="missing"),
        pytest.param(lambda X: X.t.dt.tz_localize(None).to_numpy()[:, None], id="numpy"),
        pytest.param(pl.from_pandas, id="polars"),
        pytest.param(pa.table, id="pyarrow"),
    ],
)
def test_a_date_is_taken_apart_on_its_local_clock(convert):
    drawn = parts(shop, convert(dates("2022-09-01", "7h", ZONE)))
    assert list(drawn) == ["trend", "time of day", "day of the week", "time of year"]
    (t, trend), (hours, daily), (days, weekly), (months, yearly) = drawn.values()
    assert_same_shape(trend, 0.7 * years(t))
    assert_same_shape(daily, 2 * ((hours >= 9) & (hours < 17)))
    assert_same_shape(weekly, 1.5 * (days >= 5))
    assert_same_shape(yearly, np.sin(2 * np.pi * months / 12))


@pytest.mark.parametrize(
    ("X", "cycles"),
    [
        (dates("2020-01-01 20:00", "min"), []),
        (dates("2020-01-05", "h"), ["time of day"]),
        (dates("2020-03-01", "25h"), ["time of day", "day of the week"]),
        (pl.from_pandas(dates("2020-09-01", "D")).cast(pl.Date), ["day of the week"]),
        (dates("2024-01-01", "7D"), ["time of year"]),
        (dates("2050-01-01", "YS"), []),
    ],
)
def test_only_cycles_that_the_data_have_are_drawn(X, cycles):
    assert list(parts(shop, X))[1:] == cycles


def test_only_times_that_the_data_have_are_drawn():
    X = dates("2020-03-01", "h")
    _, daily, weekly = rkbs.plot.effects(
        shop, X[X.t.dt.hour.between(7, 12) & (X.t.dt.day_of_week < 6)]
    )
    assert daily.lines[0].get_xdata().tolist() == [7, 8, 9, 10, 11, 12]
    assert ticks(weekly) == ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat"]


@pytest.mark.parametrize("end", ["2020-01-04", "2020-01-20", "2022-02-01", "2025-01-01"])
@pytest.mark.parametrize(
    "trend", [lambda x: 30 * x, np.square, lambda x: x > 1.3, lambda x: x > 0.03]
)
def test_a_trend_is_not_taken_for_a_cycle(trend, end):
    assert len(parts(of_clock(lambda t: trend(years(t))), dates(end, "5h"))) == 1


@pytest.mark.parametrize("weekly", [lambda d: d >= 5, lambda d: np.sin(2 * np.pi * d / 7)])
def test_a_weekly_cycle_makes_no_daily_one(weekly):
    model = of_clock(lambda t: weekly(t.day_of_week + t.hour / 24))
    assert list(parts(model, dates("2020-05-01", "5h"))) == ["trend", "day of the week"]


def test_a_jump_stays_in_the_trend_and_a_month_in_the_season():
    model = of_clock(lambda t: 3 * (years(t) > 1.3) + (t.month == 12))
    (t, trend), (months, yearly) = parts(model, dates("2025-01-01", "MS")).values()
    assert_same_shape(trend, 3 * (years(t) > 1.3))
    assert_same_shape(yearly, months > 10.5)


def test_a_fitted_daily_cycle_makes_no_season():
    X = dates("2020-09-01", "13h")
    noise = 0.3 * np.random.default_rng(0).standard_normal(len(X))
    model = RKBSRegressor(widths=(1,), cv=2).fit(X, 3 * np.cos(np.pi * X.t.dt.hour / 12) + noise)
    drawn = parts(model, X)
    assert np.ptp(drawn["trend"][1]) < 0.5
    hours, daily = drawn["time of day"]
    assert np.ptp(daily - 3 * np.cos(np.pi * hours / 12)) < 1


def test_given_axes_go_to_the_columns_first():
    X = dates("2020-03-01", "h").assign(x=1.0)
    for columns, count, titles in [
        (["t", "x"], 2, ["trend", ""]),
        (["t", "x"], 3, ["trend", "", "time of day"]),
        (["t"], 5, ["trend", "time of day", "day of the week"]),
        (None, 2, ["time of day", "day of the week"]),
    ]:
        given = plt.subplots(count)[1]
        drawn = rkbs.plot.effects(shop, X, columns, given)
        assert drawn == list(given[: len(titles)])
        assert [ax.get_title() for ax in drawn] == titles
    with pytest.raises(ValueError, match="1 axes, for 2 columns"):
        rkbs.plot.effects(shop, X, ["t", "x"], plt.subplots()[1])


SIZES = ["small", "medium", "large"]


@pytest.mark.parametrize(
    ("levels", "column"),
    [
        (SIZES, lambda v: pd.Categorical(v, SIZES, ordered=True)),
        (SIZES, lambda v: pd.Categorical(v, SIZES)),
        (SIZES, lambda v: pl.Series(v, dtype=pl.Enum(SIZES))),
        (SIZES, lambda v: pa.array(pd.Categorical(v, SIZES, ordered=True))),
        (["week 1", "Week 2", "week 10"], pd.Categorical),
        (["week 1", "Week 2", "week 10"], lambda v: pl.Series(v, dtype=pl.Categorical)),
        (["-10 C", "-2 C", "0.25 C", "0.5 C", "900 C", "1,200 C"], list),
        (["0-4", "5-9", "10-14", "A-2", "A-10", "other"], list),
        ([-3, 2, 10], pd.Categorical),
        ([False, True], list),
    ],
)
def test_levels_are_in_their_declared_or_natural_order(levels, column):
    values = column([levels[n] for n in np.random.default_rng(1).integers(0, len(levels), 50)])
    table = {pl.Series: pl.DataFrame, pa.DictionaryArray: pa.table}.get(type(values), pd.DataFrame)
    (ax,) = rkbs.plot.effects(
        lambda X: [levels.index(each) for each in np.asarray(X["level"])], table({"level": values})
    )
    assert ticks(ax) == [str(level) for level in levels]
    assert ax.lines[0].get_ydata().tolist() == list(range(len(levels)))


@pytest.mark.parametrize("classes", [["no", "yes"], ["_a", "b", "c"]])
def test_two_classes_have_one_curve_and_more_have_one_each(classes):
    X = np.linspace(0, 1, 60)[:, None]
    model = make_pipeline(StandardScaler(), LogisticRegression())
    model.fit(X, np.repeat(classes, 60 // len(classes)))
    (ax,) = rkbs.plot.effects(model, X)
    chances = model.predict_proba(ax.lines[0].get_xdata()[:, None])
    if len(classes) == 2:
        assert (ax.get_ylabel(), ax.get_legend()) == ("probability of yes", None)
        chances = chances[:, 1:]
    else:
        assert [text.get_text() for text in ax.get_legend().get_texts()] == classes
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], chances.T)


def test_a_common_far_value_does_not_hide_the_curve():
    X = pd.DataFrame({"x": np.append([999999.0] * 10, np.linspace(-2, 2, 190))})
    (panel,) = rkbs.plot.effects(lambda table: table["x"].clip(-3, 3) ** 2, X)
    x, y = panel.lines[0].get_data()
    assert 1.9 < np.abs(x).max() <= 2
    np.testing.assert_allclose(y, x**2)


def test_numbers_that_the_model_takes_for_names_are_drawn_as_levels():
    X = pd.DataFrame({"zip": [10001, 60601, 94305] * 20})
    model = RKBSRegressor(0.1, 2.0, widths=(1,), categorical=["zip"]).fit(X, 1.0 * (X.zip == 60601))
    (panel,) = rkbs.plot.effects(model, X)
    assert [label.get_text() for label in panel.get_xticklabels()] == ["10001", "60601", "94305"]
