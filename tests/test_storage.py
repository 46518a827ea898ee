import copy
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
import rkbs
from reference import data, random_function

SPACE = rkbs.Space(2, 1, (3, 2), rkbs.LeakyReLU(0.2), rkbs.Polynomial(2.5, 1.5))
VERSION_1 = Path(__file__).with_name("version_1.npz")


def assert_equal(f, g):
    assert (f.space, f.vector) == (g.space, g.vector)
    for name in (
        "thetas",
        "coefficients",
        "intercept",
        "input_shift",
        "input_scale",
        "output_scale",
    ):
        np.testing.assert_array_equal(getattr(f, name), getattr(g, name))


@pytest.mark.parametrize(
    "f",
    [
        random_function(SPACE, input_shift=[1, 2], input_scale=3, output_scale=4, vector=True),
        rkbs.Expansion(rkbs.Space(2, 3, (), "tanh"), [], []),
    ],
)
def test_round_trips(f, tmp_path):
    f.save(tmp_path / "modèle")
    assert [path.name for path in tmp_path.iterdir()] == ["modèle"]
    f(np.ones((1, 2)))
    for other in (rkbs.load(tmp_path / "modèle"), pickle.loads(pickle.dumps(f)), copy.deepcopy(f)):
        assert_equal(f, other)


def test_version_1_opens_whole():
    f, X = rkbs.load(VERSION_1), data(5, 2)[0]
    thetas = np.arange(40).reshape(2, 20) / 40 - 0.4
    scalings = {"input_shift": [1, -1], "input_scale": [2, 4], "output_scale": 3}
    assert_equal(f, rkbs.Expansion(SPACE, thetas, [2, -5], 0.5, vector=True, **scalings))
    K = reference.kernel(SPACE, (X - [1, -1]) / [2, 4], thetas)[:, :, 0]
    np.testing.assert_allclose(f(X), 0.5 + 3 * (2 * K[0] - 5 * K[1]))


def test_version_2_opens_whole():
    f, x = rkbs.load(VERSION_1.with_name("version_2_expansion.npz")), np.array([-3.0, 1, 9])
    np.testing.assert_allclose(f(x), 2 * np.exp(-2.25) * np.clip(x + 0.5, 0, 6), atol=1e-9)
    blend, days = rkbs.load(VERSION_1.with_name("version_2_blend.npz")), np.arange(4)
    rows = {
        "size": [2, 4, None, 10],
        "colour": ["red", "blue", "new", None],
        "day": days.astype("M8[D]"),
    }
    expected = (
        3 + np.array([2, 3, 7, 6]) + 0.5 * (days + 1) + np.exp(np.sin(2 * np.pi * days / 7 + 1))
    )
    np.testing.assert_allclose(blend(rows), expected)
    np.testing.assert_allclose(blend.std(rows), 3)
    np.testing.assert_allclose(blend.interval(rows, 0.5), expected[:, None] + np.log([1 / 9, 9]))


def test_version_2_keeps_its_waves_in_utc_and_its_levels_as_they_were_spelled():
    """The last rkbs that wrote version 2 made the file, and computed the values from it."""
    noted = json.loads(VERSION_1.with_name("version_2_frame.json").read_text())
    rows = pd.DataFrame(noted["rows"])
    rows["time"] = pd.to_datetime(rows["time"], unit="s", utc=True).dt.tz_convert("US/Eastern")
    old = rkbs.load(VERSION_1.with_name("version_2_frame.npz"))
    old.save(again := io.BytesIO())
    for f in (old, rkbs.load(again)):
        assert set(f.levels["town"]) == {"Malm\u00f6", "Malm\u00f6 ", "Malmo\u0308", "York", " "}
        np.testing.assert_allclose(f(rows), noted["values"], rtol=1e-12)


@pytest.mark.parametrize("name", ["version_2_intervals", "version_3_intervals"])
def test_intervals_stay_as_they_were_saved(name):
    """The rkbs that wrote each file computed the values from it. Version 2 is from a release.

    The rows have a NaN, a new level, a value between two doses, 999999, and a later date.
    """
    noted = json.loads(VERSION_1.with_name(f"{name}.json").read_text())
    rows = pd.DataFrame(noted["rows"])
    rows["day"] = pd.to_datetime(rows["day"])
    old = rkbs.load(VERSION_1.with_name(f"{name}.npz"))
    old.save(again := io.BytesIO())
    for f in (old, rkbs.load(again), pickle.loads(pickle.dumps(old))):
        np.testing.assert_allclose(f(rows), noted["values"], rtol=1e-9)
        np.testing.assert_allclose(f.std(rows), noted["std"], rtol=1e-9)
        np.testing.assert_allclose(f.interval(rows, 0.8), noted["interval"], rtol=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        {"extrapolation": {"dates": [99]}},
        {"grid": [{"base": 99, "knots": 5}]},
        {"members": {"count": 1, "owners": [0]}},
        {"imputation": {"draws": 3}},
    ],
    ids=str,
)
def test_a_damaged_spread_is_refused(change):
    members = dict(np.load(VERSION_1.with_name("version_3_intervals.npz")))
    header = json.loads(str(members["header"]))
    header["spread"] |= change
    np.savez(file := io.BytesIO(), **members | {"header": json.dumps(header)})
    with pytest.raises(ValueError, match="not a function saved by rkbs"):
        rkbs.load(file)


