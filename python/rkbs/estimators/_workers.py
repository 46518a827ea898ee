"""Running a fit's tasks side by side, with its progress on show."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import ThreadpoolController

from .._base.background import map_in_threads
from .._base.budget import Budget
from .._base.progress import ProgressBar
from .._base.threads import thread_count

Result = TypeVar("Result")


class _Display:
    """The core asks `pulse` many times a second, which keeps the time on the bar running."""

    def __init__(self, wanted: bool | None) -> None:
        self.bar, self.share, self.abandoned = ProgressBar(wanted), 0.0, threading.Event()
        self._began, self._shown, self._lock = time.monotonic(), -1, threading.Lock()

    def pulse(self) -> bool:
        if (seconds := int(time.monotonic() - self._began)) != self._shown:
            with self._lock:
                self._shown = seconds
                self.bar.show(self.share, f"fitting, {seconds // 60}:{seconds % 60:02}")
        return self.abandoned.is_set()


@dataclass(frozen=True)
class Workers:
    """With `n_jobs` the tasks go through joblib. Otherwise they share the budget's threads."""

    n_jobs: int | None
    budget: Budget
    _display: _Display
    _span: tuple[float, float] = (0.0, 1.0)  # of the bar

    def during(self, begin: float, end: float) -> "Workers":
        """For the work between these shares of theirs."""
        low, high = self._span
        return replace(self, _span=(low + begin * (high - low), low + end * (high - low)))

    def share(self, fraction: float) -> "Workers":
        return replace(self, budget=self.budget.share(fraction))

    def map(
        self, function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]
    ) -> list[Result]:
        """function(*task, budget) for each task. No result depends on who computes it."""
        budget, display, (low, high) = self.budget, self._display, self._span
        display.share = low
        if (jobs := effective_n_jobs(self.n_jobs)) > 1:
            budget = replace(budget, threads=budget.threads or max(1, thread_count(None) // jobs))
            calls = (delayed(_alone)(function, *task, budget) for task in tasks)
            return Parallel(self.n_jobs, prefer="threads")(calls)
        jobs = max(1, min(thread_count(budget.threads), len(tasks)))
        budget = replace(budget, threads=budget.threads and budget.threads // jobs)

        def run(task: tuple[Any, ...]) -> Result:
            result = function(*task, budget)
            display.share += (high - low) / len(tasks)
            return result

        return map_in_threads(run, tasks, jobs, display.abandoned)


@contextlib.contextmanager
def working(n_jobs: int | None, progress: bool | None, budget: Budget) -> Iterator[Workers]:
    display = _Display(progress)
    try:
        with _SERIAL_BLAS:
            yield Workers(n_jobs, replace(budget, stop=display.pulse), display)
    finally:
        display.abandoned.set()
        display.bar.close()


class _SerialBlas:
    """Its threads would change a result's bits, and fight ours. The last fit restores them."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.close()


_SERIAL_BLAS = _SerialBlas()
_libraries = functools.cache(ThreadpoolController)


def _alone(function: Callable[..., Result], *arguments: Any) -> Result:
    """Perhaps in another process."""
    with _SERIAL_BLAS:
        return function(*arguments)
