"""Every public call, on a small and a large input, to show where one is out of proportion."""

import io
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import rkbs
from measure import Setup, markdown, seconds
from problems import load, synthetic

SIZES = ((100, 20), (5000, 2000))  # rows, and the atoms of a function
LOSSES = ("squared", "huber", "absolute", "quantile", "maximum", "euclidean", "logistic")
SPACE = rkbs.Space(6, 1, (2,))
SHARE = 0.03  # of the largest useful lam


def once(call: Callable[[], object]) -> float:
    began = time.monotonic()
    call()
    return time.monotonic() - began


def timed(rows: int, atoms: int) -> dict[str, float]:
    X, Y = synthetic(rows, SPACE.inputs, seed=7)
    f = rkbs.Expansion(SPACE, SPACE.sample(atoms, X), np.ones(atoms))
    f.save(file := io.BytesIO())
    g = SPACE.dual_function(X, Y - Y.mean())
    brief = {
        "kernel": partial(SPACE.kernel, X, f.thetas),
        "f(X)": partial(f, X),
        "jacobian": partial(f.jacobian, X),
        "save": lambda: f.save(io.BytesIO()),
        "load": lambda: rkbs.load(io.BytesIO(file.getvalue())),
        "to_onnx": lambda: f.to_onnx(io.BytesIO()),
        "to_torch": f.to_torch,
        "to_layers": f.to_layers,
    }
    times = {name: seconds(call, budget=0.1) for name, call in brief.items()}
    times["peaks"] = once(g.peaks)
    times["train, 20 atoms"] = once(partial(rkbs.train, SPACE, X, Y))
    for loss in LOSSES:
        y = Y > 0.5 if loss == "logistic" else Y
        top = rkbs.path(SPACE, X, y, loss=loss, n_lams=1, intercept=True)[0].lam or 1.0
        solve = partial(rkbs.regularize, SPACE, X, y, SHARE * top, loss, intercept=True)
        times[f"regularize, {loss}"] = once(solve)
    plain = rkbs.regularize(rkbs.Space(3), X[:, :3], Y, 0.01 * rows**0.5, intercept=True)
    times["prove, 3 inputs"] = once(partial(rkbs.prove, plain))
    return times


def path_cost(setup: Setup) -> str:
    problem, found = load(setup.data, "concrete-shallow"), []
    data = problem.space, problem.X, problem.Y
    whole = once(lambda: found.extend(rkbs.path(*data, intercept=True)))
    last = once(lambda: rkbs.regularize(*data, found[-1].lam, intercept=True))
    header = ["problem", "a path of 20 values, s", "its last alone, s", "ratio"]
    return markdown(header, [[problem.name, whole, last, whole / last]])


def run(setup: Setup) -> str:
    columns = [timed(*size) for size in SIZES]
    header = ["call", *(f"{rows:,} rows or {atoms:,} atoms, ms" for rows, atoms in SIZES)]
    rows = [[name, *(1e3 * times[name] for times in columns)] for name in columns[0]]
    return markdown(header, rows) + "\n" + path_cost(setup)
