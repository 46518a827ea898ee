import numpy as np
import onnx
import onnxruntime
import pytest
import rkbs
from reference import ACTIVATIONS, data, random_function

SCALINGS = {"input_shift": [1, -2, 0], "input_scale": [2, 0.5, 1], "output_scale": 3}
FUNCTIONS = [random_function(rkbs.Space(3, 2, (4, 3), each), **SCALINGS) for each in ACTIVATIONS]
FUNCTIONS += [
    random_function(rkbs.Space(3, 1, ()), vector=True),
    random_function(rkbs.Space(3, 1, (1,)), vector=True),
    rkbs.Expansion(rkbs.Space(3, 2, (2, 2)), [], [], [1, 2]),
]
X = data(11, 3)[0]


def run_onnx(f, path, X):
    f.to_onnx(path, X.dtype)
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path).run(None, {"X": X})[0]


@pytest.mark.parametrize("f", FUNCTIONS)
def test_onnx(f, tmp_path):
    values = run_onnx(f, tmp_path / "f.onnx", X.astype(np.float32))
    assert values.shape == f(X).shape
    np.testing.assert_allclose(values, f(X), atol=1e-5)


def test_onnx_takes_features_far_from_zero(tmp_path):
    f = random_function(rkbs.Space(3, 1, (2,)), input_shift=1e9)
    np.testing.assert_allclose(run_onnx(f, tmp_path / "f.onnx", X + 1e9), f(X + 1e9), atol=1e-5)


def test_onnx_grows_linearly(tmp_path):
    f = random_function(rkbs.Space(3, 1, (4, 4)), 1000)
    f.to_onnx(tmp_path / "f.onnx")
    assert (tmp_path / "f.onnx").stat().st_size < 4.1 * f.thetas.size


@pytest.mark.parametrize("f", FUNCTIONS)
def test_torch(f):
    torch = pytest.importorskip("torch")
    module = f.to_torch()
    values = module(torch.tensor(X))
    assert values.shape == f(X).shape
    np.testing.assert_allclose(values.detach(), f(X), atol=1e-12)
    assert sum(part.numel() for part in module.parameters()) <= f.thetas.size + f.space.outputs
    values.square().sum().backward()
    torch.optim.SGD(module.parameters(), 1e-4).step()
    assert module(torch.tensor(X)).square().sum() < values.square().sum()
