"""Comparing the candidates under a time limit.

A complete comparison on a sample gives a better model than an unfinished comparison on all the
data. So the comparison is repeated at growing sizes, for as long as the time allows.
"""

import math
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._data.samples import PROBE_ROWS
from .._data.scaling import associations
from .._data.study import Study
from .._data.table import Indices
from .._tasks.workers import Workers
from .comparison import Plan, Selection, compared


@dataclass(frozen=True)
class _Settings:
    # The first comparison has this many rows and inputs. It gives a rough model within a fraction
    # of a second, and a smaller one would hardly be faster.
    first_rows: int = 200
    first_inputs: int = 32
    # The first comparison also has at least this many rows for each output. With many classes, most
    # of them would otherwise have only one row.
    rows_for_each_output: int = 5
    # The first comparison may take this long even if reading the table has used up the limit, since
    # the fit would otherwise return a constant. This is half of the time by which a fit may overrun
    # its limit.
    first_seconds: float = 0.5
    # The time of a comparison grows as this power of the number of rows. The power is above 1
    # because more rows also bring more atoms.
    time_exponent: float = 1.3
    # These are the least and the largest ratio of a comparison's work to the work of the one
    # before. A smaller increase would not give a better model, and the last measured time says too
    # little about a larger increase. The step to the full comparison may be smaller.
    work_ratios: tuple[float, float] = (1.5, 30)


_SETTINGS = _Settings()

# Each phase of a fit plans to take this share of the time that is left. The rest is kept for the
# later phases, which are shorter.
PHASE_SHARE = 0.75


class _Size(NamedTuple):
    """The size of a comparison."""

    rows: int
    inputs: int
    candidates: int = 1
    folds: int = 1

    @property
    def work(self) -> float:
        """An estimate of the comparison's time, up to a constant factor."""
        return self.rows**_SETTINGS.time_exponent * math.prod(self[1:])

    def grown(self, work: float, most: "_Size") -> "_Size":
        """Returns a size that takes about this much `work`, and does not exceed `most`.

        The work goes to more rows first, and then to inputs, candidates and folds, in that order.
        """
        rows = min(most.rows, int(self.rows * (work / self.work) ** (1 / _SETTINGS.time_exponent)))
        sizes = [rows, 1, 1, 1]
        for at in (1, 2, 3):
            sizes[at] = max(
                self.inputs if at == 1 else 1, min(most[at], int(work / _Size(*sizes).work))
            )
        return _Size(*sizes)


def within_time(full: Study, plan: Plan, workers: Workers) -> tuple[Selection, bool]:
    """Returns the best comparison that the time allows, and whether it is the full comparison.

    The measured time of each comparison determines how large the next one can be.
    """
    budget = workers.budget
    if budget.seconds == math.inf:
        return compared(full, plan, workers), True
    rows = max(len(fold.train.rows) for fold in full.folds)
    most = _Size(rows, len(full.used), len(plan.candidates) + plan.try_successor, len(full.folds))
    least = max(_SETTINGS.first_rows, _SETTINGS.rows_for_each_output * full.table.Y.shape[1])
    size = _Size(min(least, rows), min(_SETTINGS.first_inputs, most.inputs))
    least_ratio, largest_ratio = _SETTINGS.work_ratios
    inputs = _ranked_inputs(full)
    done: list[Selection] = []
    prolonged = replace(workers, budget=budget.at_least(_SETTINGS.first_seconds))
    while True:
        began = time.monotonic()
        study, affordable = (full, plan) if size == most else _reduced(full, plan, size, inputs)
        limited = workers if done else prolonged
        done.append(compared(study, affordable, limited))
        if size == most and not limited.budget.expired:
            return done[-1], True
        work_ratio = min(PHASE_SHARE * budget.seconds / (time.monotonic() - began), largest_ratio)
        larger = size.grown(work_ratio * size.work, most) if work_ratio > 1 else size
        if budget.expired or (larger != most and larger.work < least_ratio * size.work):
            return min(done, key=_first_fold_loss), False
        size = larger


def _first_fold_loss(selection: Selection) -> float:
    """Returns the least loss of a member on the first fold, which every comparison uses."""
    return min(path.best_trials[0].held_out.loss for path, _ in selection.chosen)


def _reduced(full: Study, plan: Plan, size: _Size, inputs: Indices) -> tuple[Study, Plan]:
    """Returns the study and the plan cut down to `size`. `inputs` ranks the bases, best first."""
    folds = [full.fold(number, size.rows) for number in range(size.folds)]
    # The final models take only a few rounds, so they can afford more rows than the folds.
    whole = full.sample(full.whole, 2 * size.rows)
    try_successor = plan.try_successor and size.candidates > len(plan.candidates)
    fewer = plan._replace(
        candidates=plan.candidates[: size.candidates], try_successor=try_successor
    )
    return full.narrowed(folds, whole, np.sort(inputs[: size.inputs])), fewer


def _ranked_inputs(study: Study) -> Indices:
    """Returns the bases, ordered by their association with the targets, strongest first.

    The association is measured on the first fold's training rows. If the first comparison can take
    all bases, they are left in their own order.
    """
    if len(study.used) <= _SETTINGS.first_inputs:
        return study.used
    X, Y, _ = study.sample(study.folds[0].train, PROBE_ROWS).within(study.table)
    return np.argsort(-associations(X, Y), kind="stable")
