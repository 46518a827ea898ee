"""Comparing the candidates by cross-validation.

Every candidate is first screened: it follows its regularisation path on two folds. The promising
candidates then run on the other folds, and ensemble selection blends them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._base.checks import Array
from .._candidates.protocol import Candidate, Choice
from .._data.samples import SAMPLE_ROWS
from .._data.study import Study
from .._data.table import Subset
from .._data.targets import Score
from .._tasks.workers import Workers
from .ensemble import blend_weights
from .paths import PathResult, PathRunner, on_all_folds, screening_folds, trial


@dataclass(frozen=True)
class _Settings:
    # A candidate whose screening loss is within this factor of the least runs on all folds, even if
    # it has no weight in the blend so far.
    close: float = 1.1
    # With fewer observations than this, counting both values and derivatives, the Gaussian process
    # is chosen if it applies. Its likelihood is then a better judge than any folds.
    few_rows: int = 25
    # A table with more rows than this is large, and its candidates are screened on a sample.
    large_rows: int = 4000
    # On a large table, only this many of the best candidates go on to train on whole folds. Their
    # number is also limited to the number of folds plus one.
    finalists: int = 3
    # A large table uses as many folds as make about this many rows, with each fold counted as the
    # whole table. More folds would hardly make the choice more reliable.
    fold_rows: int = 20_000


_SETTINGS = _Settings()


class Plan(NamedTuple):
    """Which candidates to compare, and how."""

    candidates: list[Candidate]  # The first always runs, even if the time is up.
    lam: float | None = None  # The user's `lam`, if given, at which every path must end.
    single: bool = False  # Whether to choose one candidate in place of a blend.
    try_successor: bool = False  # Whether the first candidate's successor is tried too.


class Selection(NamedTuple):
    """The outcome of a comparison: the chosen candidates, with their models on each fold."""

    study: Study
    # The paths of the chosen candidates, each with its weight in the blend for each output.
    chosen: list[tuple[PathResult, Array]]
    # Every candidate's path, with the factor that makes its loss comparable to a loss on all folds.
    # The list is empty if a recipe was replayed.
    paths: list[tuple[PathResult, float]]

    def scaled_by(self, factors: Array | float) -> "Selection":
        """Returns the selection with its blend multiplied by a factor for each output."""
        return self._replace(chosen=[(path, weight * factors) for path, weight in self.chosen])

    @property
    def held_out(self) -> Subset:
        return self.chosen[0][0].rows

    @property
    def predictions(self) -> Array:
        """The blend's predictions of the held-out rows."""
        return np.sum([weight * path.predictions for path, weight in self.chosen], axis=0)

    @property
    def score(self) -> Score:
        _, Y, weights = self.held_out.within(self.study.table)
        return self.study.targets.score(self.predictions, Y, weights)


def compared(study: Study, plan: Plan, workers: Workers) -> Selection:
    """Screens the candidates, runs the promising ones on all folds, and blends the best."""
    large = len(study.whole.rows) > _SETTINGS.large_rows
    max_rows = SAMPLE_ROWS if large else None
    screened = _screened_paths(
        study, plan, max_rows, workers.with_progress_span(0, 0.4 if large else 0.7)
    )
    paths = screened
    if study.observations < _SETTINGS.few_rows:
        paths = [path for path in paths if path.baseline][:1] or paths
    if large:
        study = with_fewer_folds(study)
        paths = _finalists_on_all_rows(study, plan, paths, workers.with_progress_span(0.4, 0.8))
    promising = _worth_all_folds(study, paths, plan.single)
    complete = on_all_folds(study, promising, workers.with_progress_span(0.8 if large else 0.7, 1))
    reported = _with_comparable_losses(complete, paths, screened)
    return Selection(study, _with_blend_weights(study, complete, plan.single), reported)


def replay_recipe(study: Study, recipe: list[tuple[Choice, Array]], workers: Workers) -> Selection:
    """Trains a recipe's members on each fold, and returns them with the recipe's weights."""
    outputs = study.table.Y.shape[1]
    if not all(len(w) == outputs and _suits(choice.candidate, study) for choice, w in recipe):
        raise ValueError(
            "recipe does not suit these targets or this loss. Pass recipe=None to compare anew."
        )
    study = with_fewer_folds(study)
    unstarted = [PathResult(choice, [], fixed=True) for choice, _ in recipe]
    paths = on_all_folds(study, unstarted, workers)
    return Selection(study, [(path, w) for path, (_, w) in zip(paths, recipe, strict=True)], [])


def _suits(candidate: Candidate, study: Study) -> bool:
    """Whether a recipe's candidate can be fitted to the study.

    A network always can. Its `applies` says only whether it is worth a place in a comparison.
    """
    return not candidate.baseline or candidate.applies(study)


def with_fewer_folds(study: Study) -> Study:
    """Returns the study with only its first few folds if the table is large, or else unchanged."""
    if len(study.whole.rows) <= _SETTINGS.large_rows:
        return study
    count = max(1, round(_SETTINGS.fold_rows / len(study.whole.rows)))
    return replace(study, folds=study.folds[:count])


