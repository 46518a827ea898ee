"""The part of a solve that faces the user: its history, progress bar, callback and limits."""

import math
import time
from dataclasses import dataclass, replace

from .._base.budget import Budget
from .._base.progress import ProgressBar
from .conversions import function_of
from .history import Progress, Round, Status
from .incumbent import Incumbent
from .iterate import Surrogate
from .outliers import given_bound, given_objective
from .pool import Pool
from .problem import Atoms
from .settings import Settings
from .state import State


@dataclass(frozen=True)
class _Settings:
    # During a long round, the callback is called again after this many seconds.
    pulse: float = 1.0
    # A solve has stalled after more than this many rounds in a row without progress. Progress is a
    # smaller gap, a lower objective, or a change of the surrogate's lam or proximal parameter.
    patience: int = 100
    # A gap counts as smaller if it is below this share of the last gap that counted.
    smaller_gap: float = 0.9
    # An objective counts as lower if its relative fall exceeds this share of tol.
    lower_objective: float = 0.002


_SETTINGS = _Settings()


class Monitor:
    """Records the rounds, calls the callback, and decides when a solve ends.

    Unlike the `State`, a monitor is changed in place. It has two budgets with one deadline:
    `watched` also expires when the callback asks to stop, and `budget` does not.
    """

    def __init__(self, pool: Pool, start: Atoms, settings: Settings) -> None:
        self._began = self._asked = time.monotonic()
        self.history: list[Round] = []
        self.budget = replace(settings.budget, timings={})
        self.watched = replace(self.budget, stop=self._pulse) if settings.callback else self.budget
        self.tol, self._settings = settings.tol, settings
        self._bar, self._stopped = ProgressBar(settings.progress), False
        self.begin(pool, start)

    def begin(self, pool: Pool, start: Atoms) -> None:
        """Switches to the pool's problem. The history, the clock and the count of rounds go on."""
        first = Incumbent.of(Surrogate.of(pool.problem).at(start, self.budget))
        self.best = first._replace(ceiling=first.objective)
        self._problem, self._starts = pool.problem, pool.starts
        # This holds the gap, the objective and the surrogate's (lam, proximal) that last counted as
        # progress.
        self._record = (math.inf, math.inf, (math.inf, math.inf))
        self._idle = 0

    def end_round(self, state: State, budget: Budget) -> Status | None:
        """Records the round, and returns the status if the solve should end, or else None."""
        best, gap, tol = state.best, state.gap, self._settings.tol
        number, seconds = len(self.history) + 1, time.monotonic() - self._began
        count, starts = len(best.atoms.thetas), state.pool.starts - self._starts
        lower = state.lower if self._problem.loss.convex else 0.0
        lower = given_bound(self._problem, lower, state.bound.C)
        self.history.append(Round(number, seconds, self._objective(best), lower, count, starts))
        self.best, self._starts = best, state.pool.starts
        share = math.log(max(gap, tol)) / math.log(tol)
        self._bar.show(share, f"estimated gap {gap:.2g}, {count} atoms")
        self._ask()
        if state.converged:
            return "converged"
        if self._stopped:
            return "stopped"
        if budget.expired:
            return "time_limit"
        if state.continuation.exhausted or self._stalled(state):
            return "stalled"
        return "round_limit" if number >= self._settings.max_rounds else None

    def improve(self, best: Incumbent) -> None:
        """Shows the callback a better function from after the last round, so it can save it."""
        if best is not self.best:
            self.best = best
            self._ask()

    def close(self) -> None:
        self._bar.close()

    def _objective(self, best: Incumbent) -> float:
        return given_objective(self._problem, best.objective, best.atoms, best.Z)

    def _stalled(self, state: State) -> bool:
        least, lowest, surrogate = self._record
        iterate, estimate = state.iterate, state.continuation.estimate(state.iterate)
        if state.gap < _SETTINGS.smaller_gap * least:
            least = state.gap
        lower = estimate < lowest * (1 - _SETTINGS.lower_objective * self._settings.tol)
        if lower or surrogate != (iterate.lam, iterate.surrogate.proximal):
            lowest, surrogate = estimate, (iterate.lam, iterate.surrogate.proximal)
        self._idle = self._idle + 1 if self._record == (least, lowest, surrogate) else 0
        self._record = least, lowest, surrogate
        if stalled := self._idle > _SETTINGS.patience:
            self._idle = 0  # `prove` runs further rounds with this monitor, and counts afresh.
        return stalled

    def _pulse(self) -> bool:
        """Returns whether to stop, and first calls the callback if that is due.

        The `watched` budget polls this, so that the callback can stop a long phase.
        """
        if time.monotonic() > self._asked + _SETTINGS.pulse:
            self._ask()
        return self._stopped

    def _ask(self) -> None:
        if (callback := self._settings.callback) and not self._stopped:
            last = self.history[-1] if self.history else Round(0, 0.0, 0.0, 0.0, 0, 0)
            seconds, f = time.monotonic() - self._began, function_of(self._problem, self.best.atoms)
            values = last.number, seconds, self._objective(self.best), last.dual_objective
            self._stopped = bool(callback(Progress(*values, len(f.thetas), last.starts, f)))
        self._asked = time.monotonic()
