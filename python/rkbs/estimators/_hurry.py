"""Spending a time limit well: a whole comparison on a sample beats the start of one on all rows."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._base.budget import Budget
from ._folds import Fold
from ._selection import Selection
from ._table import Rows


@dataclass(frozen=True)
class _Settings:
    first_rows: int = 200  # enough for a rough model, within a fraction of a second
    rows_for_each_output: int = 5
    held_out_rows: int = 2000  # enough to rank the steps of a path
    growth: float = 1.3  # time grows as this power of the rows, since the atoms grow too
    least_leap: float = 1.5  # of the work: a smaller one would not give a better model
    longest_leap: float = 30  # beyond it, the last time says too little about the next
    caution: float = 0.7  # of the time left, which the next comparison is planned to take


_SETTINGS = _Settings()


def within_time(
    full: Selection, compare: Callable[[Selection], Selection], classes: Rows | None, budget: Budget
) -> tuple[Selection, bool]:
    """The best comparison that the time allows, and whether that is the full one.

    Each one's time says how many rows, and then folds, the next can afford.
    """
    if budget.seconds == math.inf:
        return compare(full), True
    ranks, most = _ranks(full, classes), max(len(fold.train.rows) for fold in full.folds)
    least = max(_SETTINGS.first_rows, _SETTINGS.rows_for_each_output * full.table.Y.shape[1])
    rows, folds, best = min(least, most), 1, None
    while True:
        whole, began = (rows, folds) == (most, len(full.folds)), time.monotonic()
        done = compare(full if whole else _sampled(full, rows, folds, ranks))
        if budget.expired:
            return min(filter(None, (best, done)), key=_first_loss), False
        leap = _SETTINGS.caution * budget.seconds / (time.monotonic() - began)
        work = folds * rows**_SETTINGS.growth
        affordable = work * min(leap, _SETTINGS.longest_leap)
        rows = min(most, int(affordable ** (1 / _SETTINGS.growth)))
        folds = max(1, min(len(full.folds), int(affordable / most**_SETTINGS.growth)))
        gain = folds * rows**_SETTINGS.growth / work
        if whole or (gain < _SETTINGS.least_leap and (rows, folds) != (most, len(full.folds))):
            return done, whole
        best = done


def _sampled(full: Selection, rows: int, folds: int, ranks: Rows) -> Selection:
    sampled = [
        Fold(train.sample(rows, ranks), test.sample(_SETTINGS.held_out_rows, ranks))
        for train, test in full.folds[:folds]
    ]
    return replace(full, folds=sampled, whole=full.whole.sample(2 * rows, ranks))


def _ranks(selection: Selection, classes: Rows | None) -> Rows:
    """A random order of the rows, which begins with one of each class from each training set."""
    ranks = np.random.default_rng(selection.seed).permutation(len(selection.table.X))
    for train, _ in selection.folds if classes is not None else ():
        ranks[train.rows[np.unique(classes[train.rows], return_index=True)[1]]] = -1
    return ranks


def _first_loss(selection: Selection) -> float:
    return selection.best[1].trials[0].held_out
