"""The dual function g and its peaks, the paper's (47) and (56)."""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _checks as checks
from ._checks import Array
from ._native import control, core
from ._resources import Resources
from ._search import Search
from ._seeds import key
from .space import Space

_MOST_PEAKS = 4096
_SAME_PEAK = 1e-3


@dataclass(frozen=True, eq=False)
class Peaks:
    """Local maxima of |g| that differ on the data, the highest first.

    Each theta's output layer has the sign that makes g positive, so `values` is g(thetas).
    `hits` counts the starts that were followed all the way to each peak.
    """

    thetas: Array
    values: Array
    hits: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.values)


class DualFunction:
    """g(theta) = sum over j, k of C[j, k] * K_k(X[j], theta). Made by `Space.dual_function`."""

    def __init__(self, space: Space, X: ArrayLike, C: ArrayLike) -> None:
        self.space = space
        self.X = checks.frozen(checks.table("X", X, space.inputs))
        self.C = checks.frozen(checks.table("C", C, space.outputs, 1e150))
        checks.same_rows("C", self.C, self.X)

    def __call__(self, thetas: ArrayLike, threads: int | None = None) -> Array:
        """g at each theta: shape (n,) from (n, P), and a number from (P,)."""
        rows = self.space._thetas(thetas)
        values = core.dual_values(self.space._core, self.X, self.C, rows, control(threads))
        return values[0] if np.ndim(thetas) == 1 else values

    def value_and_gradient(
        self, thetas: ArrayLike, threads: int | None = None
    ) -> tuple[Array, Array]:
        """g and its gradient from one pass over the data."""
        rows = self.space._thetas(thetas)
        slopes = np.empty_like(rows)
        space = self.space._core
        values = core.dual_gradients(space, self.X, self.C, rows, slopes, control(threads))
        return (values[0], slopes[0]) if np.ndim(thetas) == 1 else (values, slopes)

    def gradient(self, thetas: ArrayLike, threads: int | None = None) -> Array:
        """The gradient of g, in the shape of `thetas`. A rectifier's slope at 0 is its left one."""
        return self.value_and_gradient(thetas, threads)[1]

    def peaks(
        self,
        starts: int = 4096,
        within: float | None = None,
        seed: int = 0,
        threads: int | None = None,
        executor: Executor | None = None,
    ) -> Peaks:
        """Searches for the peaks of |g| from `starts` random points.

        With `within`, only those at least (1 - within) times the highest are returned. A search
        can miss a peak, so the highest value is a lower bound on sup|g|.
        """
        starts = checks.integer("starts", starts, 1, 10**9)
        share = 1.0 if within is None else within and checks.number("within", within)
        checks.real_array("X", self.X, checks.LARGEST_FEATURE)
        resources = Resources.checked(threads, None, executor)
        space = self.space._narrow
        trial = space.sample(256, self.X)
        height = core.align_outputs(space._core, self.X, self.C, trial, resources.control()).max()
        search = Search(space, self.X, self.C, height, 1e-9, resources)
        found = search.finish(search.explore(key(seed, 0), starts), _MOST_PEAKS)
        found = search.distinct(search.polish(found), _SAME_PEAK, _MOST_PEAKS)
        found = found.take((found.values > 0) & (found.values >= (1 - share) * found.highest))
        return Peaks(self.space._widened(found.thetas), found.values, found.hits)
