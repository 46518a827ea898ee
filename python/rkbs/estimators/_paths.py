"""One fold's steps along a path: good enough to compare penalties by, at a fraction of a solve."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._base.budget import Budget
from .._solver.effort import Effort
from .._solver.pool import Pool
from .._solver.problem import Atoms, Problem
from .._solver.rough import debiased, largest_lam, rough_round, rough_start
from ._outliers import FURTHEST, drawn_in, reach


@dataclass(frozen=True)
class _Settings:
    # The next lam moves every atom again, so one loose round is enough to compare by.
    comparing: Effort = Effort(rough=True, accuracy=4e-3, newton_steps=2, slide=50)
    finishing: Effort = Effort(rough=True, accuracy=4e-3, newton_steps=2, slide=120)
    finishing_rounds: int = 3  # to learn the rows that were held out


_SETTINGS = _Settings()


class Score(NamedTuple):
    """A mean loss, and the part of it that is not owed to targets far out of the model's reach."""

    loss: float
    size: float

    @classmethod
    def mean(cls, scores: Iterable["Score"]) -> "Score":
        return cls(*np.mean(list(scores), axis=0).tolist())

    def ratio(self, other: "Score") -> float:
        """Of the two losses, but for what outliers add to both."""
        return 1 + (self.loss - other.loss) / other.size if other.size else 1.0


class Trial(NamedTuple):
    """One fold at one lam."""

    atoms: Atoms
    held_out: Score
    trained: Score


def first_lam(problem: Problem, seed: int, budget: Budget) -> float:
    """About the lam above which the function is constant."""
    problem = _within_reach(problem, None, budget)
    return largest_lam(Pool.of(problem, seed), _SETTINGS.comparing, budget)


def trial(
    train: Problem, test: Problem, start: Atoms | None, stream: tuple[int, ...], budget: Budget
) -> Trial:
    atoms = _descended(train, start, _SETTINGS.comparing, 1, stream, budget)
    return Trial(atoms, _score(test, atoms, budget), _score(train, atoms, budget))


def finished(problem: Problem, start: Atoms, stream: tuple[int, ...], budget: Budget) -> Atoms:
    effort, rounds = _SETTINGS.finishing, _SETTINGS.finishing_rounds
    return _descended(problem, start, effort, rounds, stream, budget)


def _descended(
    problem: Problem,
    start: Atoms | None,
    effort: Effort,
    rounds: int,
    stream: tuple[int, ...],
    budget: Budget,
) -> Atoms:
    """Goes on from `start` at the problem's lam. `stream` names the random numbers."""
    if budget.expired:
        return start or problem.atoms(None)
    problem = _within_reach(problem, start, budget)
    iterate = rough_start(problem, start or problem.atoms(None), budget)
    pool = Pool.of(problem, *stream)
    for _ in range(rounds):
        iterate, pool = rough_round(iterate, pool, effort, budget)
        iterate = debiased(iterate, effort, budget)
    return iterate.atoms


def _within_reach(problem: Problem, atoms: Atoms | None, budget: Budget) -> Problem:
    if np.abs(problem.Y).max() <= reach(problem.loss):
        return problem
    limit = reach(problem.loss, problem.predict(atoms, budget) if atoms else 0.0)
    return replace(problem, Y=drawn_in(problem.loss, problem.Y, limit))


def _score(problem: Problem, atoms: Atoms, budget: Budget) -> Score:
    Z, total = problem.predict(atoms, budget), float(problem.weights.sum())
    limit = reach(problem.loss, Z)
    targets = (drawn_in(problem.loss, problem.Y, each) for each in (max(limit, FURTHEST), limit))
    return Score(*(replace(problem, Y=Y).core_loss().value(Z) / total for Y in targets))
