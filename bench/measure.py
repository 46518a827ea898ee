"""Time, memory and tables."""

import contextlib
import multiprocessing.pool
import os
import re
import resource
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock


def seconds(call: Callable[[], object], budget: float = 0.6) -> float:
    """The shortest time of one call, after a warm-up: the machine may be shared."""
    call()
    time.sleep(0.1)  # for the previous library's threads to stop spinning
    once = timeit.timeit(call, number=1)
    number = max(1, int(0.002 / once))
    repeat = max(3, int(budget / (number * once)))
    return min(timeit.repeat(call, number=number, repeat=repeat)) / number


def peak_megabytes() -> float:
    """Linux's ru_maxrss would include that of the parent process."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


class Setup(NamedTuple):
    data: Path  # the folder of the public tables
    out: Path
    against: Path | None  # where another revision of rkbs is installed


def processes(count: int, library: Path | None) -> multiprocessing.pool.Pool:
    """With `library`, they import rkbs from there."""
    path = sys.path if library is None else [str(library), *sys.path]
    with mock.patch.object(sys, "path", path):  # which a spawned process inherits
        return multiprocessing.get_context("spawn").Pool(count)


def isolated(function: Callable[..., Any], *arguments: Any, library: Path | None = None) -> Any:
    """Runs in a process of its own, whose peak memory is that of this call alone."""
    with processes(1, library) as pool:
        return pool.apply(function, arguments)


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """Confines the processes that are started within it, and all their threads, to one core.

    It needs Linux, since macOS has no way to pin a process.
    """
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Floats get three significant digits."""
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(map(_cell, line)) + " |\n" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:.3g}"
    return "" if value is None else str(value)
