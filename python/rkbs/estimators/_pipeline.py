"""One fit, from the rows as the user gave them to its frozen result."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.checks import Array
from .._losses import Loss, Quantiles, Squared
from .._tabular import frames
from .._tabular.blend import Blend, with_background_and_precision
from .._tabular.fitted import FittedExpansion, as_expansion
from .._tabular.shapley import background_size
from ._assembly import assembled, with_trends
from ._columns.directions import checked_directions, without_cycles
from ._columns.kinds import infer_columns
from ._data.folds import Given
from ._data.intake import Intake
from ._data.samples import PROBE_ROWS
from ._data.study import Study
from ._data.targets import Targets
from ._explaining.background import synthetic_background
from ._explaining.sections import columns_section, error_section, members_section
from ._explaining.summary import Section
from ._fitting import Fit, Request, continued, members_of, rescaled_to_total, select_and_fit
from ._request import parse_request
from ._selection.report import Report, report_of
from ._tasks.workers import Workers
from ._warm import Setup, WarmStartRecord, still_calibrated


@dataclass(frozen=True, eq=False)
class ColdFit:
    """What the last cold fit learned in choosing its members. A warm fit passes it on unchanged.

    A cold fit starts from nothing, whereas a warm fit goes on from the models of an earlier fit.
    """

    record: WarmStartRecord  # The data and the parameters on which the choice was made.
    report: Report | None  # The comparison's scores, or None if lam and scale were both given.
    fold_functions: list[FittedExpansion | Blend]  # The chosen blend, as fitted to each fold.
    sections: list[Section]  # The summary's sections on the members and their error.


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of a fit, from which the estimator's fitted attributes are derived."""

    function: FittedExpansion | Blend
    # The assembled members, before the labels, the background and the export precision are added.
    # It gives the intervals when `function` is an Expansion.
    blend: Blend
    fit: Fit
    cold_fit: ColdFit
    sample: Array  # Some of the training rows, with one number for each column.
    weight: float  # The total weight of the training rows.
    columns_section: Section  # The summary's section on the columns.


@dataclass(frozen=True, eq=False)
class _FitInputs:
    """The checked data and parameters of one call of `fit`."""

    intake: Intake
    request: Request
    setup: Setup
    loss: Loss
    cv: Any
    directions: Array | None  # The monotone direction of each column, if any has one.
    vector: bool  # Whether a prediction is one number, with no axis for the outputs.
    returns_expansion: bool  # Whether the user gets an Expansion in place of a Blend.

    @classmethod
    def of(
        cls, parameters: Mapping[str, Any], given: Given, loss: Loss, setup: Setup
    ) -> "_FitInputs":
        columns = infer_columns(frames.read(given.X), parameters["categorical"], given.weights)
        directions = checked_directions(parameters["monotonic_cst"], columns)
        columns = without_cycles(columns, directions)
        intake = Intake.of(columns, given)
        # An Expansion cannot hold column names, accept missing values, apply a log link, or sort
        # quantiles. A model that needs any of these is returned as a Blend.
        transformed = loss.logarithmic or isinstance(loss, Quantiles)
        has_missing = np.isnan(intake.table.X).any()
        only_numbers = columns.numeric and not (columns.named or has_missing or transformed)
        request = parse_request(parameters, only_numbers, monotone=directions is not None)
        vector = np.ndim(given.y) == 1 and given.Y.shape[1] == 1 and not isinstance(loss, Quantiles)
        returns_expansion = only_numbers and request.plan.single
        return cls(
            intake, request, setup, loss, parameters["cv"], directions, vector, returns_expansion
        )

    @property
    def weight(self) -> float:
        """The total weight of the rows."""
        return float(self.intake.table.weights.sum())

    def study(self, intake: Intake, targets: Targets, seed: int) -> Study:
        """Scales the targets and, unless lam and scale are both given, makes the folds.

        A warm fit passes the rows as read with the earlier columns, and the earlier scaling of the
        targets and seed.
        """
        study = intake.study(targets, self.cv, seed, not self.request.direct, self.directions)
        # A single function must solve the problem as it was posed, so its rows are not reweighted.
        weighted = isinstance(self.loss, Squared) and not self.request.plan.single
        return study.weighted_by_precision() if weighted else study

    def for_user(self, blend: Blend, sample: Array | None = None) -> FittedExpansion | Blend:
        """Adds a classifier's labels, and converts the blend to an Expansion if one is wanted."""
        blend = self.setup.classes.applied_to(blend) if self.setup.classes else blend
        return as_expansion(blend, sample) if self.returns_expansion else blend


