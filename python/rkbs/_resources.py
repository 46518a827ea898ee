"""The threads, the executor and the time that a solve may use."""

import math
import time
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass
from typing import Any, Self

from ._checks import number
from ._native import control, thread_count

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Resources:
    threads: int | None
    deadline: float = math.inf  # on the monotonic clock
    executor: Executor | None = None

    @classmethod
    def checked(
        cls, threads: int | None, time_limit: float | None = None, executor: Executor | None = None
    ) -> Self:
        unlimited = time_limit is None or time_limit == math.inf
        seconds = math.inf if unlimited else number("time_limit", time_limit)
        if executor is not None and not isinstance(executor, Executor):
            raise ValueError(
                f"executor must be a concurrent.futures.Executor, got {executor!r}. "
                "For Dask, pass client.get_executor()."
            )
        return cls(
            None if threads is None else thread_count(threads), time.monotonic() + seconds, executor
        )

    @property
    def seconds(self) -> float:
        """The time that is left."""
        return max(0.0, self.deadline - time.monotonic())

    @property
    def expired(self) -> bool:
        return self.seconds == 0

    def share(self, fraction: float) -> Self:
        """The same with this fraction of the time that is left."""
        return type(self)(self.threads, time.monotonic() + fraction * self.seconds, self.executor)

    def control(self) -> Any:
        return control(self.threads, self.seconds)

    def finishes(self, future: Future[Any]) -> bool:
        """Waits until the future is done or the time is up, staying open to Ctrl-C."""
        while not future.done() and not self.expired:
            wait([future], _POLL_SECONDS)
        return future.done()
