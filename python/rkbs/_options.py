"""The keywords that all solvers share."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TypedDict

from . import _checks as checks
from ._resources import Resources
from .solution import Progress


class Keywords(TypedDict, total=False):
    tol: float
    time_limit: float | None
    max_rounds: int
    seed: int
    threads: int | None
    executor: Executor | None
    progress: bool | None
    callback: Callable[[Progress], bool | None] | None


@dataclass(frozen=True)
class Options:
    tol: float = 1e-2
    time_limit: float | None = None
    max_rounds: int = 5000
    seed: int = 0
    threads: int | None = None
    executor: Executor | None = None
    progress: bool | None = None
    callback: Callable[[Progress], bool | None] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "tol", checks.number("tol", self.tol, 0, 1))
        checks.integer("max_rounds", self.max_rounds, 1)
        checks.integer("seed", self.seed, 0)
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function of one argument, got {self.callback!r}.")

    def resources(self) -> Resources:
        """Starts the clock."""
        return Resources.checked(self.threads, self.time_limit, self.executor)
