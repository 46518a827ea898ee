import numpy as np
import pytest
import reference
import rkbs
from reference import ACTIVATIONS, data, random_function

SCALINGS = {"input_shift": [1, -2, 0], "input_scale": [2, 0.5, 1], "output_scale": [3, 0.1]}


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
@pytest.mark.parametrize("widths", [(), (2,), (5, 3, 4)], ids=str)
@pytest.mark.parametrize("rows", [1, 37])
def test_values_jacobian_and_layers(activation, widths, rows):
    space, X = rkbs.Space(3, 2, widths, activation), data(rows, 3)[0]
    f = random_function(space, 19, **SCALINGS)
    K = reference.kernel(space, (X - f.input_shift) / f.input_scale, f.thetas)
    expected = np.tensordot(f.coefficients, K, 1) * f.output_scale + f.intercept
    np.testing.assert_allclose(f(X), expected, atol=1e-12)
    np.testing.assert_allclose(f.jacobian(X), reference.differences(f, X), atol=1e-7)
    np.testing.assert_allclose(
        reference.network(f.to_layers(), activation, X), expected, atol=1e-12
    )


def test_shapes_follow_y_and_a_single_row():
    X, Y = data(6, 3)
    f, column = (rkbs.interpolate(rkbs.Space(3), X, y).function for y in (Y[:, 0], Y))
    assert (f(X).shape, column(X).shape, f.jacobian(X).shape) == ((6,), (6, 1), (6, 1, 3))
    assert (f(X[0]).shape, column(X[0]).shape, f.jacobian(X[0]).shape) == ((), (1,), (1, 3))
    assert f(X[0]) == pytest.approx(Y[0, 0])


def test_is_a_vector():
    space, X = rkbs.Space(3, 2, (2, 2), "silu"), data(9, 3)[0]
    f, g = random_function(space, seed=1), random_function(space, seed=2)
    np.testing.assert_allclose(
        (np.float64(2) * f - g / 4 + sum([f, -g]))(X), 3 * f(X) - 1.25 * g(X)
    )
    assert (f * -2).total_variation == 2 * f.total_variation
    with pytest.raises(ValueError, match="embed"):
        f + random_function(rkbs.Space(3, 2, (3, 2), "silu"))


@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
def test_embed_keeps_values_and_norm(activation):
    f, X = random_function(rkbs.Space(3, 2, (2, 3), activation)), data(9, 3)[0]
    wide = f.embed(rkbs.Space(3, 2, (4, 5), activation))
    np.testing.assert_allclose(reference.evaluate(wide, X), f(X))
    assert wide.total_variation == f.total_variation
    with pytest.raises(ValueError, match="wider"):
        wide.embed(f.space)


def random_layers(sizes, size=1.0):
    rng = np.random.default_rng(0)
    shapes = zip(sizes[1:], sizes, strict=False)
    return [
        (size * rng.standard_normal(shape), size * rng.standard_normal(shape[0]))
        for shape in shapes
    ]


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
@pytest.mark.parametrize(("hidden", "widths"), [((), ()), ((9,), (2,)), ((3, 7), (4, 2))])
def test_a_network_comes_in_unchanged(activation, hidden, widths):
    layers, X = random_layers([3, *hidden, 2], 0.4), data(9, 3)[0]
    f = rkbs.Expansion.from_layers(rkbs.Space(3, 2, widths, activation), layers)
    np.testing.assert_allclose(f(X), reference.network(layers, activation, X), atol=1e-12)


def test_a_relu_network_comes_in_at_its_weight_decay_norm():
    (W, b), (V, bias) = layers = random_layers([3, 50, 2], 30)
    f = rkbs.Expansion.from_layers(rkbs.Space(3, 2), layers, intercept=True)
    decay = np.linalg.norm(V, axis=0) @ np.hypot(np.linalg.norm(W, axis=1), b)
    assert f.total_variation == pytest.approx(2 * np.e * decay)
    np.testing.assert_array_equal(f.intercept, bias)


def test_a_solution_survives_the_trip_through_layers():
    space, (X, Y) = rkbs.Space(2, 1, (3, 2)), data(20, 2)
    f = rkbs.regularize(space, X, Y, 0.05, intercept=True).function
    back = rkbs.Expansion.from_layers(space, f.to_layers(), intercept=True)
    np.testing.assert_allclose(back(X), f(X), atol=1e-12)
    assert back.total_variation <= f.total_variation * (1 + 1e-9)


def test_networks_that_cannot_come_in():
    with pytest.raises(ValueError, match="overflow"):
        rkbs.Expansion.from_layers(rkbs.Space(3, 1, (2,), "tanh"), random_layers([3, 2, 1], 100))
    with pytest.raises(ValueError, match="wider space"):
        rkbs.Expansion.from_layers(rkbs.Space(3, 1, (2, 2)), random_layers([3, 5, 2, 1]))
