"""Spending a time limit well: a whole comparison on a sample beats the start of one on all data."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._base.budget import Budget
from .._base.checks import Array
from ._folds import Fold
from ._scaling import Scaling
from ._selection import Selection
from ._table import Rows


@dataclass(frozen=True)
class _Settings:
    first_rows: int = 200  # enough for a rough model, within a fraction of a second
    rows_for_each_output: int = 5  # or many classes would have one row each
    first_inputs: int = 32  # fewer would hardly be faster
    screening_values: int = 2_000_000  # of X, to rank its columns within a tenth of a second
    held_out_rows: int = 2000  # enough to rank the steps of a path
    finishing: int = 2  # times the rows, which the few finishing rounds can afford
    growth: float = 1.3  # time grows as this power of the rows, since the atoms grow too
    least_leap: float = 1.5  # of the work: a smaller one would not give a better model
    longest_leap: float = 30  # beyond it, the last time says too little about the next
    caution: float = 0.8  # of the time left, which the next comparison is planned to take


_SETTINGS = _Settings()


class _Size(NamedTuple):
    rows: int
    inputs: int
    folds: int

    @property
    def work(self) -> float:
        return self.rows**_SETTINGS.growth * self.inputs * self.folds

    def grown(self, work: float, most: "_Size") -> "_Size":
        """More rows first, then more inputs, then more folds."""
        rows = min(most.rows, int(self.rows * (work / self.work) ** (1 / _SETTINGS.growth)))
        inputs = max(self.inputs, min(most.inputs, int(work / _Size(rows, 1, 1).work)))
        return _Size(rows, inputs, max(1, min(most.folds, int(work / _Size(rows, inputs, 1).work))))


def within_time(
    full: Selection,
    scaling: Scaling,
    compare: Callable[[Selection, Scaling], Selection],
    budget: Budget,
) -> tuple[Selection, bool]:
    """The best comparison that the time allows, and whether that is the full one.

    Each one's time says how much of the data the next can afford.
    """
    if budget.seconds == math.inf:
        return compare(full, scaling), True
    rows = max(len(fold.train.rows) for fold in full.folds)
    most = _Size(rows, len(scaling.used), len(full.folds))
    least = max(_SETTINGS.first_rows, _SETTINGS.rows_for_each_output * full.table.Y.shape[1])
    size = _Size(min(least, rows), min(_SETTINGS.first_inputs, most.inputs), 1)
    ranks, done = _row_ranks(full), []
    input_ranks = _input_ranks(full, scaling, ranks)
    while True:
        began, screened = (
            time.monotonic(),
            scaling.weighted((input_ranks < size.inputs).astype(float)),
        )
        done.append(compare(full if size == most else _sampled(full, size, ranks), screened))
        if size == most and not budget.expired:
            return done[-1], True
        leap = min(
            _SETTINGS.caution * budget.seconds / (time.monotonic() - began), _SETTINGS.longest_leap
        )
        larger = size.grown(leap * size.work, most) if leap > 1 else size
        if budget.expired or (larger != most and larger.work < _SETTINGS.least_leap * size.work):
            return min(done, key=lambda each: each.best[1].trials[0].held_out.loss), False
        size = larger


def _sampled(full: Selection, size: _Size, ranks: Rows) -> Selection:
    sampled = [
        Fold(train.sample(size.rows, ranks), test.sample(_SETTINGS.held_out_rows, ranks))
        for train, test in full.folds[: size.folds]
    ]
    return replace(
        full, folds=sampled, whole=full.whole.sample(_SETTINGS.finishing * size.rows, ranks)
    )


def _row_ranks(selection: Selection) -> Rows:
    """A random order of the rows, which begins with one of each class from each training set."""
    Y = selection.table.Y
    ranks = np.random.default_rng(selection.seed).permutation(len(Y))
    if selection.loss.labels:
        classes = Y.argmax(axis=1) if Y.shape[1] > 1 else Y[:, 0]
        for train, _ in selection.folds:
            ranks[train.rows[np.unique(classes[train.rows], return_index=True)[1]]] = -1
    return ranks


def _input_ranks(selection: Selection, scaling: Scaling, ranks: Rows) -> Rows:
    """By how much each input, or its size, is correlated with the targets in the first fold."""
    if len(scaling.used) <= _SETTINGS.first_inputs:
        return np.arange(len(scaling.used))
    rows = max(_SETTINGS.first_rows, _SETTINGS.screening_values // len(scaling.used))
    X, Y, _ = scaling.apply(selection.folds[0].train.sample(rows, ranks).within(selection.table))
    scores = sum(np.square(_unit(each).T @ _unit(Y)).sum(axis=1) for each in (X, np.abs(X)))
    return np.argsort(np.argsort(-scores, kind="stable"))


def _unit(columns: Array) -> Array:
    centred = columns - columns.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 0, lengths, 1.0)
