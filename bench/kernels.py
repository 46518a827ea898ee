"""The kernel and the gradient of g against JAX, PyTorch and NumPy, in double precision."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import geometric_mean
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import rkbs
import torch
from measure import Setup, markdown, seconds
from problems import Array, synthetic

SHAPES = [
    ((1,), "relu"),
    ((4, 4), "relu"),
    ((16, 16), "relu"),
    ((4, 4), "tanh"),
    ((16, 16), "tanh"),
]
BATCHES, TRIAL = (32, 128, 1024), 1024  # thetas
WORKERS = ThreadPoolExecutor(rkbs.build_info()["threads"])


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


Peer = Callable[[Array, bool, int], Callable[[], Any]]  # from thetas, a layout and a batch size


def fastest(peer: Peer, thetas: Array, expected: Array) -> float:
    """The time at the layout and batch size that do best in a trial, after checking the result."""
    settings = itertools.product((True, False), BATCHES)
    best = min(settings, key=lambda each: seconds(peer(thetas[:TRIAL], *each), budget=0))
    call = peer(thetas, *best)
    np.testing.assert_allclose(np.reshape(call(), expected.shape), expected, atol=1e-9)
    return seconds(call)


def compare(space: rkbs.Space) -> list[float]:
    X, C = synthetic(512, 8)
    thetas, g = space.sample(8192, X), space.dual_function(X, C)
    values, gradients = space.kernel(X, thetas), g.gradient(thetas)

    def eager(xp: Any, thetas: Array, rows_last: bool, batch: int) -> Callable[[], Any]:
        buffer = np.empty((len(thetas), len(X)))
        x, source, result = (xp.asarray(array) for array in (X, thetas, buffer))

        def call() -> Any:
            for at in range(0, len(thetas), batch):
                result[at : at + batch] = network(xp, space, x, source[at : at + batch], rows_last)
            return buffer

        return call

    def compiled(gradient: bool, thetas: Array, rows_last: bool, batch: int) -> Callable[[], Any]:
        kernel = partial(network, jnp, space, jnp.asarray(X), rows_last=rows_last)
        slopes = jax.vmap(jax.value_and_grad(lambda theta: kernel(theta[None])[0] @ C[:, 0]))
        each = jax.jit(slopes if gradient else kernel)
        batches = [jnp.asarray(part) for part in np.split(thetas, len(thetas) // batch)]

        def evaluate(part: Any) -> Any:
            with jax.enable_x64():
                return jax.tree.leaves(jax.block_until_ready(each(part)))[-1]

        # XLA seldom splits a small batch among threads, so batches are handed out to them.
        return lambda: list(WORKERS.map(evaluate, batches))

    out = np.empty_like(values)
    ours = seconds(lambda: space.kernel(X, thetas, out=out))
    peers = [partial(compiled, False), partial(eager, torch), partial(eager, np)]
    ratios = [fastest(peer, thetas, values) / ours for peer in peers]
    fused = seconds(lambda: g.value_and_gradient(thetas))
    slopes = fastest(partial(compiled, True), thetas, gradients)
    return [1e3 * ours, *ratios, min(ratios), 1e3 * fused, slopes / fused]


def run(setup: Setup) -> str:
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