def test_version_3_opens_whole():
    """The model was fitted to 4 in Malmö, 2 for the larger dose, 1 for the odd code, and a sine
    of the time of day in New York. The times below are 6:00 and 12:00 there."""
    f = rkbs.load(VERSION_1.with_name("version_3_frame.npz"))
    rows = {
        "town": ["MALMÖ", "York "],
        "dose": [0.1, 0.3],
        "code": [2**60 + 1, 2**60],
        "time": pd.to_datetime(["2022-07-01 10:00", "2022-07-01 16:00"], utc=True),
    }
    np.testing.assert_allclose(f(rows), [4 + 0 + 1 + 1, 0 + 2 + 0 + 0], atol=0.01)
    np.testing.assert_allclose(f(rows), [6.002897444231477, 1.9999001250005035], rtol=1e-12)


@pytest.mark.parametrize("name", ["classes", "counts", "quantiles"])
def test_version_3_keeps_labels_links_and_quantiles(name):
    """The rkbs that wrote each file computed the noted results from it."""
    noted = json.loads(VERSION_1.with_name("version_3_outputs.json").read_text())
    f, rows = rkbs.load(VERSION_1.with_name(f"version_3_{name}.npz")), noted["rows"]
    options = {"offset": noted["offset"]} if name == "counts" else {}
    np.testing.assert_allclose(f(rows, **options), noted[name], rtol=1e-9)
    if name == "classes":
        assert f.classes.tolist() == ["high", "low"]


@pytest.mark.parametrize(
    "change",
    [{"aliases": [["x", 99]]}, {"levels": [1, 2]}, {"precision": "O"}, {"transitions": 3}],
    ids=str,
)
def test_a_damaged_column_is_refused(change):
    members = dict(np.load(VERSION_1.with_name("version_3_frame.npz")))
    header = json.loads(str(members["header"]))
    header["columns"][0] |= change
    np.savez(file := io.BytesIO(), **members | {"header": json.dumps(header)})
    with pytest.raises(ValueError, match="not a function saved by rkbs"):
        rkbs.load(file)


def test_solutions_pickle():
    solution = rkbs.regularize(rkbs.Space(3), *data(12, 3), 0.1, rkbs.Huber(0.5))
    for other in (pickle.loads(pickle.dumps(solution)), copy.deepcopy(solution)):
        reference.assert_same_bits(solution, other)
        assert rkbs.prove(other).gap <= 1e-3


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    f = random_function(SPACE)
    f.save(tmp_path / "f.npz")

    def fail(file, **arrays):
        file.write(b"PK")
        raise OSError("disk full")

    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="disk full"):
        (2 * f).save(tmp_path / "f.npz")
    assert len(list(tmp_path.iterdir())) == 1
    assert_equal(f, rkbs.load(tmp_path / "f.npz"))


def rewritten(path, header=(), **arrays):
    contents = dict(np.load(VERSION_1))
    contents["header"] = json.dumps(json.loads(str(contents["header"])) | dict(header))
    np.savez(
        path, **{name: value for name, value in (contents | arrays).items() if value is not None}
    )
    return path


def test_files_that_are_refused(tmp_path):
    path, whole = tmp_path / "f.npz", VERSION_1.read_bytes()
    for contents in [whole[:size] for size in range(0, len(whole), 97)] + [b"x,y\n1,2\n"]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="truncated"):
            rkbs.load(path)
    for changes in [
        {"header": {"format": "other"}},
        {"header": {"widths": [10**9, 10**9]}},
        {"thetas": None},
        {"coefficients": np.array([1, np.nan])},
        {"coefficients": np.array([1, None])},
    ]:
        with pytest.raises(ValueError, match="not a function saved by rkbs"):
            rkbs.load(rewritten(path, **changes))
    with pytest.raises(ValueError, match="Upgrade"):
        rkbs.load(rewritten(path, {"version": 4}))


def test_absurd_sizes_are_refused_before_allocation(tmp_path):
    path, member = rewritten(tmp_path / "f.npz", {"atoms": 10**7}, thetas=None), io.BytesIO()
    declaration = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 20)}
    np.lib.format.write_array_header_1_0(member, declaration)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("thetas.npy", member.getvalue())
    with pytest.raises(ValueError, match="declares the shape"):
        rkbs.load(path)


def test_arrays_that_arrive_misaligned_work():
    """As Dask unpickles them. A misaligned load shows under the sanitizers."""
    solution, buffers = rkbs.regularize(rkbs.Space(2), *data(12, 2), 0.1), []
    message = pickle.dumps((solution, solution.dual_function), 5, buffer_callback=buffers.append)
    shifted = [memoryview(b"x" + bytes(buffer))[1:] for buffer in buffers]
    other, g = pickle.loads(message, buffers=shifted)
    assert not other.dual.flags.aligned
    np.testing.assert_array_equal(other.function(g.X), solution.function(g.X.copy()))
    assert rkbs.prove(other).objective == rkbs.prove(solution).objective
    np.testing.assert_array_equal(g(other.pool), solution.dual_function(solution.pool))


def test_no_flipped_bit_loads_as_other_numbers():
    """The thetas are longer than what zipfile reads ahead, so their end must be sought."""
    f = random_function(SPACE, 30)
    f.save(buffer := io.BytesIO())
    whole, refused = buffer.getvalue(), 0
    start = whole.index(b"thetas.npy")
    for place in [*range(start - 30, start + 200), *range(len(whole) - 450, len(whole))]:
        for bit in range(8):
            damaged = bytearray(whole)
            damaged[place] ^= 1 << bit
            try:
                loaded = rkbs.load(io.BytesIO(damaged))
            except ValueError:
                refused += 1
            else:
                assert_equal(f, loaded)
    assert refused > 2000
