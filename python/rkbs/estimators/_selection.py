"""The comparison. Every candidate walks down its path on two folds, and the good ones on all."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._base.budget import Budget
from .._base.checks import Array
from .._model.losses import Squared
from ._blending import blend_weights
from ._candidates import SMOOTH, Candidate, Trial, is_distinct, trial, untaught
from ._models import Sparse
from ._study import Study
from ._table import Part
from ._targets import Score
from ._workers import Workers


@dataclass(frozen=True)
class _Settings:
    fall: float = 0.5  # of lam at each step, which one round can follow
    most_steps: int = 32  # enough for noise-free data
    gain: float = 0.98  # a held-out loss must fall below this share of the best to be progress
    # Without progress for this many steps, a path ends if the training loss has fallen to the
    # first share meanwhile, or the held-out loss has risen to the second.
    patience: int = 2
    overfitted: tuple[float, float] = (0.85, 1.1)
    turned: float = (
        1.06  # with the first, such a rise ends it at once: the next step is the dearest
    )
    # It also ends after so many without progress, once it has learned something, or if at its pace
    # it would not come this close to the smooth model in as many again.
    horizon: int = 6
    rival: float = 2.0
    scouts: int = 2  # folds, which rank the candidates nearly as all would
    close: float = 1.1  # times the least loss: such a candidate goes on, even if the blend omits it
    outclassed: float = 3.0  # times it: a share in the blend would be owed to a few lucky rows
    quiet: float = 0.02  # a smooth model's loss below which its finer forms are worth their time
    few_rows: int = 25  # with fewer, the likelihood is a better judge than any held-out rows
    # A large table is first compared on a sample, and then only the best few on fewer folds.
    large_rows: int = 4000
    sample_rows: int = 2400
    finalists: tuple[int, int] = (3, 2)  # and with a single fold
    fold_rows: int = 20_000  # in all folds together: more would hardly steady the choice


_SETTINGS = _Settings()


class Entry(NamedTuple):
    """A candidate, with the trials of each fold that it has run at each of its lams."""

    candidate: Candidate
    steps: list[list[Trial]]
    fixed: bool = False  # whether it must be taken at its last lam

    def held_out(self, step: int) -> Score:
        return Score.mean(each.held_out for each in self.steps[step])

    @property
    def best(self) -> int:
        steps = range(len(self.steps))
        return steps[-1] if self.fixed else min(steps, key=lambda step: self.held_out(step).loss)

    @property
    def score(self) -> Score:
        return self.held_out(self.best)

    @property
    def predictions(self) -> Array:
        return np.vstack([each.predictions for each in self.steps[self.best]])

    def spent(self, bar: Score | None) -> bool:
        """Whether the held-out loss has stopped following the training loss down, or lags far.

        A short stretch on which neither moves is no such sign: finer features may yet enter.
        """
        held, mark = [self.held_out(step) for step in range(len(self.steps))], 0
        for step, score in enumerate(held):
            mark = step if score.ratio(held[mark]) < _SETTINGS.gain else mark
        before, now = (Score.mean(each.trained for each in self.steps[at]) for at in (mark, -1))
        fallen, risen = _SETTINGS.overfitted
        parted = now.ratio(before) < fallen or held[-1].ratio(held[mark]) > risen
        if bar and len(held) > _SETTINGS.horizon:
            pace = min(1.0, held[-1].ratio(held[-3])) ** (_SETTINGS.horizon / 2)
            if held[-1].loss * pace > _SETTINGS.rival * bar.loss:
                return True
        turned = now.ratio(before) < fallen and held[-1].ratio(held[mark]) > _SETTINGS.turned
        level = len(held) - 1 - mark >= _SETTINGS.horizon and held[mark].ratio(held[0]) < fallen
        return turned or level or (len(held) - 1 - mark >= _SETTINGS.patience and parted)


class Selection(NamedTuple):
    study: Study
    chosen: list[tuple[Entry, float]]  # with their weights in the blend
    paths: list[tuple[Entry, float]]  # with a factor that makes their losses comparable

    @property
    def held_out(self) -> Part:
        return held_out_rows(self.study, self.chosen[0][0])

    @property
    def predictions(self) -> Array:
        """The blend's, of those rows."""
        return np.sum([weight * entry.predictions for entry, weight in self.chosen], axis=0)

    @property
    def score(self) -> Score:
        _, Y, weights = self.held_out.within(self.study.table)
        return self.study.targets.score(self.predictions, Y, weights)

    def results(self) -> tuple[dict[str, Any], int]:
        """Columns with an entry for each path and lam, and the index of the best."""
        rows, eligible = [], []
        for number, (entry, factor) in enumerate(self.paths):
            candidate = entry.candidate
            for step, (lam, trials) in enumerate(zip(candidate.lams, entry.steps, strict=True)):
                losses = [each.held_out.loss for each in trials] + [math.nan] * len(
                    self.study.folds
                )
                models = [each.model for each in trials if isinstance(each.model, Sparse)]
                eligible.append(step == entry.best)
                rows.append(
                    {
                        "candidate": number,
                        "encoding": candidate.encoding,
                        "activation": models[0].space._activation[0],
                        "scale": candidate.scale,
                        "lam": lam,
                        "mean_loss": factor * entry.held_out(step).loss,
                        **{f"split{k}_loss": losses[k] for k in range(len(self.study.folds))},
                        "mean_atoms": np.mean(
                            [len(each.atoms.thetas) for each in models if each.atoms]
                        ),
                    }
                )
        columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return columns, int(np.argmin(np.where(eligible, columns["mean_loss"], np.inf)))


