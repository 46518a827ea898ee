"""The default regressor on simulators, beside the better of two Gaussian processes."""

from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from measure import Setup, markdown
from rkbs.estimators import RKBSRegressor
from simulators import SIMULATORS
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tabular import cached, timed

KERNELS = {"RBF": RBF, "Matern": partial(Matern, nu=2.5)}
TEST_ROWS = 3000


def fitted(name: str, simulator: str, rows: int) -> tuple[float, float]:
    """RMSE as a percentage of the target's spread, and seconds."""
    (X, y), (T, t) = (
        SIMULATORS[simulator].sample(rows, 0),
        SIMULATORS[simulator].sample(TEST_ROWS, 1),
    )
    model: Any = RKBSRegressor(threads=1)
    if name in KERNELS:
        shape = KERNELS[name](np.ones(X.shape[1]), (1e-2, 1e6))
        kernel = ConstantKernel() * shape + WhiteKernel(1e-4, (1e-10, 1))
        model = make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))
    seconds = timed(lambda: model.fit(X, y))
    return float(100 * np.sqrt(np.mean((model.predict(T) - t) ** 2)) / t.std()), seconds


def compared(setup: Setup, simulator: str, rows: int) -> list[Any]:
    files = {name: setup.out / "peers" / f"{name} {simulator} {rows}.json" for name in KERNELS}
    peer = min(cached(file, partial(fitted, name, simulator, rows)) for name, file in files.items())
    error, seconds = fitted("rkbs", simulator, rows)
    return [simulator, f"{rows:,}", error, peer[0], error / peer[0], seconds, peer[1]]


def run(setup: Setup, sizes: tuple[tuple[int, ...], ...] = ((60, 200), (2000,))) -> str:
    rows = []
    for counts in sizes:
        found = Parallel(-1)(delayed(compared)(setup, s, n) for n in counts for s in SIMULATORS)
        means = (geometric_mean(row[k] for row in found) for k in range(2, 7))
        rows += [*found, ["geometric mean", None, *means]]
    header = ["simulator", "rows", "rkbs, %", "process, %", "ratio", "rkbs, s", "process, s"]
    return markdown(header, rows)
