"""A user's activation or weight, and weights with several scales."""

import io
import math
import pickle

import cvxpy as cp
import numpy as np
import onnxruntime
import pytest
import reference
import rkbs
from reference import data, differences, random_function

FUNCTIONS = {
    "mish": lambda z: z * np.tanh(np.logaddexp(0, z)),
    "snake": lambda z: z + np.sin(z) ** 2,
    "relu6": lambda z: np.clip(z, 0, 6),
    "absolute": np.abs,
    "cube": lambda z: z**3,
    "bell": lambda z: np.exp(-(z**2)),
    "naive softplus": lambda z: np.log(1 + np.exp(z)),
}
WEIGHTS = {  # each with its formula, of thetas in columns
    "layers": (rkbs.Gaussian((2, 0.7)), lambda t: np.exp(-np.power([2, 2, 0.7, 0.7], -2) @ t**2)),
    "biases": (rkbs.Gaussian(2, 0.8), lambda t: np.exp(-np.power([2, 0.8, 2, 0.8], -2) @ t**2)),
    "laplace": (rkbs.Radial(lambda r: np.exp(-r)), lambda t: np.exp(-np.linalg.norm(t, axis=0))),
}


def values(activation, z):
    """Of one unit, by way of the kernel."""
    space, theta = rkbs.Space(1, activation=activation), [1, 0, 1, 0]
    return space.kernel(z, theta)[0, :, 0] / space.weight_of(theta)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_activation_equals_its_function(name):
    activation = rkbs.Activation(FUNCTIONS[name])
    for size in (1e-3, 1, 10, 100):
        z = np.random.default_rng(0).uniform(-size, size, 5000)
        expected = FUNCTIONS[name](z)
        assert np.abs(values(activation, z) - expected).max() < 1e-9 * max(
            1, np.abs(expected).max()
        )


def test_beyond_the_data_comes_the_right_value_or_an_error():
    far = np.array([-1e8, 1e8])
    np.testing.assert_allclose(values(rkbs.Activation(FUNCTIONS["mish"]), far), [0, 1e8], atol=1e-3)
    sine = rkbs.Activation(np.sin, np.cos)
    with pytest.raises(ValueError, match="Standardise X"):
        values(sine, far)
    with pytest.raises(ValueError, match="Standardise X"):
        rkbs.regularize(rkbs.Space(1, activation=sine), 1e5 * data(9, 1)[0], np.arange(9), 0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.sqrt], "NaN"),
        ([np.sum], "shape"),
        ([math.tanh], "each entry"),
        ([np.sign], "discontinuous at about 0"),
        ([lambda z: z + (z > 0.3)], "discontinuous at about 0.3"),
        ([lambda z: np.abs(z - 0.3)], "kink at about 0.3"),
        ([lambda z: np.tanh(z.astype("f4"))], "float64|discontinuous"),
        ([np.exp], "grows too fast"),
        ([lambda z: np.exp(z / 20)], "grows too fast"),
        ([np.tanh, np.cos], "derivative"),
        (["tanh"], "takes a function"),
    ],
)
def test_a_function_that_will_not_do(arguments, message):
    with pytest.raises(ValueError, match=message):
        rkbs.Activation(*arguments)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rkbs.Radial(lambda r: 1 + 0 * r), r"\(17\)"),
        (lambda: rkbs.Radial(lambda r: np.maximum(1 - r, 0)), "positive"),
        (lambda: rkbs.Radial(lambda r: np.exp(-r) * (1.1 + np.cos(5 * r))), "decreasing"),
        (lambda: rkbs.Radial(lambda r: np.nan * r), "positive"),
        (lambda: rkbs.Space(1, weight=rkbs.Radial(lambda r: 1 / (1 + r**2))), r"\(17\)"),
        (lambda: rkbs.Space(1, weight=rkbs.Radial(lambda r: 0.1 + np.exp(-r))), r"\(17\)|decay"),
        (lambda: rkbs.Space(1, 1, (1, 1), "relu2", rkbs.Polynomial(3.5)), r"\(17\)"),
        (
            lambda: rkbs.Space(1, 1, (1,), rkbs.Activation(FUNCTIONS["cube"]), rkbs.Polynomial(2)),
            r"\(17\)",
        ),
        (lambda: rkbs.Space(1, weight=rkbs.Gaussian((1, 1, 1))), "each of the 2 layers"),
    ],
)
def test_a_weight_that_will_not_do(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("own", "built_in"),
    [
        ({"activation": rkbs.Activation(np.tanh)}, {"activation": "tanh"}),
        ({"activation": rkbs.Activation(lambda z: np.maximum(z, 0))}, {}),
        ({"weight": rkbs.Radial(lambda r: np.exp(-(r**2)))}, {}),
        ({"weight": rkbs.Radial(lambda r: (1 + r**2) ** -3)}, {"weight": rkbs.Polynomial(3)}),
        ({"weight": rkbs.Gaussian([1, 1, 1], 1)}, {}),
    ],
)
def test_a_copy_of_a_built_in_piece_gives_its_objective(own, built_in):
    X, Y = data(15, 2)
    first, second = (
        rkbs.regularize(rkbs.Space(2, 1, (2, 2), **pieces), X, Y, 0.02, tol=1e-4).objective
        for pieces in (own, built_in)
    )
    assert first == pytest.approx(second, rel=1e-4)


