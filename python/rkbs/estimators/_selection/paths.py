"""Following one candidate's regularisation path, and deciding where to stop."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._base.budget import Budget
from ..._base.checks import Array
from .._candidates.protocol import Candidate, Choice, Model
from .._data.study import Study
from .._data.table import Subset
from .._data.targets import Score
from .._tasks.workers import Workers


@dataclass(frozen=True)
class _Settings:
    # A step counts as progress if its held-out loss is below this share of the held-out loss at the
    # last step that made progress.
    progress_ratio: float = 0.98
    # There are two signs of overfitting, both measured from the last step that made progress. One
    # is that the training loss has fallen below `clear_fall` times its value there. The other is
    # that the held-out loss has risen above `clear_rise` times its value there. With either sign, a
    # path stops once it has had `patience` steps without progress.
    clear_fall: float = 0.85
    clear_rise: float = 1.1
    patience: int = 2
    # If the training loss has clearly fallen and the held-out loss has also risen by this smaller
    # factor, the path stops at once, since its next step would be the most expensive so far.
    immediate_stop_rise: float = 1.06
    # A path also stops after this many steps without progress, provided that its held-out loss has
    # clearly fallen since the first step.
    horizon: int = 6
    # A path with more than `horizon` steps stops if, at its recent rate of improvement, another
    # `horizon` steps would not bring its loss within this factor of the baseline's.
    baseline_factor: float = 2.0


_SETTINGS = _Settings()
# The candidates are screened on this many folds, which rank them nearly as all folds would.
_SCREENING_FOLDS = 2
# A candidate's successor is not tried if the candidate's loss is over this many times the
# baseline's, since no successor makes up for so much.
_HOPELESS = 8


class Trial(NamedTuple):
    """The model of one fold at one lam, and its scores."""

    model: Model
    rows: Subset  # The held-out rows.
    predictions: Array  # The scaled predictions for the held-out rows.
    held_out: Score  # The loss on the held-out rows.
    trained: Score  # The loss on the training rows.


class PathResult(NamedTuple):
    """A candidate's regularisation path, as far as it has run."""

    choice: Choice
    steps: list[list[Trial]]  # For each lam, the trial of each fold that has run.
    fixed: bool = False  # Whether the last lam must be used, even if another has a lower loss.

    def held_out(self, step: int) -> Score:
        return Score.mean(each.held_out for each in self.steps[step])

    @property
    def best(self) -> int:
        """The step of least held-out loss, or the last step if the path is `fixed`."""
        steps = range(len(self.steps))
        return steps[-1] if self.fixed else min(steps, key=lambda step: self.held_out(step).loss)

    @property
    def best_trials(self) -> list[Trial]:
        """The trial of each fold at the best lam."""
        return self.steps[self.best]

    @property
    def score(self) -> Score:
        return self.held_out(self.best)

    @property
    def predictions(self) -> Array:
        return np.vstack([each.predictions for each in self.best_trials])

    @property
    def rows(self) -> Subset:
        """The held-out rows of the folds that have run, in the order of `predictions`."""
        parts = (each.rows for each in self.steps[0])
        return Subset(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def baseline(self) -> bool:
        return self.choice.candidate.baseline

    def should_stop(self, baseline: Score | None) -> bool:
        """Whether the path has begun to overfit, has stalled, or is too far behind the baseline.

        A short stretch on which neither the training loss nor the held-out loss moves is no reason
        to stop, since finer features may still enter at a smaller lam.
        """
        scores, last_gain = [self.held_out(step) for step in range(len(self.steps))], 0
        for step, score in enumerate(scores):
            if score.ratio(scores[last_gain]) < _SETTINGS.progress_ratio:
                last_gain = step
        if baseline and len(scores) > _SETTINGS.horizon:
            # `pace` is the factor by which the loss would fall in `horizon` further steps, at the
            # rate of the last two.
            pace = min(1.0, scores[-1].ratio(scores[-3])) ** (_SETTINGS.horizon / 2)
            if scores[-1].loss * pace > _SETTINGS.baseline_factor * baseline.loss:
                return True
        before, now = (
            Score.mean(each.trained for each in self.steps[at]) for at in (last_gain, -1)
        )
        training_fell = now.ratio(before) < _SETTINGS.clear_fall
        rise, steps_without_gain = scores[-1].ratio(scores[last_gain]), len(scores) - 1 - last_gain
        if training_fell and rise > _SETTINGS.immediate_stop_rise:
            return True
        if steps_without_gain >= _SETTINGS.patience and (
            training_fell or rise > _SETTINGS.clear_rise
        ):
            return True
        has_learned = scores[last_gain].ratio(scores[0]) < _SETTINGS.clear_fall
        return has_learned and steps_without_gain >= _SETTINGS.horizon


def screening_folds(study: Study) -> range:
    """The folds on which the candidates are first compared."""
    return range(min(_SCREENING_FOLDS, len(study.folds)))


def trial(study: Study, choice: Choice, fold: int, budget: Budget) -> Trial:
    """Trains the choice on one fold, unless its model is cached, and scores it."""
    model, own = choice.model(study, fold, budget), study.for_fold(fold)
    train, test = study.fold(fold, choice.rows)
    held_out, trained = (model.predict(own, rows, budget) for rows in (test, train))
    scores = (
        study.targets.score(Z, study.table.Y[rows.rows], rows.weights)
        for Z, rows in ((held_out, test), (trained, train))
    )
    return Trial(model, test, held_out, *scores)


def on_all_folds(study: Study, paths: list[PathResult], workers: Workers) -> list[PathResult]:
    """Runs each path on the folds that it has not run on, and returns the completed paths.

    A path that has been screened is cut off one step after its best lam. A path with no steps, as
    from a recipe, runs through all of its lams.
    """
    choices = [path.choice.until(path.best + 1) if path.steps else path.choice for path in paths]
    remaining = [range(len(path.steps[0]) if path.steps else 0, len(study.folds)) for path in paths]
    pairs = list(zip(choices, remaining, strict=True))
    new_trials = iter(
        workers.map(_trials, [(study, each, k) for each, folds in pairs for k in folds])
    )
    complete = []
    for path, (choice, folds) in zip(paths, pairs, strict=True):
        by_fold = [*zip(*path.steps, strict=True), *(next(new_trials) for _ in folds)]
        steps = [[trials[step] for trials in by_fold] for step in range(len(choice.lams))]
        complete.append(PathResult(choice, steps, path.fixed))
    return complete


class PathRunner(NamedTuple):
    """Runs candidates along their regularisation paths on the screening folds."""

    study: Study
    rows: int | None  # The largest number of rows to train on, or None for all.
    lam: float | None  # The user's `lam`, if given, at which every path must end.
    baseline: Score | None  # The least held-out loss of a baseline, if any has run.

    def with_successor(
        self, candidate: Candidate, try_successor: bool, optional: bool, budget: Budget
    ) -> list[PathResult]:
        """Returns the candidate's path and, if `try_successor`, also its successor's path.

        The successor is skipped if the time is up or the candidate is far behind the baseline. An
        `optional` candidate is itself skipped if the time is up.
        """
        if optional and budget.expired:
            return []
        path = self._path(candidate, budget)
        hopeless = self.baseline and path.score.ratio(self.baseline) > _HOPELESS
        if not try_successor or hopeless or budget.expired:
            return [path]
        successor = candidate.successor(path.choice.until(path.best))
        return [path, self._path(successor, budget)] if successor else [path]

    def _path(self, candidate: Candidate, budget: Budget) -> PathResult:
        """Trains all screening folds at each lam in turn, until the path should stop."""
        study, lams = self.study, candidate.lams(self.study, self.rows, budget)
        if self.lam:
            lams = (*(each for each in lams[:-1] if each > self.lam), self.lam)
        full_path = Choice(candidate, lams, self.rows)
        path = PathResult(full_path, [], fixed=bool(self.lam))
        for choice in map(full_path.until, range(len(lams))):
            trials = [trial(study, choice, fold, budget) for fold in screening_folds(study)]
            path = path._replace(choice=choice, steps=[*path.steps, trials])
            if budget.expired or (not self.lam and path.should_stop(self.baseline)):
                break
        return path


def _trials(study: Study, choice: Choice, fold: int, budget: Budget) -> list[Trial]:
    return [trial(study, choice.until(step), fold, budget) for step in range(len(choice.lams))]
