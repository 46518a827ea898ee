"""The models and predictions that the intervals need from the comparison.

This is the only module of `_uncertainty` that depends on the kinds of candidate.
"""

from typing import NamedTuple

import numpy as np

from ..._base.budget import Budget, control_for
from ..._base.checks import Array
from ..._losses import Gamma
from ..._tabular import parts
from ..._tabular.encoding import Ramps
from .._candidates.network import NetworkCandidate
from .._candidates.process import Process
from .._candidates.protocol import Model
from .._data.encodings import select_features
from .._data.folds import Fold
from .._data.samples import PROBE_ROWS
from .._data.scaling import target_scaling
from .._data.study import Study
from .._data.table import Indices, Table
from .._data.targets import Targets
from .._gaussian.prior import Prior
from .._selection.comparison import Plan, Selection, compared
from .._tasks.workers import Workers

# If the blend has no Gaussian process, a prior is learned from this many rows, in this many
# evaluations of its likelihood. Rough length scales are enough to tell near from far.
_LIKELIHOOD_ROWS, _EVALUATIONS = 200, 30
# The targets for learning a prior are winsorised at this many robust spreads from their centre, so
# that one outlier cannot determine the prior.
_OUTLIER = 30
# This is the only candidate for the noise model. One is enough, since the noise varies gently.
_NOISE_CANDIDATE = NetworkCandidate("plain", "tanh", 4.0)


class FoldBlend:
    """The blend of the first fold's models, as a function of the bases.

    Its values are in multiples of `unit`. They may lack the targets' shift, so only their
    differences are meaningful.
    """

    def __init__(self, selection: Selection, unit: Array, budget: Budget) -> None:
        targets, self._threads = selection.study.targets, budget.threads
        terms = (models[0].terms(targets, weight) for models, weight in _fold_models(selection))
        self._core, self._unit = parts.native([t.part for own in terms for t in own]), unit

    def __call__(self, bases: Array) -> Array:
        return self._core.values(bases, control_for(bases, self._threads)) / self._unit

    def jacobian(self, bases: Array) -> Array:
        """Returns the derivatives with respect to the bases, of shape (m, t, bases)."""
        J = self._core.jacobian(bases, control_for(bases, self._threads))
        return J.reshape(len(bases), -1, bases.shape[1]) / self._unit[:, None]


class FeaturePrior(NamedTuple):
    """A Gaussian process's prior, and the ramps that make its inputs from the bases."""

    ramps: Ramps
    prior: Prior


def gaussian_process(selection: Selection, budget: Budget) -> FeaturePrior:
    """Returns the prior of the Gaussian process that has the most weight in the blend.

    If the blend has no Gaussian process, a prior is learned from a sample of the rows.
    """
    for models, _ in sorted(_fold_models(selection), key=lambda pair: -pair[1].sum()):
        own = [
            FeaturePrior(select_features(model.ramps, form.prior.relevant), form.prior.restricted())
            for model in models
            if isinstance(model, Process)
            for form in model.forms
        ]
        if own:
            # The prior with the median noise is unlikely to be a spurious maximum of the
            # likelihood.
            return sorted(own, key=lambda process: process.prior.noise)[len(own) // 2]
    study, ramps = selection.study, selection.study.encoder.plain
    bases, Y, weights = study.sample(study.whole, _LIKELIHOOD_ROWS).within(study.table)
    shift, spread = target_scaling(Y, weights, True)
    Y = ((Y - shift) / np.where(spread, spread, 1.0)).clip(-_OUTLIER, _OUTLIER)
    table = Table(parts.features(ramps, bases), Y, weights)
    return FeaturePrior(ramps, Prior.maximum_likelihood(table, _EVALUATIONS, budget))


def training_residuals(selection: Selection, Y: Array, budget: Budget) -> Array:
    """Returns the residuals of each fold's blend on a sample of that fold's training rows.

    Y holds the scaled targets of all rows. The residuals of the folds are stacked.
    """
    study, members, residuals = selection.study, _fold_models(selection), []
    for number, (train, _) in enumerate(study.folds):
        rows = study.sample(train, max(1, PROBE_ROWS // len(study.folds)))
        own = study.for_fold(number)
        Z = sum(weight * models[number].predict(own, rows, budget) for models, weight in members)
        residuals.append(Y[rows.rows] - Z)
    return np.vstack(residuals)


def predictions_by_fold(selection: Selection, budget: Budget) -> Array:
    """Returns each fold's predictions for one common sample of rows: shape (folds, rows, t)."""
    study, members = selection.study, _fold_models(selection)
    rows = study.sample(study.whole, PROBE_ROWS)
    each = [[w * model.predict(study, rows, budget) for model in models] for models, w in members]
    return np.sum(each, axis=0)


def gamma_regression(
    table: Table, folds: list[Fold], used: Indices, groups: Indices, seed: int, workers: Workers
) -> tuple[tuple[parts.Part, ...], Array]:
    """Fits a small network to positive targets under the gamma loss, from the inputs `used`.

    It returns the parts of the average of the folds' models, and the held-out prediction for each
    row.
    """
    targets = Targets.of(Gamma(), table, False)
    study = Study.of(table._replace(Y=targets.scaled(table)), targets, folds, seed, groups)
    study = study.narrowed(study.folds, study.whole, used)
    selection = compared(study, Plan([_NOISE_CANDIDATE]), workers)
    expected = np.empty_like(table.Y)
    expected[selection.held_out.rows] = targets.raw(selection.predictions)
    terms = (
        term.part
        for models, weight in _fold_models(selection)
        for model in models
        for term in model.terms(targets, weight / len(models))
    )
    return tuple(terms), expected


def _fold_models(selection: Selection) -> list[tuple[list[Model], Array]]:
    """Returns a pair for each member of the blend: its model on each fold, and its weight."""
    return [
        ([trial.model for trial in path.best_trials], weight) for path, weight in selection.chosen
    ]
