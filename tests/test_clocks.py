"""The cycles of a zoned date follow the local clock of the zone that it had in training."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from exports import assert_every_form_gives, run_onnx
from rkbs.estimators import RKBSRegressor

QUICK = {"lam": 0.01, "scale": 2.0, "widths": (1,), "tol": 0.1}
HALF_HOUR_EAST = datetime.timezone(datetime.timedelta(hours=5, minutes=30))
ZONES = ["America/New_York", "dateutil/Europe/Dublin", "Australia/Lord_Howe", HALF_HOUR_EAST, "UTC"]


def cycle(times):
    """A daily cycle by the clock that the times show. One hour moves it by up to 0.26."""
    return np.sin([2 * np.pi * (time.hour + time.minute / 60) / 24 for time in times])


def fitted(times, convert=pd.DataFrame):
    return RKBSRegressor(**QUICK).fit(convert({"t": times}), cycle(times)).function_


def january(zone):
    return pd.date_range("2022-01-10", periods=120, freq="h", tz=zone)


@pytest.mark.parametrize("zone", ZONES, ids=str)
def test_a_cycle_learned_in_january_holds_in_july_in_every_form(zone):
    f, july = fitted(january(zone)), pd.date_range("2022-07-10", periods=24, freq="h", tz=zone)
    for asked_in in (zone, "Asia/Tokyo"):
        assert_every_form_gives(
            cycle(july), f, pd.DataFrame({"t": july.tz_convert(asked_in)}), 0.05
        )


@pytest.mark.parametrize(
    "convert",
    [
        lambda columns: pl.from_pandas(pd.DataFrame(columns)),
        lambda columns: pa.table(pd.DataFrame(columns)),
        lambda columns: pd.DataFrame(columns, dtype="category"),
        lambda columns: pd.DataFrame({"t": columns["t"].to_pydatetime()}, dtype=object),
    ],
)
def test_every_container_tells_its_zone(convert):
    july = pd.date_range("2022-07-10", periods=24, freq="h", tz="Europe/Paris")
    f = fitted(january("Europe/Paris"), convert)
    np.testing.assert_allclose(f({"t": july}), cycle(july), atol=0.05)


@pytest.mark.parametrize("year", [1950, 2022, 2150])
def test_the_clock_changes_on_the_second_far_into_past_and_future(year):
    zone = "America/New_York"
    hours = pd.date_range(f"{year}-01-01", f"{year}-12-31", freq="h", tz=zone)
    changes = hours[1:][np.diff(hours.hour) % 24 != 1]
    assert len(changes) == 2
    times = changes.append(changes - pd.Timedelta(seconds=1))
    assert_every_form_gives(cycle(times), fitted(january(zone)), pd.DataFrame({"t": times}), 0.05)


def test_a_missing_date_and_the_jacobian_and_an_exported_program():
    f = fitted(january("America/New_York"))
    july = pd.date_range("2022-07-10", periods=24, freq="h", tz="America/New_York")
    second = pd.Timedelta(seconds=1)
    slopes = (f({"t": july + second}) - f({"t": july - second})) / 2
    np.testing.assert_allclose(f.jacobian({"t": july})[:, 0, 0], slopes, atol=1e-8)
    gappy = pd.DataFrame({"t": july.insert(0, pd.NaT)})
    np.testing.assert_allclose(run_onnx(f, gappy, "f8"), f(gappy), atol=1e-8)
    torch = pytest.importorskip("torch")
    numbers = torch.tensor(f.encode(gappy))
    rows = {0: torch.export.Dim.AUTO}
    program = torch.export.export(f.to_torch(), (numbers,), dynamic_shapes=[rows])
    np.testing.assert_allclose(program.module()(numbers[:7]).detach(), f(gappy[:7]), atol=1e-8)


def test_local_midnights_have_no_daily_cycle():
    days = pd.date_range("2022-03-01", periods=60, freq="D", tz="America/New_York")
    f = RKBSRegressor(**QUICK).fit(pd.DataFrame({"t": days}), days.day_of_week).function_
    assert f.features({"t": days})[0].shape[1] == 3  # The trend, and two weekly sines.


def test_fixed_offsets_that_one_zone_could_have_are_followed():
    hours = pd.date_range("2022-03-09", periods=200, freq="h", tz="America/New_York")
    parsed = [datetime.datetime.fromisoformat(hour.isoformat()) for hour in hours]
    with pytest.warns(UserWarning, match="'t' has several offsets.*follow those offsets"):
        f = fitted(parsed)
    july = pd.date_range("2022-07-10", periods=24, freq="h", tz="America/New_York")
    for times in (hours, july):
        np.testing.assert_allclose(f({"t": times}), cycle(times), atol=0.05)


def test_rows_from_several_zones_follow_utc():
    hours = january("UTC")
    mixed = [hour.tz_convert(("Asia/Tokyo", "Europe/Paris")[n % 2]) for n, hour in enumerate(hours)]
    with pytest.warns(UserWarning, match="'t' has several offsets.*follow UTC") as caught:
        model = RKBSRegressor(**QUICK).fit(pd.DataFrame({"t": mixed}), cycle(hours))
    assert caught[0].filename == __file__
    np.testing.assert_allclose(model.function_({"t": hours}), cycle(hours), atol=0.05)
