"""The paper's direct problem (68): a fixed number of atoms, with all their parameters trained."""

import math
from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as checks
from ._descent import Descent
from ._problem import Problem
from ._resources import Resources
from ._scout import Scout
from .expansion import Expansion
from .losses import Loss, resolve
from .space import Space

_MOST_ATOMS = 100_000
_EXCHANGES = 4  # times that the weakest atoms are replaced once all are in place
_ROUNDINGS = (0.03, 0.01, 0.003, 0.001, 0.0, 0.0)  # of the stages of the final descent


def train(
    space: Space,
    X: ArrayLike,
    Y: ArrayLike,
    atoms: int = 20,
    loss: str | Loss = "squared",
    *,
    lam: float = 0.0,
    intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    start: Expansion | None = None,
    steps: int = 5000,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
) -> Expansion:
    """A function of exactly `atoms` atoms that locally minimises loss + lam * total variation.

    This problem is not convex, and the result has no gap. Atoms are added at the peaks of the
    dual function, or dropped from `start` if that has too many, and then all move together by at
    most `steps` evaluations of L-BFGS. An atom that is of no use has the coefficient 0. The other
    arguments are those of `regularize`.
    """
    count = checks.integer("atoms", atoms, 1, _MOST_ATOMS)
    steps, seed = checks.integer("steps", steps, 1, 10**9), checks.integer("seed", seed, 0)
    lam = 0.0 if lam == 0 else checks.number("lam", lam)
    resources = Resources.checked(threads, time_limit, executor)
    problem = Problem.checked(space, X, Y, resolve(loss), lam, intercept, sample_weight)
    descent = Descent(problem, problem.atoms(start), problem.narrow._no_atoms, resources)
    trainer = _Trainer(descent, count, seed)
    trainer.shrink()
    trainer.grow()
    trainer.settle(steps)
    best = trainer.best
    spare = count - len(best.thetas)
    return problem.function(best.offered(problem.narrow.sample(spare + 1, problem.X, seed)[1:]))


class _Trainer:
    def __init__(self, descent: Descent, count: int, seed: int) -> None:
        self.descent, self.count = descent, count
        self.scout = Scout(descent, seed)
        self.best, self.objective = descent.problem.atoms(None), math.inf
        self._soften(0.1)

    def shrink(self) -> None:
        """Drops the atoms that matter least, a few at a time, and lets the others make up."""
        descent = self.descent
        while (excess := len(descent.atoms.thetas) - self.count) > 0:
            self._drop(math.ceil(excess / 4))
            self._slide(60, 0.01)

    def grow(self) -> None:
        descent, exchanges = self.descent, 0
        descent.refit(descent.pool[:0], 0.0, 0)
        for _ in range(_EXCHANGES + 10 * self.count.bit_length()):
            self._keep()
            if descent.resources.expired or self.objective == 0:
                return
            size = len(descent.atoms.thetas)
            if size == self.count:
                if (exchanges := exchanges + 1) > _EXCHANGES:
                    return
                self._drop(math.ceil(size / 8))
            room = min(self.count - len(descent.atoms.thetas), 1 + size // 3)
            found, peak = self.scout.search(descent.C, 1e-3, True)
            # A small penalty keeps the first steps among atoms that the weight does not crush.
            descent.lam = max(descent.problem.lam, 0.02 * peak)
            descent.refit(descent.distinct(found.thetas, 0.3, room), 1e-3)
            self._slide(100, 0.03)

    def settle(self, steps: int) -> None:
        descent = self.descent
        self._keep()
        descent.lam = descent.problem.lam
        descent.move_to(self.best)
        for rounding in _ROUNDINGS:
            self._soften(0.3)
            descent.slide(math.ceil(steps / len(_ROUNDINGS)), rounding, 1e-5 if rounding else 1e-9)
            self._keep()

    def _slide(self, evaluations: int, rounding: float) -> None:
        self.descent.slide(evaluations, rounding, 1e-4)
        self.descent.refit(self.descent.pool[:0], 1e-3, 2)

    def _drop(self, count: int) -> None:
        atoms = self.descent.atoms
        self.descent.move_to(atoms.take(np.argsort(atoms.coefficients, kind="stable")[count:]))
        self.descent.refit(atoms.thetas[:0], 1e-3, 2)

    def _soften(self, factor: float) -> None:
        descent = self.descent
        descent.anchor(descent.centre, factor * descent.softness)

    def _keep(self) -> None:
        if self.descent.objective <= self.objective:
            self.best, self.objective = self.descent.atoms, self.descent.objective
