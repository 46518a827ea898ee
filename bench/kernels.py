"""The kernel and the gradient of g against JAX, PyTorch and NumPy, in double precision."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import rkbs
import torch
from measure import markdown, seconds
from problems import synthetic

SHAPES = [
    ((1,), "relu"),
    ((4, 4), "relu"),
    ((16, 16), "relu"),
    ((4, 4), "tanh"),
    ((16, 16), "tanh"),
]
BATCHES = (16, 64, 256, 1024, 8192)


def network(xp: Any, space: rkbs.Space, X: Any, thetas: Any, rows_last: bool) -> Any:
    """K for a batch of thetas in any array library. Which layout is faster depends on the shape."""
    h, at, n = X.T if rows_last else X, 0, len(thetas)
    for layer, (rows, columns) in enumerate(space._shapes):
        W = thetas[:, at : at + rows * columns].reshape(n, rows, columns)
        b = thetas[:, at + rows * columns : at + rows * (columns + 1)]
        at += rows * (columns + 1)
        if layer:
            h = xp.tanh(h) if space.activation == "tanh" else h.clip(min=0)
        if not rows_last:
            h = h @ W.mT + b[:, None, :]
        elif layer == 0:  # all atoms in one product
            h = (W.reshape(-1, columns) @ h).reshape(n, rows, -1) + b[:, :, None]
        else:
            h = (W * h if columns == 1 else W @ h) + b[:, :, None]
    return h.reshape(n, -1) * xp.exp(-(thetas * thetas).sum(1))[:, None]


def fastest(make: Callable[[bool, int], Callable[[], Any]], expected: Any) -> float:
    """The time at the best layout and batch size, after checking the result."""
    calls = [make(rows_last, batch) for rows_last in (True, False) for batch in BATCHES]
    best = min(calls, key=partial(seconds, budget=0))
    np.testing.assert_allclose(np.reshape(best(), expected.shape), expected, atol=1e-9)
    return seconds(best)


def compare(space: rkbs.Space) -> list[float]:
    X, C = synthetic(512, 8)
    thetas, g = space.sample(8192, X), space.dual_function(X, C)
    values, gradients = space.kernel(X, thetas), g.gradient(thetas)
    buffer, on_device = np.empty((8192, 512)), jnp.asarray(thetas)

    def eager(xp: Any, rows_last: bool, batch: int) -> Callable[[], Any]:
        x, all_thetas, result = (xp.asarray(array) for array in (X, thetas, buffer))

        def call() -> Any:
            for at in range(0, len(thetas), batch):
                result[at : at + batch] = network(
                    xp, space, x, all_thetas[at : at + batch], rows_last
                )
            return buffer

        return call

    def compiled(gradient: bool, rows_last: bool, batch: int) -> Callable[[], Any]:
        kernel = partial(network, jnp, space, jnp.asarray(X), rows_last=rows_last)
        slopes = jax.vmap(jax.value_and_grad(lambda theta: kernel(theta[None])[0] @ C[:, 0]))
        each: Any = slopes if gradient else kernel
        whole = jax.jit(lambda t: jax.lax.map(each, t.reshape(-1, batch, t.shape[1])))
        return lambda: jax.tree.leaves(jax.block_until_ready(whole(on_device)))[-1]

    out = np.empty_like(values)
    ours = seconds(lambda: space.kernel(X, thetas, out=out))
    peers = [partial(compiled, False), partial(eager, torch), partial(eager, np)]
    ratios = [fastest(peer, values) / ours for peer in peers]
    fused = seconds(lambda: g.value_and_gradient(thetas))
    return [
        1e3 * ours,
        *ratios,
        min(ratios),
        1e3 * fused,
        fastest(partial(compiled, True), gradients) / fused,
    ]


def run(data: Path, out: Path) -> str:
    with jax.enable_x64():
        rows = {f"{w} {a}": compare(rkbs.Space(8, 1, w, a)) for w, a in SHAPES}
    means = [geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    header = [
        "atom",
        "kernel, ms",
        "JAX",
        "PyTorch",
        "NumPy",
        "fastest peer",
        "g and gradient, ms",
        "JAX",
    ]
    return markdown(
        header, [(name, *row) for name, row in (rows | {"geometric mean": means}).items()]
    )
