"""The facts of docs/method.md."""

import numpy as np
import pytest
import reference
import rkbs


def kappa(scale):
    return scale / np.sqrt(2 * np.e)


def circle_maximum(x, C):
    angles = np.linspace(0, 2 * np.pi, 200_001)
    kinks = np.arctan2(-x, 1)
    angles = np.concatenate([angles, kinks, kinks + np.pi])
    H = np.maximum(np.outer(np.cos(angles), x) + np.sin(angles)[:, None], 0)
    return np.linalg.norm(H @ C, axis=1).max()


@pytest.mark.parametrize("weight", [rkbs.Gaussian(2), rkbs.Polynomial(2, 1.5)])
def test_the_output_layer_of_a_peak(weight):
    space = rkbs.Space(2, 2, (3,), "tanh", weight)
    X, C = reference.data(20, 2, 2)
    theta = space.dual_function(X, C).peaks(256).thetas[0]
    (W, b), (V, bias) = space.unpack(theta)
    best = C.T @ np.column_stack([np.tanh(X @ W.T + b), np.ones(20)])
    hidden = np.sum(W**2) + np.sum(b**2)
    square = 2 if isinstance(weight, rkbs.Gaussian) else (1.5**2 + hidden) / 3
    np.testing.assert_allclose(
        np.column_stack([V, bias]), best / np.linalg.norm(best) * square**0.5
    )


@pytest.mark.parametrize("offset", [0, 0.1, 5])
@pytest.mark.parametrize("width", [1, 4])
def test_one_hidden_relu_layer(offset, width):
    X, C = reference.data(15, 1, 2, noise=1)
    X, C = 0.5 * X, C - C.mean(axis=0) + offset
    A, B = circle_maximum(X[:, 0], C), np.linalg.norm(C.sum(axis=0))
    expected = A * np.exp(B**2 / A**2) / (2 * np.e) if A**2 >= 2 * B**2 else kappa(1) * B
    g = rkbs.Space(1, 2, (width,)).dual_function(X, C)
    peaks = g.peaks(512)
    assert peaks.values[0] == pytest.approx(expected, rel=1e-7)
    np.testing.assert_allclose(g(peaks.thetas), peaks.values, rtol=1e-12)


@pytest.mark.parametrize("scale", [1, 2.5])
def test_with_an_intercept_the_norm_is_that_of_weight_decay(scale):
    space = rkbs.Space(2, weight=rkbs.Gaussian(scale))
    f = rkbs.interpolate(space, *reference.data(12, 2), intercept=True, tol=1e-6).function
    (W, b), (V, _) = f.to_layers()
    decay = np.abs(V[0]) @ np.hypot(np.linalg.norm(W, axis=1), b)
    assert f.total_variation == pytest.approx(2 * np.e / scale**2 * decay, rel=1e-6)


@pytest.mark.parametrize("outputs", [1, 2])
def test_no_hidden_layer_is_least_squares(outputs):
    space = rkbs.Space(6, outputs, (), weight=rkbs.Gaussian(2))
    X, Y = reference.data(4, 6, outputs)
    U = np.column_stack([X, np.ones(4)])
    assert space.dual_function(X, Y).peaks(16).values == pytest.approx(
        [kappa(2) * np.linalg.norm(U.T @ Y)]
    )
    solution = rkbs.interpolate(space, X, Y, tol=1e-6)
    assert solution.proved
    assert solution.objective == pytest.approx(
        np.linalg.norm(np.linalg.pinv(U) @ Y) / kappa(2), rel=1e-6
    )
    reference.assert_theorem_16(solution, X, Y)


def test_peaks_are_near_the_origin_distinct_and_sorted():
    space = rkbs.Space(3, 1, (3, 3), weight=rkbs.Gaussian(2))
    g = space.dual_function(*reference.data(40, 3, noise=3))
    peaks = g.peaks(600, within=0.3)
    assert np.sum(peaks.thetas**2, axis=1).max() <= 3 * 2**2 / 2 * 1.001
    assert np.all(np.diff(peaks.values) <= 0)
    assert peaks.values[-1] >= 0.7 * peaks.values[0] >= 0.7 * np.abs(g(space.sample(5000))).max()
    assert peaks.hits.min() >= 1
    assert peaks.hits.sum() <= 600
    values = reference.kernel(space, g.X, peaks.thetas)[:, :, 0]
    assert len(np.unique(values.round(6), axis=0)) == len(peaks)
