"""Independent answers in plain NumPy, and the promises that every result must keep."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import rkbs

ACTIVATIONS = ["relu", rkbs.LeakyReLU(0.2), "sigmoid", "tanh", "silu", "softplus"]
ACTIVATIONS += ["gelu", "elu", "sin", "relu2"]
OPTIMA = json.loads(Path(__file__).with_name("optima.json").read_text())


def activate(activation, z):
    if isinstance(activation, rkbs.LeakyReLU):
        return np.where(z > 0, z, activation.slope * z)
    sigmoid = np.exp(-np.logaddexp(0, -z))
    values = {"relu": np.maximum(z, 0), "tanh": np.tanh(z), "softplus": np.logaddexp(0, z)}
    if activation == "gelu":
        return z * np.vectorize(math.erfc)(-z / math.sqrt(2)) / 2
    values |= {"sin": np.sin(z), "relu2": np.maximum(z, 0) ** 2}
    values |= {"elu": np.maximum(z, 0) + np.expm1(np.minimum(z, 0))}
    return (values | {"sigmoid": sigmoid, "silu": z * sigmoid})[activation]


def space(inputs, outputs, widths, activation, weight):
    """With a polynomial weight that is steep enough for the squared ReLU's growth."""
    if activation == "relu2" and isinstance(weight, rkbs.Polynomial):
        weight = rkbs.Polynomial(weight.power + 2 ** len(widths), weight.scale)
    return rkbs.Space(inputs, outputs, widths, activation, weight)


def network(layers, activation, X):
    for W, b in layers[:-1]:
        X = activate(activation, X @ W.T + b)
    return X @ layers[-1][0].T + layers[-1][1]


def rho(weight, theta):
    n = np.sum(np.square(theta), axis=-1) / weight.scale**2
    return np.exp(-n) if isinstance(weight, rkbs.Gaussian) else (1 + n) ** -weight.power


def kernel(space, X, thetas):
    """Reads theta by the documented layout, not by the library's own unpack."""
    sizes = [space.inputs, *space.widths, space.outputs]
    values = np.empty((len(thetas), len(X), space.outputs))
    for i, theta in enumerate(thetas):
        layers, at = [], 0
        for columns, rows in zip(sizes, sizes[1:], strict=False):  # noqa: RUF007
            W = theta[at : at + rows * columns].reshape(rows, columns)
            layers.append((W, theta[at + W.size : at + W.size + rows]))
            at += W.size + rows
        values[i] = network(layers, space.activation, X) * rho(space.weight, theta)
    return values


def evaluate(f, X):
    return np.tensordot(f.coefficients, kernel(f.space, X, f.thetas), 1) + f.intercept


def differences(function, x, step=1e-6):
    """Central differences in the last axis of x, which become the last axis of the result."""
    steps = step * np.eye(x.shape[-1])
    return np.stack([(function(x + h) - function(x - h)) / (2 * step) for h in steps], axis=-1)


def data(rows, inputs, outputs=1, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, inputs))
    Y = np.sin(X @ rng.standard_normal((inputs, outputs))) + 0.3 * X[:, :1] ** 2
    return X, Y + noise * rng.standard_normal(Y.shape)


def random_function(space, atoms=7, seed=0, **scalings):
    rng = np.random.default_rng(seed)
    coefficients, intercept = rng.standard_normal(atoms), rng.standard_normal(space.outputs)
    return rkbs.Expansion(
        space, space.sample(atoms, seed=seed), coefficients, intercept, **scalings
    )


def solve_case(case, widths=None, **options):
    X, Y = np.array(case["X"]), np.array(case["Y"])
    space = rkbs.Space(X.shape[1], Y.shape[1], widths or case["widths"], case["activation"])
    options["intercept"] = case["intercept"]
    if case["problem"] == "interpolate":
        return rkbs.interpolate(space, X, Y, **options)
    return rkbs.regularize(space, X, Y, case["lam"], case["problem"], **options)


def assert_same_bits(first, second):
    assert first.objective == second.objective
    np.testing.assert_array_equal(first.function.thetas, second.function.thetas)
    np.testing.assert_array_equal(first.function.coefficients, second.function.coefficients)
    np.testing.assert_array_equal(first.dual, second.dual)


def assert_sparse(solution, X):
    """At most t * m atoms, none dead and no two alike."""
    f = solution.function
    values = kernel(f.space, X, f.thetas).reshape(len(f.thetas), X.shape[0] * f.space.outputs)
    assert len(values) <= values.shape[1]
    assert np.all(f.coefficients != 0)
    unit = values / np.linalg.norm(values, axis=1, keepdims=True)
    distances = np.linalg.norm(unit[:, None] - unit, axis=2) + np.eye(len(unit))
    assert distances.min(initial=1) > 1e-11


def assert_theorem_16(solution, X, Y):
    f, Y = solution.function, np.reshape(Y, (len(X), -1))
    C = solution.dual.reshape(Y.shape)
    assert np.abs(evaluate(f, X) - Y).max() <= 1e-8 * np.abs(Y).max()
    assert solution.objective == pytest.approx(np.abs(f.coefficients).sum(), rel=1e-12)
    assert solution.dual_objective == pytest.approx(np.sum(C * Y), rel=1e-7)
    g = np.tensordot(kernel(f.space, X, f.thetas), C, 2)
    assert np.abs(g).max(initial=0) <= 1 + 1e-7
    slack = np.sum(np.abs(f.coefficients) - f.coefficients * g)
    assert slack <= (solution.gap + 1e-7) * f.total_variation
    assert_sparse(solution, X)


def messy(rows):
    """A frame with every kind of column, and a target whose noise is 0.2."""
    import pandas as pd

    rng = np.random.default_rng(0)
    size, colour, shop = (
        rng.lognormal(0, 0.7, rows),
        rng.integers(0, 4, rows),
        rng.integers(0, 15, rows),
    )
    day, member, gap = rng.integers(0, 1000, rows), rng.random(rows) < 0.3, rng.random(rows) < 0.1
    frame = pd.DataFrame(
        {
            "size": np.where(gap, np.nan, size),
            "colour": np.array(["red", "$green$", "blue", None])[colour],
            "shop": 100 + shop,
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D"),
            "member": member,
            "useless": rng.integers(0, 9, rows),
            "note": [f"order {n}" for n in range(rows)],
            "empty": np.nan,
        }
    )
    y = np.where(gap, 2, 1.5 * np.log(size)) + np.array([0, 1, -1, 2])[colour] + 0.5 * np.sin(shop)
    return frame, y + np.sin(2 * np.pi * day / 365.25) + member + 0.2 * rng.standard_normal(rows)
