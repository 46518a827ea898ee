"""Running a fit's tasks in parallel, and showing their progress."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend

from ..._base.background import map_in_threads
from ..._base.budget import Budget
from ..._base.progress import ProgressBar
from ..._base.threads import pinned_default
from .blas import serial_blas

Result = TypeVar("Result")


class _Display:
    """A fit's progress bar, and the event that tells its tasks to stop.

    Attributes:
        bar: The progress bar.
        share: The fraction of the fit that is done.
        abandoned: An event that is set when a task has failed or the fit has ended.
    """

    def __init__(self, wanted: bool | None) -> None:
        self.bar, self.share, self.abandoned = ProgressBar(wanted), 0.0, threading.Event()
        self._began, self._shown, self._lock = time.monotonic(), -1, threading.Lock()

    def pulse(self) -> bool:
        """Redraws the bar once a second, and returns whether the fit has been abandoned.

        This is the budget's `stop` callback. The core calls it many times a second, which keeps the
        elapsed time on the bar running.
        """
        if (seconds := int(time.monotonic() - self._began)) != self._shown:
            with self._lock:
                self._shown = seconds
                self.bar.show(self.share, f"fitting, {seconds // 60}:{seconds % 60:02}")
        return self.abandoned.is_set()


@dataclass(frozen=True)
class Workers:
    """Runs the tasks of a fit in parallel, within a budget of threads and time.

    If `n_jobs` gives more than one job, that many tasks run at once, on joblib's active backend.
    Otherwise one task runs on each of the budget's threads.
    """

    n_jobs: int | None
    budget: Budget
    _display: _Display
    _span: tuple[float, float] = (0.0, 1.0)  # The tasks fill this part of the progress bar.

    def with_progress_span(self, begin: float, end: float) -> "Workers":
        """Returns workers whose tasks fill only a part of the present span of the progress bar.

        `begin` and `end` are fractions of that span.
        """
        low, high = self._span
        return replace(self, _span=(low + begin * (high - low), low + end * (high - low)))

    def with_time_share(self, fraction: float) -> "Workers":
        """Returns workers that have only this fraction of the time that is left."""
        return replace(self, budget=self.budget.share(fraction))

    def map(
        self, function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]
    ) -> list[Result]:
        """Returns function(*task, budget) for each task, in order.

        With several jobs and an explicit thread count, each task gets that count. Otherwise the
        running tasks share the threads. No result depends on which thread or process computes it.
        """
        budget, display, (low, high) = self.budget, self._display, self._span
        display.share = low
        if (jobs := effective_n_jobs(self.n_jobs)) > 1:
            budget = replace(
                budget, threads=budget.threads or max(1, budget.default_threads // jobs)
            )
            # joblib's threading backend fails if the system refuses to start a thread, so
            # `map_in_threads` replaces it. Any other backend is used as it is.
            if not isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend):
                calls = (delayed(_run_task)(function, task, budget) for task in tasks)
                return Parallel(self.n_jobs, prefer="threads")(calls)
        else:
            jobs = max(1, min(budget.threads or budget.default_threads, len(tasks)))
            budget = replace(budget, threads=budget.threads and budget.threads // jobs)

        def run(task: tuple[Any, ...]) -> Result:
            result = _run_task(function, task, budget)
            display.share += (high - low) / len(tasks)
            return result

        return map_in_threads(run, tasks, min(jobs, len(tasks)), display.abandoned)


@contextlib.contextmanager
def working(n_jobs: int | None, progress: bool | None, budget: Budget) -> Iterator[Workers]:
    """Yields the workers for one fit. On exit, it stops their tasks and closes the progress bar."""
    display = _Display(progress)
    try:
        with _thread_settings(budget):
            yield Workers(n_jobs, replace(budget, stop=display.pulse), display)
    finally:
        display.abandoned.set()
        display.bar.close()


@contextlib.contextmanager
def _thread_settings(budget: Budget) -> Iterator[None]:
    """Gives the current thread the fit's default thread count, and a serial BLAS."""
    with pinned_default(budget.default_threads), serial_blas():
        yield


def _run_task(function: Callable[..., Result], task: tuple[Any, ...], budget: Budget) -> Result:
    """Runs one task of a fit, on any thread of any process."""
    with _thread_settings(budget):
        return function(*task, budget)
