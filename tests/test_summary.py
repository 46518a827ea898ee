"""What a fitted estimator says about itself."""

import re

import numpy as np
import pandas as pd
import pytest
from rkbs.estimators import RKBSClassifier, RKBSRegressor
from sklearn.exceptions import NotFittedError

QUICK = {"widths": (1,), "cv": 2}


def line_of(summary, start):
    (line,) = (line for line in summary.splitlines() if line.strip().startswith(start))
    return line


def test_it_says_how_each_column_was_read_and_how_well_the_blend_predicts():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.uniform(0, 1, 200), "site": rng.choice(["n", "s"], 200)})
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(60, size=200), "D")
    X = X.assign(key=[f"k{j}x" for j in range(200)], unit=3.0, spare=np.nan)
    y = 1000 * X["dose"] + 300 * (X["site"] == "n") + 50 * rng.standard_normal(200)
    X.loc[:9, "site"], X.loc[10, "dose"], y[10] = None, 99999, 1200
    with pytest.warns(UserWarning, match="occurs twice"):
        model = RKBSRegressor(monotonic_cst={"dose": 1}, **QUICK).fit(X, y)
    summary = model.summary()
    expected = {
        "dose": "number.*99999.*never falls",
        "site": "category of 2 levels.*missing in 5%",
        "day": "date, with inputs for weekly cycles",
        "key": "ignored: no value occurs twice",
        "unit": "ignored: it is constant",
        "spare": "ignored: it has no values",
    }
    for name, pattern in expected.items():
        assert re.search(pattern, line_of(summary, name))
    assert "sparse sum of small" in summary
    error = float(line_of(summary, "root mean squared error").split()[4])
    loss = model.cv_results_["mean_loss"][model.best_index_]
    assert error == pytest.approx(np.sqrt(2 * loss), rel=1e-2)
    assert repr(summary) == str(summary)


def test_names_and_levels_stay_text_in_a_notebook_and_a_terminal():
    name, x = "<img src=x>\n\x1b[2J", np.arange(40)
    X = pd.DataFrame({name: np.where(x % 2, "<b>&", "plain")})
    model = RKBSClassifier(**QUICK).fit(X, x % 2)
    page = model.summary()._repr_html_()
    assert "<img" not in page
    assert "&lt;b&gt;&amp;" in page
    assert page in model._repr_mimebundle_()["text/html"]
    assert "\x1b" not in model.summary()
    assert "log loss" in model.summary()


def test_a_direct_solve_has_no_held_out_loss_and_an_unfitted_model_no_summary():
    model = RKBSRegressor(0.1, 2.0)
    with pytest.raises(NotFittedError):
        model.summary()
    summary = model.fit(np.eye(3), [0, 1, 2]).summary()
    assert "100%" in summary
    assert "Held-out" not in summary
