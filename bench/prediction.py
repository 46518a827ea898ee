"""A fitted function against the same network in NumPy and PyTorch."""

from pathlib import Path

import numpy as np
import torch
from measure import Setup, markdown, seconds
from problems import Array, load, synthetic


def run(setup: Setup) -> str:
    f = load(setup.data, "concrete-deep").solve(tol=0.1).function
    X, layers = synthetic(100_000, 8)[0], f.to_layers()
    x, row = X[:1], torch.tensor(X[0])

    def in_numpy(batch: int) -> Array:
        parts = []
        for at in range(0, len(X), batch):
            h = X[at : at + batch]
            for W, b in layers[:-1]:
                h = h @ W.T
                np.maximum(np.add(h, b, out=h), 0, out=h)
            parts.append(h @ layers[-1][0].T + layers[-1][1])
        return np.concatenate(parts)

    tensors = [(torch.tensor(W), torch.tensor(b)) for W, b in layers]

    def dense(h: torch.Tensor) -> torch.Tensor:
        for W, b in tensors[:-1]:
            h = torch.addmv(b, W, h).relu_()
        return torch.addmv(tensors[-1][1], tensors[-1][0], h)

    np.testing.assert_allclose(in_numpy(1024), f(X), atol=1e-9)
    modules = [dense, f.to_torch().requires_grad_(False)]
    with torch.inference_mode():
        forward = min(seconds(lambda m=m: m(row)) for m in modules)
    leaf = row.clone().requires_grad_()
    backward = min(seconds(lambda m=m: torch.autograd.grad(m(leaf), leaf)) for m in modules)
    batched = min(seconds(lambda b=b: in_numpy(b)) for b in (256, 2048))
    rows = [
        ("f(X), 100,000 rows", seconds(lambda: f(X)), "NumPy", batched),
        ("f(x), one row", seconds(lambda: f(x)), "PyTorch", forward),
        ("f.jacobian(x), one row", seconds(lambda: f.jacobian(x)), "PyTorch", backward),
    ]
    header = [f"call, {len(f.thetas)} atoms", "rkbs, µs", "peer", "peer, µs", "ratio"]
    return markdown(header, [(name, 1e6 * a, peer, 1e6 * b, b / a) for name, a, peer, b in rows])
