"""The outer loop that every convex problem shares."""

import contextlib
import math
import time
from collections.abc import Callable

from ._bound import Bound, Dual
from ._checks import Array
from ._descent import Descent
from ._examiner import Examiner
from ._finisher import Finisher
from ._found import Found
from ._options import Options
from ._problem import Atoms, Problem
from ._progress import ProgressBar
from ._resources import Resources
from ._schedule import Schedule
from ._scout import Scout
from .solution import Progress, Round, Status, relative_gap

_AIM = 0.83  # the share of tol that the gap must reach before it is checked
_PATIENCE = 100  # rounds without progress

Check = Callable[[float, float], bool]


class Loop:
    """Searches for peaks, bounds the optimum with them, and adds them to the function."""

    def __init__(
        self, problem: Problem, start: Atoms, pool: Array, options: Options, resources: Resources
    ) -> None:
        self.problem, self.options, self.resources = problem, options, resources
        self.began = time.monotonic()
        self.descent = Descent(problem, start, pool, resources)
        self.bound = Bound(self.descent)
        self.scout = Scout(self.descent, options.seed)
        self.schedule = Schedule(Finisher(self.scout), options.tol)
        self.examiner = Examiner(self.bound, self.scout)
        self.history: list[Round] = []
        self.checked: float | None = None  # the last bound to have passed its check
        self.next_refresh = 0.0
        self.best, self.objective = start, math.inf
        self._attain(start)
        if not problem.loss.smooth:  # its dual cannot be read off a function: begin from the top
            self.descent.move_to(problem.atoms(None))

    def run(self, tol: float, check: Check | None = None, aim: float = _AIM) -> Status:
        """Goes on until the gap is at most `tol` and has passed `check`, or to some limit."""
        descent, interpolates = self.descent, self.problem.interpolates
        self.schedule.tol, self.checked = tol * aim / _AIM, None
        self.bound.allowance = 0.0 if check else self.examiner.allowance * tol
        if self.objective == 0:
            self.examiner.proved = True
            self._record()
            return "converged"
        # Time is kept back for the last linear program, and for a search that tests the gap.
        descent.resources = self.resources.share(1.0 if check else 0.75 if interpolates else 0.9)
        with contextlib.closing(ProgressBar(self.options.progress, tol)) as bar:
            status = self._rounds(tol, check or self.examiner.check, aim, bar)
        descent.resources = self.resources
        if status != "converged":
            self.examiner.proved = False
            if interpolates and not self.schedule.hopeless and not self.schedule.early:
                self._attain(self.schedule.finish())
            reportable = self.objective < math.inf and status != "stopped"
            if reportable and not check and not self.resources.expired:
                self.examiner.audit(-math.inf, 1.0)
        return status

    def _rounds(self, tol: float, check: Check, aim: float, bar: ProgressBar) -> Status:
        descent, schedule, watch = self.descent, self.schedule, _Watch(tol)
        descent.refit(descent.pool[:0], 0.0, steps=0)
        for number in range(1, self.options.max_rounds + 1):
            self._attain(descent.atoms)
            found = self._search()
            converged = self._estimated_gap <= aim * tol and self._conclude(tol, check)
            if self.problem.interpolates and not converged:
                self._refresh_interpolant()
            stop = self._record()
            bar.show(self._estimated_gap, len(descent.atoms.thetas))
            if converged:
                return "converged"
            if stop:
                return "stopped"
            if descent.resources.expired:
                return "time_limit"
            hardness = descent.lam, descent.softness
            if schedule.hopeless or watch.stalled(self._estimated_gap, schedule.estimate, hardness):
                return "stalled"
            if number < self.options.max_rounds:
                schedule.step(found, self.bound.scaled(), self._estimated_gap)
        return "round_limit"

    def _search(self) -> Found:
        """Searches at a new dual, and offers that as a bound."""
        C = self.bound.probe(blend=not self.schedule.early)
        accuracy = min(1e-3, 0.03 * max(self.schedule.tol, self._estimated_gap))
        found, peak = self.scout.search(C, accuracy, self.schedule.hasty)
        self.bound.revise(found.thetas)
        if not self.descent.resources.expired:  # a search cut short would flatter it
            self.bound.offer(C, peak)
        return found

    def _conclude(self, tol: float, check: Check) -> bool:
        """Checks the dual and puts the function in its final form. Is the gap within tol still?"""
        if self.checked != self.bound.best.value:
            if not check(min(self.objective, self.schedule.estimate), tol):
                return False
            self.checked = self.bound.best.value
        if self.problem.loss._slopes or relative_gap(self.objective, self.dual.value) <= tol:
            self._attain(self.schedule.finish(), self.dual.value / (1 - tol))
        if relative_gap(self.objective, self.dual.value) <= tol:
            return True
        self.schedule.caution *= 2
        return False

    def _refresh_interpolant(self) -> None:
        """Makes an interpolant now and then, so that a solve that is cut short has a good one."""
        schedule, rounds = self.schedule, len(self.history)
        ripe = self._estimated_gap < 0.1 and schedule.bias < 0.01 and rounds >= self.next_refresh
        if ripe and self.objective > 1.007 * schedule.estimate:
            self._attain(schedule.finish())
            self.next_refresh = 1.3 * rounds

    def _attain(self, atoms: Atoms | None, good_enough: float = 0.0) -> None:
        """Keeps a function if its objective is the best so far, or good enough."""
        if atoms is None:
            return
        problem, descent = self.problem, self.descent
        Z = descent.Z if atoms is descent.atoms else problem.predict(atoms, self.resources)
        if problem.interpolates and not problem.fits(Z):
            return
        objective = descent.loss.value(Z) + problem.lam * float(atoms.coefficients.sum())
        if objective <= max(self.objective, good_enough):
            self.best, self.objective = atoms, objective

    @property
    def dual(self) -> Dual:
        """The one to report."""
        return self.bound.proven if self.examiner.proved else self.bound.best

    @property
    def atoms(self) -> Atoms:
        """The best function so far, or the closest one while there is no interpolant."""
        return self.best if self.objective < math.inf else self.descent.atoms

    @property
    def _estimated_gap(self) -> float:
        """The gap that finishing now should give."""
        schedule, bound = self.schedule, self.bound.best.value
        gap = 1.0 if schedule.early else relative_gap(schedule.estimate, bound)
        if self.problem.interpolates:
            gap = max(gap, schedule.bias)
        return min(gap, relative_gap(self.objective, bound), 1.0)

    def _record(self) -> bool:
        """Adds the round to the history, and returns whether the callback asks to stop."""
        seconds, count = time.monotonic() - self.began, len(self.atoms.thetas)
        starts, self.scout.starts = self.scout.starts, 0
        values = (len(self.history) + 1, seconds, self.objective, self.dual.value, count, starts)
        self.history.append(Round(*values))
        callback = self.options.callback
        return bool(callback and callback(Progress(*values, self.problem.function(self.atoms))))


class _Watch:
    """Progress is a gap or an objective lower than ever, or a move to a harder problem."""

    def __init__(self, tol: float) -> None:
        self.tol, self.idle = tol, 0
        self.gap = self.objective = math.inf
        self.hardness = (math.inf, math.inf)

    def stalled(self, gap: float, objective: float, hardness: tuple[float, float]) -> bool:
        self.idle += 1
        if gap < 0.9 * self.gap:
            self.gap, self.idle = gap, 0
        if objective < self.objective * (1 - 0.002 * self.tol) or hardness != self.hardness:
            self.objective, self.hardness, self.idle = objective, hardness, 0
        return self.idle > _PATIENCE
