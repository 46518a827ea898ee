"""Limiting BLAS to one thread during a fit, and restoring its thread counts afterwards.

A multithreaded BLAS would change the last bits of a result, and compete with the fit's own threads
for the cores. For MKL and for OpenMP builds of OpenBLAS, threadpoolctl sets the count of the
current thread alone. For any other BLAS it sets the count of the whole process. So the two kinds of
limit are set and lifted separately.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Makes BLAS serial for the current thread within the context.

    Contexts may be nested, and those of different threads may overlap in any order.
    """
    with _THREAD_LIMIT.held(), _PROCESS_LIMIT.held():
        yield


@functools.cache
def _libraries(per_thread: bool) -> list[LibController]:
    """Returns the loaded BLAS libraries that keep a count for each thread, or else the others."""
    blas = ThreadpoolController().select(user_api="blas")
    on_openmp = blas.select(internal_api="openblas").select(threading_layer="openmp")
    local = on_openmp.lib_controllers + blas.select(internal_api="mkl").lib_controllers
    return [library for library in blas.lib_controllers if (library in local) == per_thread]


class _ThreadLimit(threading.local):
    """The limit on the libraries that keep a count for each thread."""

    def __init__(self) -> None:
        self._saved_counts: dict[LibController, int] = {}

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        if self._saved_counts:  # An enclosing context on this thread will lift the limit.
            yield
            return
        self._saved_counts = {
            library: library.num_threads for library in _libraries(per_thread=True)
        }
        try:
            for library in self._saved_counts:
                library.set_num_threads(1)
            yield
        finally:
            self.lift()

    def lift(self) -> None:
        while self._saved_counts:
            library, count = self._saved_counts.popitem()
            library.set_num_threads(count)


class _ProcessLimit:
    """The limit on the libraries that keep one count for the whole process.

    Several threads may hold the limit at once, and the last one to leave lifts it.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._holders: set[object] = set()
        self._saved_counts: dict[LibController, int] = {}

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        holder = object()
        try:
            with self.lock:
                self._holders.add(holder)
                for library in _libraries(per_thread=False):
                    if (count := library.num_threads) != 1:
                        self._saved_counts[library] = count
                        _set_for_process(library, 1)
            yield
        finally:
            with self.lock:
                self._holders.discard(holder)
                if not self._holders:
                    self.lift()

    def lift(self) -> None:
        """Restores each count, unless the program has set another one in the meantime."""
        self._holders.clear()
        while self._saved_counts:
            library, count = self._saved_counts.popitem()
            if library.num_threads == 1:
                _set_for_process(library, count)


def _set_for_process(library: LibController, count: int) -> None:
    """Sets a library's thread count, whichever thread set it last.

    threadpoolctl lets only the first thread that limits OpenBLAS control it, and ignores all other
    threads. So its record of that thread is cleared before and after the change.
    """
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


def _lift_in_child() -> None:
    """Lifts both limits in a forked child.

    The fits that hold the limits continue in the parent alone, so they would never lift them here.
    """
    _PROCESS_LIMIT.lock.release()
    _PROCESS_LIMIT.lift()
    _THREAD_LIMIT.lift()


_THREAD_LIMIT, _PROCESS_LIMIT = _ThreadLimit(), _ProcessLimit()
# The lock is held across a fork, so that a child never inherits a limit that is half set.
os.register_at_fork(
    before=_PROCESS_LIMIT.lock.acquire,
    after_in_parent=_PROCESS_LIMIT.lock.release,
    after_in_child=_lift_in_child,
)
