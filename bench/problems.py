"""The benchmark problems, on tables that the reader supplies. See docs/benchmarks.md."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rkbs
from numpy.typing import NDArray

Array = NDArray[np.float64]


def table(folder: Path, name: str) -> tuple[Array, Array]:
    """A CSV file with one header row, in which the names of the targets start with y_."""
    with open(folder / f"{name}.csv", encoding="utf-8") as file:
        targets = np.char.startswith(file.readline().split(","), "y_")
        values = np.loadtxt(file, delimiter=",")
    return values[:, ~targets], values[:, targets]


def standardised(values: Array) -> Array:
    return (values - values.mean(axis=0)) / values.std(axis=0)


@dataclass(frozen=True)
class Problem:
    """Interpolation if `lam` is None, and otherwise the squared loss with an intercept."""

    name: str
    space: rkbs.Space
    X: Array
    Y: Array
    lam: float | None
    reference: float | None = None  # the best objective that was known before this library

    def solve(self, **options: Any) -> rkbs.Solution:
        if self.lam is None:
            return rkbs.interpolate(self.space, self.X, self.Y, **options)
        return rkbs.regularize(self.space, self.X, self.Y, self.lam, intercept=True, **options)


# table, every how many rows, widths, activation, scale, lam, reference
_PROBLEMS: dict[str, tuple[str, int, tuple[int, ...], str, float, float | None, float | None]] = {
    "yacht-shallow": ("yacht", 1, (1,), "relu", 1, None, 51.14),
    "yacht-deep": ("yacht", 1, (4, 4), "relu", 1, None, 90.09),
    "energy-deep": ("energy", 5, (4, 4), "relu", 1, None, None),
    "concrete-shallow": ("concrete", 1, (1,), "relu", 1, 0.1, 24.40),
    "concrete-deep": ("concrete", 1, (4, 4), "relu", 1, 0.1, 32.20),
    "airfoil-tanh": ("airfoil", 1, (4, 1), "tanh", 3, 0.5, 36.29),
    "kin8nm-shallow": ("kin8nm", 1, (1,), "relu", 1, 0.5, 264.6),
}
NAMES = tuple(_PROBLEMS)


def load(folder: Path, name: str) -> Problem:
    source, stride, widths, activation, scale, lam, reference = _PROBLEMS[name]
    X, Y = (standardised(values[::stride]) for values in table(folder, source))
    space = rkbs.Space(X.shape[1], Y.shape[1], widths, activation, rkbs.Gaussian(scale))
    return Problem(name, space, X, Y, lam, reference)


def synthetic(rows: int, inputs: int, outputs: int = 1, seed: int = 0) -> tuple[Array, Array]:
    """Smooth targets of standard normal inputs, with noise of size 0.1."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, inputs))
    first, second = X @ rng.standard_normal((2, inputs, outputs)) / np.sqrt(inputs)
    return X, np.sin(2 * first) + 0.5 * second**2 + 0.1 * rng.standard_normal((rows, outputs))
