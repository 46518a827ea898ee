"""The core's peak search, with its tasks spread over an executor if there is one."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.budget import Budget, control
from .._base.checks import Array
from .._base.native import core
from .kernel import Kernel

Points = tuple[Array, Array, NDArray[np.intp]]
Task = tuple[int, int, int, float]


@dataclass(frozen=True, eq=False)
class Peaks:
    """Local maxima of |g| that differ on the data, the highest first.

    Each theta's output layer has the sign that makes g positive, so `values` is g(thetas).
    `hits` counts the starts that were followed all the way to each peak.
    """

    thetas: Array
    values: Array
    hits: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def highest(self) -> float:
        return float(self.values.max(initial=0.0))


class Findings(NamedTuple):
    peaks: Peaks
    frontier: Sequence[Points]
    starts: int
    quiet_starts: int  # since the highest peak last rose


class PeakFinder:
    """cpp/rkbs/search/finder.hpp says what the arguments mean."""

    def __init__(self, space: Kernel, X: Array) -> None:
        self._space, self._X = space, X
        self._core = core.PeakFinder(space._core, X)
        self.jaggedness = self._core.jaggedness

    def find(
        self,
        C: Array,
        size: core.SearchBudget,
        key: int,
        budget: Budget,
        parents: Array | None = None,
        revisits: Array | None = None,
        frontier: Sequence[Points] = (),
    ) -> Findings:
        parents = self._space._no_atoms if parents is None else parents
        revisits = parents[:0] if revisits is None else revisits
        remote = functools.partial(self._scatter, C, size.height, budget)
        scatter = None if budget.executor is None else remote
        found = self._core.find(
            C, parents, revisits, frontier, size, key, budget.control(), scatter
        )
        return Findings(Peaks(*found[0]), *found[1:])

    def _scatter(
        self, C: Array, height: float, budget: Budget, parents: Array, tasks: list[Task]
    ) -> list[Points]:
        assert budget.executor is not None
        shared = self._space, self._X, C, height, parents
        futures = [budget.executor.submit(_explore, *shared, task) for task in tasks]
        try:
            return [future.result() for future in futures if budget.finishes(future)]
        finally:
            for future in futures:
                future.cancel()


def _explore(
    space: Kernel, X: Array, C: Array, height: float, parents: Array, task: Task
) -> Points:
    """On one thread, since the executor decides how many run."""
    return core.PeakFinder(space._core, X).explore(C, height, parents, task, control(1))
