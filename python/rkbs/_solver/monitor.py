"""The part of a solve that faces the user: its history, its bar, its callback and its limits."""

import math
import time
from dataclasses import dataclass, replace

from .._base.progress import ProgressBar
from .history import Progress, Round, Status
from .incumbent import Incumbent
from .iterate import Iterate
from .problem import Problem
from .settings import Settings


@dataclass(frozen=True)
class _Settings:
    pulse: float = 1.0  # seconds into a round at which the callback is asked again
    patience: int = 100  # rounds without progress, which is:
    smaller_gap: float = 0.9  # a gap of this share of the least so far,
    lower_objective: float = 0.002  # an objective lower by this share of tol, or a harder problem


_SETTINGS = _Settings()


class Monitor:
    """The one object of a solve that changes."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.history: list[Round] = []
        self.bar = ProgressBar(settings.progress)
        self.budget = replace(settings.budget, timings={})
        self.watched = replace(self.budget, stop=self._pulse) if settings.callback else self.budget
        self._problem, self._settings = problem, settings
        self._began = self._asked = time.monotonic()
        self._best: Incumbent | None = None
        self._starts, self._stopped = 0, False
        self._record = (math.inf, math.inf, (math.inf, math.inf))  # gap, objective, problem
        self._idle = 0

    def begin(self, best: Incumbent, starts: int) -> None:
        self._best, self._starts, self._idle = best, starts, 0

    def record(self, best: Incumbent, lower: float, starts: int, gap: float) -> None:
        """Ends a round. `starts` are those of all searches so far."""
        number, count = len(self.history) + 1, len(best.atoms.thetas)
        seconds, new = time.monotonic() - self._began, starts - self._starts
        self.history.append(Round(number, seconds, best.objective, lower, count, new))
        self._best, self._starts, tol = best, starts, self._settings.tol
        share = math.log(min(max(gap, tol), 1.0)) / math.log(tol)
        self.bar.show(share, f"estimated gap {gap:.2g}, {count} atoms")
        if not self._stopped:
            self._ask()

    def improve(self, best: Incumbent) -> None:
        """Tells the callback of a better function after the last round, so that it can save it."""
        if best is not self._best and not self._stopped:
            self._best = best
            self._ask()

    def limit(self, iterate: Iterate, estimate: float, gap: float, expired: bool) -> Status | None:
        """Why the solve must end short of its goal, if it must."""
        if self._stopped:
            return "stopped"
        if expired:
            return "time_limit"
        if self._stalled(iterate, estimate, gap):
            return "stalled"
        return "round_limit" if len(self.history) >= self._settings.max_rounds else None

    def _stalled(self, iterate: Iterate, estimate: float, gap: float) -> bool:
        least, lowest, problem = self._record
        if gap < _SETTINGS.smaller_gap * least:
            least = gap
        lower = estimate < lowest * (1 - _SETTINGS.lower_objective * self._settings.tol)
        if lower or problem != (iterate.lam, iterate.surrogate.softness):
            lowest, problem = estimate, (iterate.lam, iterate.surrogate.softness)
        self._idle = self._idle + 1 if self._record == (least, lowest, problem) else 0
        self._record = least, lowest, problem
        return self._idle > _SETTINGS.patience

    def _pulse(self) -> bool:
        """So that the callback can stop a long phase."""
        if not self._stopped and time.monotonic() > self._asked + _SETTINGS.pulse:
            self._ask()
        return self._stopped

    def _ask(self) -> None:
        best, callback = self._best, self._settings.callback
        if callback and best:
            last = self.history[-1] if self.history else Round(0, 0.0, 0.0, 0.0, 0, 0)
            seconds, f = time.monotonic() - self._began, self._problem.function(best.atoms)
            values = last.number, seconds, best.objective, last.dual_objective, len(f.thetas)
            self._stopped = bool(callback(Progress(*values, last.starts, f)))
        self._asked = time.monotonic()