class Plan(NamedTuple):
    """What to compare."""

    candidates: list[Candidate]
    lam: float | None = None  # at which each path must end
    single: bool = False  # whether to choose one, rather than blend
    metric: bool = False  # whether the first is tried again under the metric that it has learned
    smooth: bool = False


def compared(study: Study, plan: Plan, workers: Workers) -> Selection:
    rows = _SETTINGS.sample_rows if len(study.whole.rows) > _SETTINGS.large_rows else None
    entries = scouted = _scouted(study, plan, rows, workers.during(0, 0.4 if rows else 0.7))
    if len(study.table.X) < _SETTINGS.few_rows:
        entries = [each for each in entries if each.candidate.encoding == SMOOTH[0]] or entries
    if rows:
        best = sorted(_weighed(study, entries, plan.single), key=lambda pair: -pair[1])
        study = thinned(study)
        finalists = [
            entry.candidate for entry, _ in best[: _SETTINGS.finalists[len(study.folds) == 1]]
        ]
        entries = _walked(
            study,
            [each._replace(rows=None) for each in finalists],
            plan,
            None,
            workers.during(0.4, 0.8),
        )
    leader = min(entries, key=lambda entry: entry.score.loss)
    useful = [id(entry) for entry, _ in _weighed(study, entries, plan.single)]
    kept = [e for e in entries if id(e) in useful or e.score.ratio(leader.score) < _SETTINGS.close]
    complete = followed(study, kept, workers.during(0.8 if rows else 0.7, 1))
    after = next(full for entry, full in zip(kept, complete, strict=True) if entry is leader)
    factor = after.held_out(leader.best).loss / leader.score.loss if leader.score.loss else 1.0
    dropped = [entry for entry in entries if not any(entry is each for each in kept)]
    paths = [(entry, 1.0) for entry in complete] + [(entry, factor) for entry in dropped]
    paths = [pair for pair in paths if pair[0].candidate.encoding not in SMOOTH]
    paths = paths or [(entry, 1.0) for entry in scouted if entry.candidate.encoding not in SMOOTH]
    return Selection(study, _weighed(study, complete, plan.single), paths)


def thinned(study: Study) -> Study:
    """A large table has fewer folds."""
    if len(study.whole.rows) <= _SETTINGS.large_rows:
        return study
    count = max(1, round(_SETTINGS.fold_rows / len(study.whole.rows)))
    return replace(study, folds=study.folds[:count])


def followed(study: Study, entries: list[Entry], workers: Workers) -> list[Entry]:
    """With all the other folds, as far as one step beyond the best."""
    cut = [
        entry.candidate.until(entry.best + 1) if entry.steps else entry.candidate
        for entry in entries
    ]
    done = [len(entry.steps[0]) if entry.steps else 0 for entry in entries]
    tasks = [
        (study, each, k)
        for each, first in zip(cut, done, strict=True)
        for k in range(first, len(study.folds))
    ]
    walks = iter(workers.map(_trials, tasks))
    complete = []
    for entry, candidate, first in zip(entries, cut, done, strict=True):
        folds = [*zip(*entry.steps, strict=True), *(next(walks) for _ in study.folds[first:])]
        complete.append(Entry(candidate, [*map(list, zip(*folds, strict=False))], entry.fixed))
    return [entry._replace(steps=entry.steps[: len(entry.candidate.lams)]) for entry in complete]


