"""Cross-validation along warm paths, to choose the space and the penalty."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from .._base.budget import Budget
from .._base.checks import Array
from .._model.expansion import Expansion
from .._model.losses import Loss
from .._model.space import Space
from .._solver.problem import Problem
from ._folds import Fold
from ._paths import Score, Trial, finished, first_lam, trial
from ._scaling import Scaling
from ._table import Part, Table


@dataclass(frozen=True)
class _Settings:
    fall: float = 0.5  # of lam at each step, which one round can follow
    most_steps: int = 32  # enough for noise-free data
    gain: float = 0.98  # a held-out loss must fall below this share of the best to be progress
    # Without progress for this many steps, a path ends if the training loss has fallen to the
    # first share meanwhile, or the held-out loss has risen to the second.
    patience: int = 2
    overfitted: tuple[float, float] = (0.85, 1.1)
    reweightings: int = 3  # each finds more of the useless inputs
    relevant: float = 0.7  # if no input has less relevance, weighting would change little
    clear_gain: float = 0.8  # of the held-out loss, which makes another weighting worth trying
    least_relevance: float = 0.01  # an input can come back from there
    slope_rows: int = 1000  # enough to rank the inputs


_SETTINGS = _Settings()


class Step(NamedTuple):
    """The folds at one lam."""

    lam: float
    trials: tuple[Trial, ...]

    @property
    def held_out(self) -> Score:
        return Score.mean(each.held_out for each in self.trials)

    @property
    def trained(self) -> Score:
        return Score.mean(each.trained for each in self.trials)


class Candidate(NamedTuple):
    """A space and a scaling of the inputs, with its path so far."""

    space: Space
    scaling: Scaling
    weighted: bool = False
    steps: tuple[Step, ...] = ()

    @property
    def overfits(self) -> bool:
        """Whether the held-out loss has stopped following the training loss down.

        A stretch on which neither moves is no such sign: finer features may be about to enter.
        """
        mark = 0
        for index, step in enumerate(self.steps):
            mark = (
                index if step.held_out.ratio(self.steps[mark].held_out) < _SETTINGS.gain else mark
            )
        best, last, (fallen, risen) = self.steps[mark], self.steps[-1], _SETTINGS.overfitted
        parted = (
            last.trained.ratio(best.trained) < fallen or last.held_out.ratio(best.held_out) > risen
        )
        return len(self.steps) - 1 - mark >= _SETTINGS.patience and parted


@dataclass(frozen=True)
class Selection:
    table: Table
    whole: Part  # the rows that the chosen models finally learn from
    folds: list[Fold]
    loss: Loss
    lam: float | None
    seed: int
    parallel: Parallel
    candidates: tuple[Candidate, ...] = ()

    def explored(self, candidates: list[Candidate], budget: Budget) -> "Selection":
        """Walks down each candidate's path, all folds in step, until it overfits."""
        candidates = list(candidates)
        walks = {index: self._lams(each, budget) for index, each in enumerate(candidates)}
        while walks:
            trials = self.parallel(
                delayed(trial)(*self._arguments(candidates[index], lams[0], number), budget)
                for index, lams in walks.items()
                for number in range(len(self.folds))
            )
            for index, lams in list(walks.items()):
                step, trials = (
                    Step(lams.pop(0), tuple(trials[: len(self.folds)])),
                    trials[len(self.folds) :],
                )
                candidate = candidates[index]._replace(steps=(*candidates[index].steps, step))
                candidates[index] = candidate
                if not lams or budget.expired or (candidate.overfits and not self.lam):
                    del walks[index]
        return replace(self, candidates=(*self.candidates, *candidates))

    def reweighted(self, budget: Budget) -> "Selection":
        """The norm treats all inputs alike. Tries again with those that matter little shrunk.

        It goes on while that brings a clear gain, as it does when many inputs are useless.
        """
        selection = self
        for _ in range(_SETTINGS.reweightings):
            candidate, step = selection.best
            if (
                budget.expired
                or (relevance := selection._relevance(budget)).min() > _SETTINGS.relevant
            ):
                break
            weighted = Candidate(candidate.space, candidate.scaling.weighted(relevance), True)
            selection = selection.explored([weighted], budget)
            if selection.best[1].held_out.ratio(step.held_out) >= _SETTINGS.clear_gain:
                break
        return selection

    @property
    def best(self) -> tuple[Candidate, Step]:
        """A given lam is the end of each path: the steps above it only warm it up."""
        first = -1 if self.lam else 0
        entries = [(each, step) for each in self.candidates for step in each.steps[first:]]
        return min(entries, key=lambda entry: entry[1].held_out.loss)

    def fold_functions(self) -> list[Expansion]:
        """The best ones, of the scaled data."""
        candidate, step = self.best
        space, folds = candidate.space, (each.atoms for each in step.trials)
        return [Expansion(space, space._widened(thetas), *rest) for thetas, *rest in folds]

    def average(self, budget: Budget) -> Expansion:
        """The mean of the best fold models, after each has gone on to learn from all rows."""
        candidate, step = self.best
        problem = self._problem(candidate, self.whole, step.lam)
        atoms = self.parallel(
            delayed(finished)(problem, each.atoms, (self.seed, _SETTINGS.most_steps, index), budget)
            for index, each in enumerate(step.trials)
        )
        first, *rest = map(problem.function, atoms)
        return sum(rest, first) / len(atoms)

    def results(self) -> tuple[dict[str, Any], int]:
        """Columns with an entry for each candidate and lam, and the index of the best."""
        rows = [
            {
                "candidate": number,
                "activation": candidate.space._activation[0],
                "scale": candidate.space.weight.scale,
                "weighted_inputs": candidate.weighted,
                "lam": step.lam,
                "mean_loss": step.held_out.loss,
                **{f"split{k}_loss": each.held_out.loss for k, each in enumerate(step.trials)},
                "mean_atoms": np.mean([len(each.atoms.thetas) for each in step.trials]),
            }
            for number, candidate in enumerate(self.candidates)
            for step in candidate.steps
        ]
        steps = [id(step) for candidate in self.candidates for step in candidate.steps]
        columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return columns, steps.index(id(self.best[1]))

    def _problem(self, candidate: Candidate, part: Part, lam: float) -> Problem:
        X, Y, weights = candidate.scaling.apply(part.within(self.table))
        space, rows, lam = candidate.space, np.arange(len(X)), lam * self._share(part)
        return Problem(space, space._narrow, X, Y, weights, self.loss, lam, True, X, rows, False)

    def _arguments(self, candidate: Candidate, lam: float, number: int) -> tuple[Any, ...]:
        problems = (self._problem(candidate, part, lam) for part in self.folds[number])
        start = candidate.steps[-1].trials[number].atoms if candidate.steps else None
        return *problems, start, (self.seed, len(candidate.steps), number)

    def _share(self, part: Part) -> float:
        """Noise in the gradient of a sum grows as the root of its length, and lam must match it."""
        return math.sqrt(part.weights.sum() / self.table.weights.sum())

    def _lams(self, candidate: Candidate, budget: Budget) -> list[float]:
        part = self.folds[0].train
        top = first_lam(self._problem(candidate, part, 1.0), self.seed, budget) / self._share(part)
        count = _SETTINGS.most_steps if top else 1
        lams = [(top or 1.0) * _SETTINGS.fall ** (n + 1) for n in range(count)]
        return [*(lam for lam in lams[:-1] if lam > self.lam), self.lam] if self.lam else lams

    def _relevance(self, budget: Budget) -> Array:
        """How much the best models so far vary with each input, capped at the mean of that."""
        rows = self.whole.rows[:: math.ceil(len(self.whole.rows) / _SETTINGS.slope_rows)]
        X, _, weights = self.best[0].scaling.apply(self.table.take(rows))
        slopes = np.mean([f.jacobian(X, budget.threads) for f in self.fold_functions()], axis=0)
        sizes = np.sqrt(np.average(np.square(slopes).sum(axis=1), 0, weights))
        if not sizes.any():
            return np.ones_like(sizes)
        return np.clip(sizes / sizes.mean(), _SETTINGS.least_relevance, 1.0)
