"""Cross-validation along warm paths, to choose the space and the penalty."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from .._checks import Array
from .._problem import Atoms, Problem
from .._resources import Resources
from ..expansion import Expansion
from ..losses import Loss
from ..space import Space
from ._scaling import Scaling, Table
from ._sketch import COMPARING, FINISHING, Budget, highest_peak, sketch

_MOST_STEPS = 32  # halvings of lam: enough for noise-free data
_GAIN = 0.98  # a held-out loss must fall below this share of the best to count as progress


class Fold(NamedTuple):
    train: Table
    test: Table


class Step(NamedTuple):
    """The folds at one lam."""

    lam: float
    atoms: tuple[Atoms, ...]
    held_out: tuple[float, ...]  # mean losses
    trained: float

    @property
    def loss(self) -> float:
        return float(np.mean(self.held_out))


@dataclass
class Candidate:
    """A space and a scaling of the inputs, with its path so far."""

    space: Space
    scaling: Scaling
    weighted: bool = False
    steps: list[Step] = field(default_factory=list)

    @property
    def overfits(self) -> bool:
        """Whether the held-out loss has stopped following the training loss down.

        A stretch on which neither moves is no such sign: finer features may be about to enter.
        """
        mark = 0
        for index, step in enumerate(self.steps):
            mark = index if step.loss < _GAIN * self.steps[mark].loss else mark
        since, best, last = len(self.steps) - 1 - mark, self.steps[mark], self.steps[-1]
        return since >= 2 and (last.trained < 0.85 * best.trained or last.loss > 1.1 * best.loss)


class Selection:
    def __init__(
        self,
        table: Table,
        folds: list[Fold],
        loss: Loss,
        lam: float | None,
        seed: int,
        threads: int | None,
        parallel: Parallel,
    ) -> None:
        self.table, self.folds, self.loss, self.lam = table, folds, loss, lam
        self.seed, self.threads, self.parallel = seed, threads, parallel
        self.candidates: list[Candidate] = []

    def problem(self, candidate: Candidate, table: Table, lam: float) -> Problem:
        X, Y, weights = candidate.scaling.apply(table)
        space, rows = candidate.space, np.arange(len(X))
        return Problem(space, space._narrow, X, Y, weights, self.loss, lam, True, X, rows, False)

    def explore(self, candidates: list[Candidate], resources: Resources) -> None:
        """Walks down each candidate's path, all folds in step, until it overfits."""
        self.candidates += candidates
        walks = [(candidate, self._lams(candidate, resources)) for candidate in candidates]
        for number in range(_MOST_STEPS):
            budget = Budget(self.threads, resources.seconds)
            results = self.parallel(
                delayed(_validate)(
                    self.problem(candidate, fold.train, lams[number] * self._share(fold)),
                    self.problem(candidate, fold.test, 0.0),
                    candidate.steps[-1].atoms[index] if number else None,
                    (self.seed, number, index),
                    budget,
                )
                for candidate, lams in walks
                for index, fold in enumerate(self.folds)
            )
            for position, (candidate, lams) in enumerate(walks):
                count = len(self.folds)
                atoms, held_out, trained = zip(*results[position * count :][:count], strict=True)
                candidate.steps.append(Step(lams[number], atoms, held_out, sum(trained)))
            walks = [
                (candidate, lams)
                for candidate, lams in walks
                if number + 1 < len(lams) and (self.lam or not candidate.overfits)
            ]
            if not walks or resources.expired:
                return

    def reweight(self, resources: Resources) -> None:
        """The norm treats all inputs alike. Tries again with those that matter little shrunk.

        It goes on while that brings a clear gain, as it does when many inputs are useless.
        """
        for _ in range(3):
            (candidate, step), relevance = self.best, self._relevance()
            if resources.expired or relevance.min() > 0.7:
                return
            scaling = candidate.scaling.weighted(relevance)
            self.explore([Candidate(candidate.space, scaling, weighted=True)], resources)
            if self.best[1].loss >= 0.8 * step.loss:
                return

    @property
    def best(self) -> tuple[Candidate, Step]:
        return min(self._eligible, key=lambda entry: entry[1].loss)

    def functions(self, candidate: Candidate, atoms: tuple[Atoms, ...]) -> list[Expansion]:
        """Of the scaled data."""
        return [self.problem(candidate, self.table, 0.0).function(each) for each in atoms]

    def _relevance(self) -> Array:
        """How much the best models so far vary with each input, capped at the mean of that."""
        candidate, step = self.best
        X = candidate.scaling.apply(self.table).X
        stride = math.ceil(len(X) / 1000)
        slopes = np.mean(
            [f.jacobian(X[::stride], self.threads) for f in self.functions(candidate, step.atoms)],
            axis=0,
        )
        sizes = np.sqrt(np.average(np.square(slopes).sum(axis=1), 0, self.table.weights[::stride]))
        return np.clip(sizes / sizes.mean(), 0.01, 1.0) if sizes.any() else np.ones_like(sizes)

    def average(self, resources: Resources) -> Expansion:
        """The mean of the best fold models, after each has gone on to learn from all rows."""
        candidate, step = self.best
        problem = self.problem(candidate, self.table, step.lam)
        budget = Budget(self.threads, resources.seconds)
        finished = self.parallel(
            delayed(sketch)(problem, atoms, FINISHING, (self.seed, _MOST_STEPS, index), budget)
            for index, atoms in enumerate(step.atoms)
        )
        first, *rest = self.functions(candidate, finished)
        return sum(rest, first) / len(finished)

    def results(self) -> tuple[dict[str, Any], int]:
        """One entry for each candidate and lam, and the index of the best."""
        rows = [
            {
                "candidate": number,
                "activation": candidate.space._activation[0],
                "scale": candidate.space.weight.scale,
                "weighted_inputs": candidate.weighted,
                "lam": step.lam,
                "mean_loss": step.loss,
                "fold_losses": step.held_out,
                "mean_atoms": np.mean([len(atoms.thetas) for atoms in step.atoms]),
            }
            for number, candidate in enumerate(self.candidates)
            for step in candidate.steps
        ]
        steps = [id(step) for candidate in self.candidates for step in candidate.steps]
        columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return columns, steps.index(id(self.best[1]))

    @property
    def _eligible(self) -> list[tuple[Candidate, Step]]:
        """A given lam is the end of each path: the steps above it only warm it up."""
        first = -1 if self.lam else 0
        return [(each, step) for each in self.candidates for step in each.steps[first:]]

    def _share(self, fold: Fold) -> float:
        """Noise in the gradient of a sum grows as the root of its length, and lam must match it."""
        return math.sqrt(fold.train.weights.sum() / self.table.weights.sum())

    def _lams(self, candidate: Candidate, resources: Resources) -> list[float]:
        budget = Budget(self.threads, resources.seconds)
        top = highest_peak(self.problem(candidate, self.table, 1.0), self.seed, budget)
        lams = [(top or 1.0) * 0.5**n for n in range(1, _MOST_STEPS + 1 if top else 2)]
        return [*(lam for lam in lams[:-1] if lam > self.lam), self.lam] if self.lam else lams


def _validate(
    train: Problem, test: Problem, start: Atoms | None, stream: tuple[int, ...], budget: Budget
) -> tuple[Atoms, float, float]:
    """One step of one fold, with its mean losses on the held-out and the training rows."""
    atoms = sketch(train, start or train.atoms(None), COMPARING, stream, budget)
    resources = budget.resources()
    held_out, trained = (
        part.core_loss().value(part.predict(atoms, resources)) / part.weights.sum()
        for part in (test, train)
    )
    return atoms, held_out, trained
