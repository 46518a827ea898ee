import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import rkbs
from reference import data, messy
from rkbs.estimators import RKBSClassifier, RKBSRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


@pytest.fixture(autouse=True)
def _no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_function_of_one_and_two_inputs():
    X, Y = data(12, 2)
    f = rkbs.interpolate(rkbs.Space(1), X[:, 0], Y).function
    x, y = rkbs.plot.function(f, X[:, 0], Y).lines[0].get_data()
    np.testing.assert_allclose(y, f(x)[:, 0])
    ax = rkbs.plot.function(rkbs.interpolate(rkbs.Space(2), X, Y).function, X, Y)
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), X)


def test_function_draws_a_classifiers_labels_as_indicators():
    x = np.linspace(-1, 1, 30)[:, None]
    labels = np.where(x[:, 0] > 0, "up", "down")
    model = RKBSClassifier(widths=(1,), lam=0.1, scale=1.0).fit(x, labels)
    curve, points = rkbs.plot.function(model, x, labels, output=1).lines
    np.testing.assert_array_equal(points.get_ydata(), x[:, 0] > 0)
    assert curve.get_ydata()[0] < 0.5 < curve.get_ydata()[-1]


def test_convergence_and_paths():
    X, Y = data(40, 3)
    solutions = rkbs.path(rkbs.Space(3), X, Y, n_lams=3)
    assert "estimated" in rkbs.plot.convergence(solutions[-1]).get_title()
    assert list(rkbs.plot.path(solutions).lines[0].get_xdata()) == [each.lam for each in solutions]
    model = rkbs.estimators.RKBSRegressor(widths=(1,), cv=2).fit(X, Y)
    assert rkbs.plot.path(model).lines[-1].get_xdata() == [model.lam_]


def test_a_pipeline_is_drawn_in_the_units_of_its_data():
    X, Y = data(80, 1)
    X = pd.DataFrame({"$metres$": 1000 + 50 * X[:, 0]})
    pipeline = make_pipeline(StandardScaler(), RKBSRegressor(widths=(1,), cv=2)).fit(X, Y)
    for ax in (rkbs.plot.function(pipeline, X, Y), rkbs.plot.effects(pipeline, X)[0]):
        x, y = ax.lines[0].get_data()
        np.testing.assert_allclose(y, pipeline.predict(pd.DataFrame({"$metres$": x}))[:, 0])
        assert ax.get_xlabel() == r"\$metres\$"
    labels = [line.get_label() for line in rkbs.plot.path(pipeline).lines]
    assert len(set(labels)) == len(labels) > 4


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_effects_of_levels_dates_and_classes(library):
    frame, y = messy(300)
    frame = library.DataFrame({k: [None if pd.isna(v) else v for v in frame[k]] for k in frame})
    model = RKBSClassifier(widths=(1,), cv=2).fit(frame, np.where(y > 1, "_high", "low"))
    panels = {ax.get_xlabel(): ax for ax in reversed(rkbs.plot.effects(model, frame))}
    colour = panels["colour"]
    chances = {
        t.get_text(): p
        for t, p in zip(colour.get_xticklabels(), colour.lines[0].get_ydata(), strict=True)
    }
    assert chances["blue"] > chances["red"] > chances[r"\$green\$"]
    assert panels["day"].lines[0].get_xdata().dtype.kind == "M"
    assert len(colour.lines) == 1
    assert colour.get_ylabel() == "probability of low"
    colour.figure.canvas.draw()
    with pytest.raises(ValueError, match="columns"):
        rkbs.plot.effects(model, frame, ["weight"])