def held_out_rows(study: Study, entry: Entry) -> Part:
    tests = [study.fold(k, entry.candidate.rows).test for k in range(len(entry.steps[0]))]
    return Part(*map(np.concatenate, zip(*tests, strict=True)))


def _scouted(study: Study, plan: Plan, rows: int | None, workers: Workers) -> list[Entry]:
    """The smooth models come first: they are quick, and show which paths are not worth it."""
    entries: list[Entry] = []
    positive = bool(study.targets.raw(study.table.Y).min() > 0)
    suited = isinstance(study.targets.loss, Squared) and study.targets.spread.all()
    for encoding in SMOOTH[: 2 + positive] if plan.smooth and suited else ():
        if workers.budget.expired or (entries and entries[0].score.loss > _SETTINGS.quiet):
            break
        candidate = Candidate(encoding, lams=(1.0,), rows=rows)
        tasks = [(study, candidate, k) for k in range(min(_SETTINGS.scouts, len(study.folds)))]
        entries.append(Entry(candidate, [workers.during(0, 0).map(trial, tasks)]))
    bar = min((entry.score for entry in entries), default=None)
    candidates = [each._replace(rows=rows) for each in plan.candidates if is_distinct(study, each)]
    if entries and len(study.table.X) < _SETTINGS.few_rows:  # one path, to report a lam
        return _walked(study, candidates[:1], plan, bar, workers) + entries
    return _walked(study, candidates, plan, bar, workers, plan.metric) + entries


def _walked(
    study: Study,
    candidates: list[Candidate],
    plan: Plan,
    bar: Score | None,
    workers: Workers,
    metric: bool = False,
) -> list[Entry]:
    tasks = [
        (study, each, plan.lam, bar, metric and n == 0, n > 0) for n, each in enumerate(candidates)
    ]
    return [entry for family in workers.map(_family, tasks) for entry in family]


def _family(
    study: Study,
    candidate: Candidate,
    lam: float | None,
    bar: Score | None,
    metric: bool,
    optional: bool,
    budget: Budget,
) -> list[Entry]:
    """The candidate's entry, and then perhaps that under its metric."""
    if optional and budget.expired:
        return []
    entry = _path(study, candidate, lam, bar, budget)
    if not metric or budget.expired or (bar and entry.score.ratio(bar) > _SETTINGS.rival**3):
        return [entry]
    source = entry.candidate.until(entry.best)
    return [
        entry,
        _path(study, candidate._replace(encoding="metric", source=source), lam, bar, budget),
    ]


def _path(
    study: Study, candidate: Candidate, lam: float | None, bar: Score | None, budget: Budget
) -> Entry:
    """The scouting folds, all in step."""
    lams, model = candidate.lams, untaught(study, candidate, 0, budget)
    if isinstance(model, Sparse):
        top = model.first_lam(study, study.fold(0, candidate.rows).train, budget)
        lams = tuple(
            (top or 1.0) * _SETTINGS.fall**n for n in range(_SETTINGS.most_steps if top else 1)
        )
        lams = (*(each for each in lams[:-1] if each > lam), lam) if lam else lams
    entry, folds = Entry(candidate, [], bool(lam)), range(min(_SETTINGS.scouts, len(study.folds)))
    for step in range(len(lams)):
        candidate = candidate._replace(lams=lams[: step + 1])
        trials = [trial(study, candidate, k, budget) for k in folds]
        entry = entry._replace(candidate=candidate, steps=[*entry.steps, trials])
        if budget.expired or (not lam and entry.spent(bar)):
            break
    return entry


def _trials(study: Study, candidate: Candidate, number: int, budget: Budget) -> list[Trial]:
    return [
        trial(study, candidate.until(step), number, budget) for step in range(len(candidate.lams))
    ]


def _weighed(study: Study, entries: list[Entry], single: bool) -> list[tuple[Entry, float]]:
    """Those that the best blend has."""
    leader = min(entries, key=lambda entry: entry.score.loss)
    entries = [e for e in entries if e.score.ratio(leader.score) < _SETTINGS.outclassed]
    if single or len(entries) <= 1:
        return [(leader, 1.0)]
    _, Y, weights = held_out_rows(study, entries[0]).within(study.table)
    predictions = np.array([entry.predictions for entry in entries])
    simple = np.array([entry.candidate.encoding in SMOOTH[:2] for entry in entries])
    shares = blend_weights(study.targets, predictions, Y, weights, simple)
    return [(entry, share) for entry, share in zip(entries, shares.tolist(), strict=True) if share]
