"""The compiled core: which build to load, and on how many threads to run it."""

import functools
import importlib
import importlib.metadata
import importlib.util
import math
import os
from typing import Any

from ._checks import integer

_supported = importlib.import_module("rkbs._processor").levels()
LEVELS: tuple[str, ...] = tuple(
    level for level in _supported if importlib.util.find_spec(f"rkbs._core_{level}")
)
LEVEL = os.environ.get("RKBS_LEVEL") or (LEVELS or _supported)[0]
if LEVEL not in LEVELS:
    raise ImportError(
        f"rkbs cannot use the instruction level {LEVEL!r}: those that were built and that this "
        f"processor runs are {list(LEVELS)}. Unset RKBS_LEVEL, or reinstall with every level."
    )
core: Any = importlib.import_module(f"rkbs._core_{LEVEL}")

_MOST_THREADS = 1024


@functools.cache
def _cpu_quota() -> int:
    import loky

    return loky.cpu_count()


def thread_count(threads: int | None) -> int:
    """`threads`, or by default what OpenMP's settings, the affinity and the CPU quota allow."""
    if threads is None:
        return min(core.available_threads(), _cpu_quota())
    return integer("threads", threads, 1, _MOST_THREADS)


def control(threads: int | None, seconds: float = math.inf) -> Any:
    """The resources for one call of the core. Calls that overlap share the default threads."""
    return core.Control(thread_count(threads), seconds, threads is None)


def build_info() -> dict[str, Any]:
    """The instruction level in use, those available, the default thread count, and versions."""
    return {
        "level": LEVEL,
        "levels": LEVELS,
        "threads": thread_count(None),
        "compiler": core.compiler,
        "eigen": ".".join(map(str, core.eigen)),
        "openmp": core.openmp,
        **{name: importlib.metadata.version(name) for name in ("rkbs", "numpy", "highspy")},
    }
