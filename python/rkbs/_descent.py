"""The primal side of a solve: the current function, the pool of peaks, and the steps on them."""

import math

import numpy as np
from numpy.typing import NDArray

from ._checks import Array
from ._native import core
from ._problem import Atoms, Problem
from ._resources import Resources
from ._search import rounding_unit

_MOST_CANDIDATES = 1000  # a refit's time and memory grow with the square of its atoms


class Descent:
    """Minimises surrogate(f(X)) + lam * norm(f) over the atoms that it is shown.

    The surrogate is the problem's own loss if that is smooth, and otherwise an augmented
    Lagrangian of it. `lam` may be above the problem's, on the way down to it.
    """

    def __init__(self, problem: Problem, atoms: Atoms, pool: Array, resources: Resources) -> None:
        self.problem, self.resources = problem, resources
        self.loss = problem.core_loss()
        self.lam = problem.lam
        self.given = np.concatenate([pool, atoms.thetas])  # never forgotten
        self.pool = self.given
        self.softness = (
            0.0 if problem.loss.smooth else float(np.abs(problem.Y - atoms.intercept).max()) or 1.0
        )
        self.atoms = atoms
        self.anchor(np.zeros_like(problem.Y), self.softness)

    def anchor(self, centre: Array, softness: float) -> None:
        """Makes the surrogate's dual pay softness / 2 times its squared distance from `centre`."""
        self.centre, self.softness = centre, softness
        self.loss.anchor(centre, softness)
        self.move_to(self.atoms)

    def move_to(self, atoms: Atoms) -> None:
        """Sets the function, its predictions Z and its dual C."""
        self.atoms = atoms.alive()
        self.Z = self.problem.predict(self.atoms, self.resources)
        self._surrogate_loss, self.C = self.loss.surrogate(self.Z)

    def adopt(self, atoms: Atoms, C: Array) -> None:
        """Takes a function with a dual from elsewhere, which is projected to where L* is finite."""
        self.atoms = atoms
        self.anchor(C, self.softness)
        self.C = self.loss.surrogate(self.problem.Y)[1]

    @property
    def surrogate(self) -> float:
        """The objective that the steps lower."""
        return self._surrogate_loss + self.lam * self.norm

    @property
    def norm(self) -> float:
        return float(self.atoms.coefficients.sum())

    @property
    def objective(self) -> float:
        """That of the problem itself. Interpolation counts the norm alone."""
        return self.loss.value(self.Z) + self.problem.lam * self.norm

    @property
    def noise(self) -> float:
        """About how far rounding in the predictions moves g."""
        problem = self.problem
        size = math.sqrt(problem.narrow.weight._core.best_output(0.0)) * 0.3
        error = 1e-16 * (np.abs(self.Z).max() + size * self.norm)
        stiffness = 1 if problem.loss.smooth else 1 / self.softness
        return float(error * stiffness * size * math.sqrt(np.square(problem.weights).sum()))

    def refit(self, candidates: Array, accuracy: float, steps: int = 20) -> None:
        """Solves the convex problem over the atoms in use and the first candidates."""
        after = core.refit(
            *self._arguments(self.atoms.offered(candidates[:_MOST_CANDIDATES])),
            steps,
            max(accuracy, 1e-11) * self.lam + 10 * self.noise,
            self.resources.control(),
        )
        self.move_to(Atoms(*after))

    def refit_pool(self, accuracy: float, passes: int = 1) -> None:
        """Refits with the highest peaks of the pool, while any exceeds lam."""
        for _ in range(passes):
            thetas, values = self.problem.align(self.C, self.pool, self.resources)
            if values.max(initial=0.0) <= self.lam * (1 + accuracy):
                return
            order = np.argsort(-values, kind="stable")[: max(100, len(self.atoms.thetas))]
            self.refit(thetas[order[values[order] > 0.98 * self.lam]], accuracy / 4)

    def slide(self, evaluations: int, rounding: float, accuracy: float) -> None:
        """Moves all atoms together, until that gains less than `accuracy`."""
        narrow, X = self.problem.narrow, self.problem.X
        single = accuracy >= 1e-6 and self.noise < 1e-11 * self.lam
        settings = core.Slide(evaluations, rounding * rounding_unit(narrow, X), accuracy, single)
        moved = core.slide(*self._arguments(self.atoms), settings, self.resources.control())
        self.move_to(Atoms(*moved))

    def merge(self, radius: float) -> None:
        """Gives each atom's coefficient to a larger one, if any, of nearly equal values."""
        atoms = self.atoms.take(np.argsort(-self.atoms.coefficients, kind="stable"))
        leaders = self._leaders(atoms.thetas, radius)
        merged = np.bincount(leaders, atoms.coefficients, len(leaders)).astype(float)
        self.move_to(atoms._replace(coefficients=merged))

    def distinct(self, thetas: Array, radius: float, count: int) -> Array:
        """The first `count` thetas whose values differ by more than `radius`."""
        return thetas[np.unique(self._leaders(thetas, radius))[:count]]

    def remember(self, thetas: Array) -> None:
        self.pool = np.concatenate([self.pool, thetas])

    def trim_pool(self, C: Array, count: int) -> float:
        """Keeps the `count` peaks that are highest for C, in order, and returns the top height."""
        _, values = self.problem.align(C, self.pool, self.resources)
        order = np.argsort(-values, kind="stable")
        self.pool = _unique_rows(np.concatenate([self.pool[order[:count]], self.given]))
        return float(values.max(initial=0.0))

    def _leaders(self, thetas: Array, radius: float) -> NDArray[np.intp]:
        problem, control = self.problem, self.resources.control()
        return core.leaders(problem.narrow._core, problem.X, thetas, radius, len(thetas), control)

    def _arguments(self, atoms: Atoms) -> tuple[object, ...]:
        problem = self.problem
        return problem.narrow._core, problem.X, self.loss, self.lam, problem.intercept, atoms


def _unique_rows(thetas: Array) -> Array:
    """Without exact repeats, in the same order."""
    keys = thetas.view(np.dtype((np.void, thetas.shape[1] * 8))).ravel()
    return thetas[np.sort(np.unique(keys, return_index=True)[1])]
