"""The checks that the best dual must pass before its gap counts: a final search, or a proof."""

from ._bound import Bound
from ._checks import Array
from ._native import core
from ._scout import Scout
from .solution import relative_gap

_CHEAP_PROOF_CELLS = 100_000  # for each share of the work


class Examiner:
    """Any higher peak that a check finds lowers the bound and goes into the pool."""

    def __init__(self, bound: Bound, scout: Scout) -> None:
        self.bound, self.scout, self.descent = bound, scout, bound.descent
        self.proved = False  # whether the last check was a proof, and held
        space = bound.problem.narrow
        shallow = space._rectified and space.widths == (1,) and space.inputs <= 2
        self.cheap = shallow or not space.widths  # to prove
        # The share of tol set aside for peaks that the final search misses.
        self.allowance = 0.0 if self.cheap else 0.5 if scout.rugged else 0.2

    def check(self, objective: float, tol: float) -> bool:
        """Is the gap within `tol` still? By proof where that is cheap, and otherwise by search."""
        if self.cheap:
            verdict = self.prove(0.15 * tol, _CHEAP_PROOF_CELLS)
            if verdict is not None:
                return verdict
        return self.audit(objective * (1 - 0.98 * tol), tol)

    def audit(self, floor: float, tol: float) -> bool:
        """The final search, which fails as soon as the bound is below `floor`.

        It starts over whenever new peaks have made a marked difference.
        """
        bound, self.proved = self.bound, False
        while True:
            before = bound.best.value
            for found in self.scout.audit(bound.scaled(), min(1e-3, 0.03 * tol)):
                self._learn(found.thetas)
                if bound.best.value < floor or self.descent.resources.expired:
                    return False
            if relative_gap(before, bound.best.value) <= 0.25 * tol:
                return True

    def prove(self, margin: float, cells: int = 2**62) -> bool | None:
        """Tries to prove that no peak is more than `margin` above the highest known one.

        Returns False if it met a higher peak, and None if it ran out of cells or time.
        """
        bound, problem, best = self.bound, self.bound.problem, self.bound.best
        level = max(best.peak * (1 + margin), 0.0 if problem.interpolates else problem.lam)
        # The alarm keeps the proof from grinding on a peak just short of the level.
        alarm = level - min(0.5 * (level - best.peak), 0.05 * level)
        control = self.descent.resources.control()
        verdict = core.decide(problem.narrow._core, problem.X, best.C, level, alarm, cells, control)
        self.proved = verdict.proved
        if verdict.proved:
            candidate = bound.rated(best, level)
            if candidate.value >= bound.proven.value or not problem.loss.conjugate:
                bound.proven = candidate
            return True
        if not len(verdict.peaks):
            return None
        self._learn(self.scout.climb(best.C, min(1e-3, 0.1 * margin + 1e-12), verdict.peaks).thetas)
        return False

    def _learn(self, thetas: Array) -> None:
        self.descent.remember(thetas)
        self.bound.revise(thetas)
