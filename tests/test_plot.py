import matplotlib.pyplot as plt
import numpy as np
import pytest
import rkbs
from reference import data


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


def test_convergence_and_paths():
    X, Y = data(40, 3)
    solutions = rkbs.path(rkbs.Space(3), X, Y, n_lams=3)
    assert "estimated" in rkbs.plot.convergence(solutions[-1]).get_title()
    assert list(rkbs.plot.path(solutions).lines[0].get_xdata()) == [each.lam for each in solutions]
    model = rkbs.estimators.RKBSRegressor(widths=(1,), cv=2).fit(X, Y)
    assert rkbs.plot.path(model).lines[-1].get_xdata() == [model.lam_]
