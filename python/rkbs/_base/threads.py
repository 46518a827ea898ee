"""How many threads a call may use."""

import contextlib
import functools
import math
from pathlib import Path

from .checks import integer
from .native import core

_MOST_THREADS = 1024  # more is a mistake, which the system would answer by ending the process
_CGROUP = Path("/sys/fs/cgroup")
# Where the two versions of Linux's control groups keep a quota and its period.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def thread_count(threads: int | None) -> int:
    """`threads`, or by default what OpenMP's settings, the affinity and the CPU quota allow."""
    if threads is None:
        return min(core.available_threads(), _cpu_quota(_CGROUP))
    return integer("threads", threads, 1, _MOST_THREADS)


@functools.cache
def _cpu_quota(cgroup: Path) -> int:
    """The container's. loky would know it, but importing that breaks joblib's own copy of it."""
    for names in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):  # no such file, or the quota is "max"
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0:
                return math.ceil(quota / period)
    return _MOST_THREADS
