"""A progress bar for long solves, shown in a terminal or a notebook and never in a log."""

import math
import shutil
import sys
import time
from typing import Any

import tqdm

_DELAY_SECONDS = 2.0


class _Bar(tqdm.tqdm):  # type: ignore[type-arg]
    monitor_interval = 0  # or tqdm would leave a thread behind


class ProgressBar:
    """Fills as the gap falls from 1 to `tol`, on a logarithmic scale."""

    def __init__(self, wanted: bool | None, tol: float) -> None:
        stream = sys.stderr
        watched = stream is not None and (stream.isatty() or "ipykernel" in type(stream).__module__)
        self.shown = watched if wanted is None else wanted
        self.due = time.monotonic() + (0 if wanted else _DELAY_SECONDS)
        self.tol = tol
        self.bar: Any = None

    def show(self, gap: float, atoms: int) -> None:
        if not self.shown or time.monotonic() < self.due:
            return
        if self.bar is None:
            columns, rows = shutil.get_terminal_size()
            self.bar = _Bar(
                total=1.0,
                leave=False,
                ncols=columns - 1,
                nrows=rows,
                bar_format="rkbs |{bar}| {desc}",
            )
        self.bar.n = math.log(min(max(gap, self.tol), 1.0)) / math.log(self.tol)
        self.bar.set_description_str(f"estimated gap {gap:.2g}, {atoms} atoms")

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None
