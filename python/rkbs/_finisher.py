"""The final form of a function: a vertex of the linear program, or at least no spare atoms."""

from dataclasses import replace

import numpy as np

from . import _highs
from ._problem import Atoms
from ._scout import Scout
from .losses import Equality

_MOST_MISSES = 30
_MOST_PENALTY = 1e12


class Finisher:
    def __init__(self, scout: Scout) -> None:
        self.scout, self.descent, self.problem = scout, scout.descent, scout.descent.problem
        self.linear = self.problem.loss._slopes is not None and _highs.fits(self.problem.Y.size)
        self.penalty = 0.0  # on an interpolant's residual, which keeps the program feasible
        self.misses = 0  # programs in a row that gave no usable function

    @property
    def hopeless(self) -> bool:
        return self.misses >= _MOST_MISSES

    def finish(self, tol: float) -> Atoms | None:
        """Leaves the descent as it was. Returns None if the linear program gives no function."""
        descent = self.descent
        atoms, centre, softness = descent.atoms, descent.centre, descent.softness
        if self.linear:
            self._harden(tol)
        result = self.vertex(tol) if self.linear else self._tidied(tol)
        descent.atoms = atoms
        descent.anchor(centre, softness)
        return result

    def vertex(self, tol: float, adopt: bool = False) -> Atoms | None:
        """Solves the linear program over the atoms in use and the best of the pool.

        With `adopt`, the descent takes its solution and dual, even if that misses a target.
        """
        descent, problem, resources = self.descent, self.problem, self.descent.resources
        count = 200 + len(descent.atoms.thetas)
        thetas, values = problem.align(descent.C, descent.pool, resources)
        offered = descent.atoms.offered(thetas[np.argsort(-values, kind="stable")[:count]])
        if problem.space.outputs > 1:  # the output directions of past duals are needed too
            values = problem.price(descent.C, descent.pool, resources)
            offered = offered.offered(descent.pool[np.argsort(-values, kind="stable")[:count]])
        self.penalty = self.penalty or 1e3 * float(np.abs(descent.C).max())
        vertex = _highs.solve(problem, offered, resources, self.penalty, min(1e-3, 0.02 * tol))
        self.misses += 1
        if vertex is None:
            self.misses += 4  # nothing will have changed by the next try
            return None
        atoms = Atoms.signed(problem.narrow, *vertex.atoms)
        if adopt:
            descent.adopt(atoms, vertex.C)
        if problem.interpolates and not problem.fits(problem.predict(atoms, resources)):
            self.penalty = min(2 * self.penalty, _MOST_PENALTY)
            return None
        self.misses = 0
        return atoms

    def _harden(self, tol: float) -> None:
        """Nearly solves the linear program over the pool, by steps far cheaper than HiGHS's."""
        descent = self.descent
        for _ in range(8):
            before = descent.C
            if descent.noise > 1e-5 * descent.lam:
                return
            descent.anchor(descent.C, descent.softness / 8)
            descent.refit(descent.pool[:0], 0.003 * tol)
            if self.problem.interpolates and len(descent.atoms.thetas) < self.problem.Y.size:
                # The last misses need new atoms.
                descent.remember(self.scout.glance(descent.C).thetas)
            descent.refit_pool(0.01 * tol, passes=3)
            if np.abs(descent.C - before).max() < 0.01 * np.abs(before).max():
                return

    def _tidied(self, tol: float) -> Atoms:
        """Merges atoms that share a peak, as far as that costs next to nothing."""
        descent, problem = self.descent, self.problem
        atoms, limit = descent.atoms, descent.objective * (1 + 0.01 * tol)
        # A user's loss has its dual tied to these very predictions.
        for radius in (0.03, 0.003, 1e-4, 1e-7) if problem.loss.conjugate else (1e-10,):
            descent.merge(radius)
            if len(descent.atoms.thetas) < len(atoms.thetas) and problem.loss.conjugate:
                descent.slide(30, 0.0, 1e-4 * tol)
                descent.refit(descent.pool[:0], 0.01 * tol)
            if descent.objective <= limit:
                break
            descent.move_to(atoms)
        if len(descent.atoms.thetas) <= problem.Y.size:
            return descent.atoms
        # Theorem 18: the least interpolant of the predictions is as good, and has few atoms.
        fitted = replace(problem, Y=descent.Z, loss=Equality(), lam=1.0)
        vertex = _highs.solve(fitted, descent.atoms, descent.resources)
        return descent.atoms if vertex is None else Atoms.signed(problem.narrow, *vertex.atoms)