def _finalists_on_all_rows(
    study: Study, plan: Plan, paths: list[PathResult], workers: Workers
) -> list[PathResult]:
    """Runs the paths of the best few candidates again, on all training rows of the folds.

    The candidates are ranked by their weight in the blend that was found on the sample.
    """
    ranked = sorted(_with_blend_weights(study, paths, plan.single), key=lambda pair: -pair[1].sum())
    count = min(_SETTINGS.finalists, len(study.folds) + 1)
    finalists = [path.choice.candidate for path, _ in ranked[:count]]
    return _run_paths(PathRunner(study, None, plan.lam, None), finalists, workers)


def _worth_all_folds(study: Study, paths: list[PathResult], single: bool) -> list[PathResult]:
    """Returns the paths that are in the best blend so far, or whose loss is near the least."""
    best = min(path.score for path in paths)
    blended = {path.choice for path, _ in _with_blend_weights(study, paths, single)}
    return [
        path for path in paths if path.choice in blended or path.score.ratio(best) < _SETTINGS.close
    ]


def _with_comparable_losses(
    complete: list[PathResult], *earlier_stages: list[PathResult]
) -> list[tuple[PathResult, float]]:
    """Returns each candidate's latest path, with a factor that makes the losses comparable.

    A candidate that dropped out at an earlier stage was scored on fewer folds or rows. Its factor
    is the leading candidate's loss on all folds, divided by the leader's loss at that earlier
    stage.

    Args:
        complete: The paths that ran on all folds. Their factor is 1.
        *earlier_stages: The paths of each earlier stage, with the latest stage first.
    """
    leader = min(earlier_stages[0], key=lambda path: path.score.loss).choice.candidate
    final, *earlier = (
        next(path.score.loss for path in stage if path.choice.candidate == leader)
        for stage in (complete, *earlier_stages)
    )
    latest = [(path, 1.0) for path in complete]
    for stage, loss in zip(earlier_stages, earlier, strict=True):
        listed = {path.choice.candidate for path, _ in latest}
        latest += [
            (path, final / (loss or 1.0)) for path in stage if path.choice.candidate not in listed
        ]
    return latest


def _screened_paths(
    study: Study, plan: Plan, rows: int | None, workers: Workers
) -> list[PathResult]:
    """Runs every candidate that applies on the screening folds, with at most `rows` rows.

    The baselines run first, so that a network's path can stop early if it is far behind them.
    """
    candidates = [
        variant
        for candidate in plan.candidates
        if candidate.applies(study) and not (candidate.baseline and workers.budget.expired)
        for variant in candidate.variants(study, workers.budget)
    ]
    baselines = []
    for candidate in (each for each in candidates if each.baseline):
        choice = Choice(candidate, candidate.lams(study, rows, workers.budget), rows)
        tasks = [(study, choice, fold) for fold in screening_folds(study)]
        baselines.append(PathResult(choice, [workers.with_progress_span(0, 0).map(trial, tasks)]))
    best_baseline = min((path.score for path in baselines), default=None)
    runner = PathRunner(study, rows, plan.lam, best_baseline)
    others = [each for each in candidates if not each.baseline]
    if baselines and study.observations < _SETTINGS.few_rows:
        # A baseline will be chosen anyway. One network still runs, to give `lam_` a value.
        return _run_paths(runner, others[:1], workers) + baselines
    return _run_paths(runner, others, workers, plan.try_successor) + baselines


def _run_paths(
    runner: PathRunner, candidates: list[Candidate], workers: Workers, try_successor: bool = False
) -> list[PathResult]:
    """Runs the candidates' regularisation paths in parallel.

    The first candidate always runs, and is the only one whose successor may be tried. Each of the
    others is skipped if the time is up when its turn comes.
    """
    first, *others = candidates
    tasks = [(first, try_successor, False), *((each, False, True) for each in others)]
    return [path for paths in workers.map(runner.with_successor, tasks) for path in paths]


def _with_blend_weights(
    study: Study, paths: list[PathResult], single: bool
) -> list[tuple[PathResult, Array]]:
    """Returns the paths that are in the best blend, each with its weight for each output.

    With `single`, the blend is only the path of least held-out loss.
    """
    if single or len(paths) == 1:
        leader = min(paths, key=lambda path: path.score.loss)
        return [(leader, np.ones(study.table.Y.shape[1]))]
    _, Y, weights = paths[0].rows.within(study.table)
    predictions = np.array([path.predictions for path in paths])
    baselines = np.array([path.baseline for path in paths])
    shares = np.zeros((len(paths), Y.shape[1]))
    # The predictions include any offset, which a temperature must not rescale.
    fit_temperature = study.targets.loss.labels and study.offsets is None
    for outputs in study.targets.output_groups:
        own = predictions[:, :, outputs], Y[:, outputs]
        shares[:, outputs] = blend_weights(
            study.targets, *own, weights, baselines, fit_temperature
        )[:, None]
    return [(path, share) for path, share in zip(paths, shares, strict=True) if share.any()]