def run(
    parameters: Mapping[str, Any],
    given: Given,
    loss: Loss,
    setup: Setup,
    seed: int,
    earlier: Result | None,
    workers: Workers,
) -> Result:
    """Fits the data, with a warm start from `earlier` if it is given and still suits them."""
    inputs = _FitInputs.of(parameters, given, loss, setup)
    warm = _fit_warm(inputs, earlier, workers) if earlier else None
    return warm or _fit_cold(inputs, seed, workers)


def _fit_cold(inputs: _FitInputs, seed: int, workers: Workers) -> Result:
    """Chooses the members, from a comparison, a recipe, or lam and scale, and fits them."""
    plan, targets = inputs.request.plan, inputs.intake.targets(inputs.loss, inputs.vector)
    study = inputs.study(inputs.intake, targets, seed)
    fit, selection = select_and_fit(study, inputs.request, workers)
    record = WarmStartRecord.of(inputs.setup, inputs.intake, targets, seed, selection, fit.complete)
    fit, factors = rescaled_to_total(study, fit, workers.budget)
    if selection is None:
        sections = [members_section([(plan.candidates[0], np.ones(1))])]
        cold_fit = ColdFit(record, None, [], sections)
    else:
        scaled = selection.scaled_by(factors)
        chosen = [(path.choice.candidate, weight) for path, weight in selection.chosen]
        folds = (members_of(scaled, k) for k in range(len(scaled.study.folds)))
        fold_functions = [inputs.for_user(assembled(members, study)) for members in folds]
        sections = [members_section(chosen), error_section(scaled)]
        cold_fit = ColdFit(record, report_of(selection, plan.lam), fold_functions, sections)
    return _result(inputs, inputs.intake, study, fit, cold_fit, workers)


def _fit_warm(inputs: _FitInputs, earlier: Result, workers: Workers) -> Result | None:
    """Trains the earlier members further on the new data, or returns None if it must start cold."""
    record = earlier.cold_fit.record
    intake = record.accepted_intake(inputs.setup, inputs.intake) if record.complete else None
    if intake is None:
        return None
    study = inputs.study(intake, record.targets, record.seed)
    if not record.suits(study, earlier.fit, workers.budget):
        return None
    has_intervals = earlier.fit.error_model is not None
    if has_intervals and not still_calibrated(earlier.blend, intake, record.seed, workers.budget):
        return None
    fit = continued(study, earlier.fit, inputs.weight / earlier.weight, inputs.request, workers)
    fit, _ = rescaled_to_total(study, fit, workers.budget)
    return _result(inputs, intake, study, fit, earlier.cold_fit, workers)


def _result(
    inputs: _FitInputs, intake: Intake, study: Study, fit: Fit, cold_fit: ColdFit, workers: Workers
) -> Result:
    """Assembles the fitted members into a function, with its trends and its background rows."""
    blend, seed = assembled(fit.members, study, fit.error_model), cold_fit.record.seed
    if not inputs.request.plan.single:
        blend = with_trends(blend, study, workers.budget)
    shuffled = np.random.default_rng(seed).permutation(len(intake.table.X))
    sample = intake.table.X[shuffled[:PROBE_ROWS]]
    size = background_size(len(blend.columns) - len(blend.ignored))
    background = synthetic_background(intake.table, intake.columns, size, seed)
    function = inputs.for_user(with_background_and_precision(blend, background, sample), sample)
    section = columns_section(study, blend.ignored)
    return Result(function, blend, fit, cold_fit, sample, inputs.weight, section)
