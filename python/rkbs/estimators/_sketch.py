"""Loose rounds of the solver: good enough to compare penalties by, at a fraction of a solve."""

import math
from typing import NamedTuple

import numpy as np

from .._descent import Descent
from .._problem import Atoms, Problem
from .._resources import Resources
from .._search import Search
from .._seeds import key


class Effort(NamedTuple):
    rounds: int
    slide: int  # evaluations in each


COMPARING, FINISHING = Effort(1, 50), Effort(3, 120)
_STARTS = 32  # fresh ones, and as many mutations


class Budget(NamedTuple):
    """Resources in a form that means the same on another machine."""

    threads: int | None
    seconds: float

    def resources(self) -> Resources:
        return Resources.checked(self.threads, max(self.seconds, 1e-9))


def sketch(
    problem: Problem, atoms: Atoms, effort: Effort, stream: tuple[int, ...], budget: Budget
) -> Atoms:
    """Goes on from `atoms` at the problem's lam. `stream` names the random numbers."""
    descent = _descent(problem, atoms, budget)
    for number in range(effort.rounds):
        search = Search(problem.narrow, problem.X, descent.C, problem.lam, 0.1, descent.resources)
        found = search.glance(key(*stream, number), _STARTS, descent.atoms.thetas)
        descent.refit(found.thetas[found.values > problem.lam], 1e-2, steps=2)
        descent.slide(effort.slide, 0.03, 1e-6)
        descent.merge(0.01)
        descent.refit(found.thetas[:0], 1e-2, steps=2)
    return descent.atoms


def highest_peak(problem: Problem, seed: int, budget: Budget) -> float:
    """About the lam above which the function is constant."""
    descent = _descent(problem, problem.atoms(None), budget)
    search = Search(problem.narrow, problem.X, descent.C, math.inf, 0.1, descent.resources)
    return search.glance(key(seed), _STARTS, descent.atoms.thetas).highest


def _descent(problem: Problem, atoms: Atoms, budget: Budget) -> Descent:
    descent = Descent(problem, atoms, problem.narrow._no_atoms, budget.resources())
    if not problem.loss.smooth:  # rounded over a range that is small beside the residuals
        typical = np.average(np.abs(problem.Y - descent.Z).mean(axis=1), weights=problem.weights)
        descent.anchor(descent.centre, 0.2 * float(typical) or 1.0)
    descent.refit(atoms.thetas[:0], 0.0, steps=0)
    return descent
