"""The primal step of a round, along a path of ever harder problems.

A smooth loss is approached through a falling lam. Any other, interpolation included, is approached
through an augmented Lagrangian of falling softness. If the loss is piecewise linear, HiGHS
finishes, and takes over altogether once the softness can fall no further in double precision.
"""

import numpy as np

from ._checks import Array
from ._finisher import Finisher
from ._found import Found
from ._problem import Atoms

_COOLING = 0.5


class Schedule:
    def __init__(self, finisher: Finisher, tol: float) -> None:
        self.descent, self.problem, self.tol = finisher.descent, finisher.problem, tol
        self.finisher = finisher
        self.started = False
        self.cooled = True  # whether the last step moved on to a harder problem
        self.exact = False  # whether HiGHS has taken over
        self.caution = 1.0  # grows when the estimate of an interpolant's norm proves too low
        self.rest = self.pause = 0  # rounds without a slide: still to go, and the last time

    @property
    def early(self) -> bool:
        """Whether the problem at hand is still far from the real one."""
        if not self.started or self.descent.lam > self.problem.lam:
            return True
        return not self.problem.loss.smooth and not self.exact and self.bias > 0.5

    @property
    def hasty(self) -> bool:
        """Whether rough steps are enough: early on, for as long as they keep up with the path."""
        return self.cooled and self.early

    @property
    def hopeless(self) -> bool:
        return self.exact and self.finisher.hopeless

    @property
    def estimate(self) -> float:
        """The objective that finishing now would give."""
        descent = self.descent
        if not self.problem.interpolates:
            return descent.objective
        missing = float((descent.C * (self.problem.Y - descent.Z)).sum())
        return descent.norm + self.caution * abs(missing)

    @property
    def bias(self) -> float:
        """The share of the objective that is owed to the problem at hand being an easier one."""
        descent, problem = self.descent, self.problem
        if problem.loss.smooth:
            loss = 2 * descent.loss.value(descent.Z)
            return loss / (loss + descent.lam * descent.norm) if loss > 0 else 0.0
        floor = descent.norm if problem.interpolates else descent.loss.dual_value(descent.C)
        return 1 - floor / self.estimate if self.estimate > 0 else 0.0

    def step(self, found: Found, centre: Array, gap: float) -> None:
        """Goes on with the peaks of a search. `centre` is the best dual so far."""
        descent = self.descent
        descent.remember(np.concatenate([found.thetas, descent.atoms.thetas]))
        if self.exact:
            self.finisher.vertex(self.tol, adopt=True)
            return
        thetas, values = self.problem.align(descent.C, found.thetas, descent.resources)
        peak = float(values.max(initial=0.0))
        if self.started:
            self._cool(peak, centre)
        else:
            self._start(peak)
        gap = max(gap, self.tol)
        accuracy = min(1e-3, 0.03 * gap)
        before = descent.surrogate
        useful = (values > 0.9 * min(peak, descent.lam)) | (found.values > descent.lam)
        descent.refit(thetas[useful], accuracy)
        if descent.resources.expired:
            return
        if self.hasty:
            self._slide(50, 0.03, accuracy, False)
        elif self.rest:
            self.rest -= 1
        else:  # slide ever more rarely while that gains less than the new peaks do
            refit_gain = before - descent.surrogate
            rounding = min(0.03, 0.3 * gap) / (1 + self.pause)
            gain = self._slide(100, rounding, accuracy, self.problem.space._rectified)
            self.pause = 0 if gain > 0.5 * refit_gain else min(2 * self.pause + 1, 15)
            self.rest = self.pause
        if len(descent.given) or not self.hasty:
            descent.refit_pool(accuracy)

    def finish(self) -> Atoms | None:
        """The function in its final form, or None if an interpolant was wanted and not found."""
        if self.exact:
            return None if self.finisher.misses else self.descent.atoms
        return self.finisher.finish(self.tol)

    def _start(self, peak: float) -> None:
        """Begins with a problem a little harder than the one that the start solves."""
        descent, problem = self.descent, self.problem
        self.started = True
        if not problem.loss.smooth:
            heat = (peak or 1.0) if problem.interpolates else max(1.0, peak / problem.lam)
            descent.anchor(descent.centre, _COOLING * heat * descent.softness)
            return
        if descent.norm:
            values = problem.price(descent.C, descent.atoms.thetas, descent.resources)
            peak = float(np.average(values, weights=descent.atoms.coefficients))
        descent.lam = max(problem.lam, _COOLING * peak)

    def _cool(self, peak: float, centre: Array) -> None:
        """Moves on to a harder problem, once the present one is solved about as well as it fits."""
        descent, problem, bias = self.descent, self.problem, self.bias
        ready = peak < descent.lam * (1 + 5 * bias)
        self.cooled = ready
        if problem.loss.smooth:
            descent.lam = max(problem.lam, descent.lam * (_COOLING if ready else 1))
            return
        # Past this, rounding would swamp the dual.
        frozen = descent.noise > 0.01 * self.tol * descent.lam
        cool = ready and not frozen and bias > 0.1 * self.tol
        # Interpolation stays centred at zero, which makes its bias an honest one.
        centred = not problem.interpolates and not self.early
        descent.anchor(centre * centred, descent.softness * (_COOLING if cool else 1))
        self.exact = frozen and self.finisher.linear

    def _slide(self, evaluations: int, rounding: float, accuracy: float, mix: bool) -> float:
        """Slides and refits, and returns the gain. With `mix` the refit may take old atoms back."""
        descent = self.descent
        old, before = descent.atoms, descent.surrogate
        descent.slide(evaluations, rounding, 0.003 * accuracy)
        descent.merge(3 * accuracy)
        descent.refit(old.thetas if mix else old.thetas[:0], accuracy)
        if descent.surrogate > before:  # the rounded kinks misled it
            descent.move_to(old)
        return before - descent.surrogate
