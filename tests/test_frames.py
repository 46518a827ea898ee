"""A column means the same in every library and container."""

import datetime
import tracemalloc
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from rkbs.estimators import RKBSRegressor

QUICK = {"lam": 0.01, "scale": 2.0, "widths": (1,), "tol": 0.1}
ROWS = np.arange(60)
GROUP = ROWS % 3
EFFECTS = np.array([0.0, 9.0, -9.0])

# In each column the first two groups have a value of their own, and the third is missing.
COLUMNS = {
    "text": pd.array(["a", "b", None], "string"),
    "category of text": pd.Categorical(["a", "b", None]),
    "category of integers": pd.Categorical([7, 5, None]),
    "nullable integers": pd.array([7, 5, None], "Int64"),
    "nullable booleans": pd.array([True, False, None], "boolean"),
    "bins of integers": pd.cut([1, 7, np.nan], [0, 5, 10]),
    "bins of fractions": pd.cut([1, 7, np.nan], [0.5, 5.5, 10]),
    "periods": pd.PeriodIndex(["2020-01", "2020-03", None], freq="M"),
    "category of dates": pd.Categorical(pd.to_datetime(["2020-01-01", "2020-01-02", None])),
    "zoned dates": pd.DatetimeIndex(["2020-01-01", "2020-01-02", None], tz="Asia/Tokyo"),
    "durations": pd.to_timedelta([1, 5, None], unit="h"),
}
CONTAINERS = {
    "pandas": lambda frame: frame,
    "pandas on arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda frame: frame.astype(object),
    "polars": pl.from_pandas,
    "table": pa.table,
    "chunks": lambda frame: pa.concat_tables([pa.table(frame[:7]), pa.table(frame[7:])]),
    "batch": pa.record_batch,
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_container_gives_each_group_its_own_effect(kind):
    frame = pd.DataFrame({"c": COLUMNS[kind][GROUP], "constant": 1.0})
    y = EFFECTS[GROUP]
    for convert in CONTAINERS.values():
        model = RKBSRegressor(**QUICK).fit(convert(frame), y)
        np.testing.assert_allclose(model.predict(frame), y, atol=0.3)
    f, backwards = model.function_, frame[["constant", "c"]]
    forms = [convert(backwards) for convert in CONTAINERS.values()]
    forms += [dict(backwards), {name: frame[name].array for name in frame}]
    forms += [{name: pa.array(frame[name]) for name in frame}, frame.to_numpy(object)]
    for form in forms:
        np.testing.assert_array_equal(f(form), f(frame))
    for row in range(3):
        assert f(backwards.iloc[row]) == pytest.approx(y[row], abs=0.3)


def test_a_series_is_the_only_column():
    frame = pd.DataFrame({"c": COLUMNS["category of text"][GROUP]})
    f = RKBSRegressor(**QUICK).fit(frame, EFFECTS[GROUP]).function_
    for series in (frame["c"], pl.from_pandas(frame)["c"], pa.table(frame)["c"]):
        np.testing.assert_allclose(f(series), EFFECTS[GROUP], atol=0.3)


def test_the_index_that_pyarrow_keeps_is_no_column():
    frame = pd.DataFrame({"x": ROWS / 60}).sample(frac=1, random_state=0)
    assert pa.table(frame).num_columns == 2
    model = RKBSRegressor(**QUICK).fit(pa.table(frame), frame["x"])
    assert model.feature_names_in_.tolist() == ["x"]
    np.testing.assert_array_equal(model.predict(pa.record_batch(frame)), model.predict(frame))


def test_bins_are_levels_and_a_period_is_its_start():
    months = pd.period_range("2020-01", periods=60, freq="M")
    frame = pd.DataFrame({"band": pd.cut(GROUP, [-1, 0, 2]), "month": months})
    f = RKBSRegressor(**QUICK).fit(frame, ROWS).function_
    assert f.levels == {"band": ("(0, 2]", "(-1, 0]")}
    february = datetime.datetime(2020, 2, 1, tzinfo=datetime.UTC).timestamp()
    assert f.encode(frame)[1].tolist() == [0, february]


def test_a_time_of_day_keeps_its_fraction_of_a_second():
    frame = pd.DataFrame({"t": [datetime.time(1, 0, 2, 10_000 * int(row)) for row in ROWS]})
    f = RKBSRegressor(**QUICK).fit(frame, ROWS).function_
    np.testing.assert_allclose(f.encode(frame)[:, 0], 3602 + ROWS / 100, rtol=1e-12)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("later", [1.0, "text", pd.Timestamp(0)], ids=str)
def test_an_empty_column_takes_anything_later(container, later):
    frame, convert = pd.DataFrame({"x": ROWS / 60, "empty": None}), CONTAINERS[container]
    model = RKBSRegressor(**QUICK).fit(convert(frame), frame["x"])
    assert model.function_.levels == {}
    filled = convert(frame.assign(empty=later))
    np.testing.assert_array_equal(model.predict(filled), model.predict(frame))


def test_a_warm_start_learns_from_a_column_that_was_empty():
    frame = pd.DataFrame({"x": ROWS / 60, "later": None})
    model = RKBSRegressor(**QUICK, warm_start=True).fit(frame, frame["x"])
    filled = frame.assign(later=GROUP)
    np.testing.assert_allclose(model.fit(filled, GROUP).predict(filled), GROUP, atol=0.1)


def test_the_hour_that_a_clock_repeats_is_two_hours():
    first = datetime.datetime(2022, 11, 6, 1, 30, tzinfo=zoneinfo.ZoneInfo("America/New_York"))
    frame = pd.DataFrame({"t": pd.date_range("2022-11-05", periods=60, freq="min", tz="UTC")})
    f = RKBSRegressor(**QUICK).fit(frame, ROWS).function_
    assert np.ptp(f.encode({"t": [first, first.replace(fold=1)]})) == 3600


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        dict,
        lambda columns: pl.DataFrame(columns, schema_overrides={"note": pl.Categorical}),
        lambda columns: {name: pl.Series(values) for name, values in columns.items()},
        lambda columns: [list(row) for row in zip(*columns.values(), strict=True)],
    ],
)
def test_one_long_text_costs_only_its_own_length(convert):
    frame = pd.DataFrame({"note": ["ok", "late"] * 30, "x": ROWS})
    f = RKBSRegressor(**QUICK).fit(frame, ROWS).function_
    X = convert({"note": ["ok"] * 999 + ["x" * 50_000], "x": [0.0] * 1000})
    tracemalloc.start()
    f(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6  # Padding every row would take 200 MB.