def exhaustive(activate, rho, x, y, lam):
    """A lasso over a grid of whole thetas, which is refined around the atoms in use."""
    rng = np.random.default_rng(0)
    thetas = 1.5 * rng.standard_normal((4, 100))
    for size in np.tile(np.geomspace(0.5, 1e-3, 8), 4):
        columns = lambda t: (t[2] * activate(t[0] * x[:, None] + t[1]) + t[3]) * rho(t)  # noqa: E731
        beta = cp.Variable(thetas.shape[1])
        residual = y - columns(thetas) @ beta
        optimum = cp.Problem(
            cp.Minimize(cp.sum_squares(residual) / 2 + lam * cp.norm1(beta))
        ).solve(cp.CLARABEL)
        used = thetas[:, np.argsort(-np.abs(beta.value))[:20]]
        near = used[:, :, None] + size * rng.standard_normal((4, 20, 1000))
        near[:, :, :100] = 1.5 * rng.standard_normal((4, 20, 100))
        heights = np.abs(residual.value @ columns(near.reshape(4, -1))).reshape(20, -1)
        best = np.argsort(-heights, axis=1)[:, :4]
        thetas = np.hstack([used, np.take_along_axis(near, best[None], 2).reshape(4, -1)])
    return optimum


@pytest.mark.parametrize(
    ("activation", "weight"),
    [(name, None) for name in ("gelu", "elu", "sin", "relu2", "snake", "relu6")]
    + [(activation, weight) for activation in ("relu", "tanh") for weight in WEIGHTS],
)
def test_one_input_agrees_with_an_exhaustive_search(activation, weight):
    X, Y = data(7, 1, noise=0.4)
    weight, rho = WEIGHTS.get(weight, (rkbs.Gaussian(2), lambda t: np.exp(-(t**2).sum(axis=0) / 4)))
    activate = FUNCTIONS.get(activation, lambda z: reference.activate(activation, z))
    space = rkbs.Space(
        1, 1, (1,), rkbs.Activation(activate) if activation in FUNCTIONS else activation, weight
    )
    solution = rkbs.regularize(space, X, Y, 0.03, tol=1e-5)
    np.testing.assert_allclose(
        space.weight_of(solution.function.thetas), rho(solution.function.thetas.T)
    )
    optimum = exhaustive(activate, rho, X[:, 0], Y[:, 0], 0.03)
    assert solution.objective == pytest.approx(optimum, rel=1e-4)
    if isinstance(space.activation, rkbs.Activation) or isinstance(weight, rkbs.Radial):
        with pytest.raises(ValueError, match=r"Activation|Radial"):
            rkbs.prove(solution)
    else:
        assert optimum * (1 - 2e-3) < rkbs.prove(solution).dual_objective <= optimum


SPACES = [
    rkbs.Space(2, 2, (3, 2), rkbs.Activation(FUNCTIONS["snake"]), rkbs.Gaussian((1, 2, 3), 0.5)),
    rkbs.Space(2, 1, (3,), rkbs.Activation(FUNCTIONS["relu6"]), WEIGHTS["laplace"][0]),
    rkbs.Space(2, 1, (3, 2), "relu", rkbs.Gaussian(1, (1, 2, 3))),
]


@pytest.mark.parametrize("space", SPACES)
def test_gradients_files_and_exports(space):
    f, (X, C) = random_function(space), data(9, 2, space.outputs)
    g = space.dual_function(X, C)
    np.testing.assert_allclose(g.gradient(f.thetas), differences(g, f.thetas), atol=1e-6)
    f.save(file := io.BytesIO())
    for other in (rkbs.load(file), pickle.loads(pickle.dumps(f))):
        assert other.space == space
        np.testing.assert_array_equal(other(X), f(X))
    f.to_onnx(file := io.BytesIO(), "f8")
    (exported,) = onnxruntime.InferenceSession(file.getvalue()).run(None, {"X": X})
    np.testing.assert_allclose(exported, f(X), atol=1e-12)
    torch = pytest.importorskip("torch")
    np.testing.assert_allclose(f.to_torch()(torch.tensor(X)).detach(), f(X), atol=1e-12)
