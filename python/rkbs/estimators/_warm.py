"""Deciding whether a warm start can keep the choices of the last comparison."""

import math
from dataclasses import dataclass, is_dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.budget import Budget
from .._base.checks import Array
from .._tabular.blend import Blend, intervals_at
from .._tabular.columns import Columns
from ._candidates.protocol import Candidate
from ._data.encodings import MARGIN
from ._data.intake import Intake
from ._data.samples import PROBE_ROWS
from ._data.study import Study
from ._data.targets import Targets
from ._fitting import Fit
from ._selection.comparison import Selection


@dataclass(frozen=True)
class _Settings:
    # A warm start is refused once the number of rows, or of groups, has grown or shrunk by more
    # than this factor since the comparison, because another choice may then be better.
    growth: float = 1.5
    # A warm start is refused if the comparison had fewer rows than this. Any new row may then
    # change the choice, and a new comparison is quick.
    least_rows: int = 100
    # The share of the rows with an unfamiliar value in a column may rise by this much. A value is
    # unfamiliar if it is an unseen level, or lies so far out that the encodings have levelled off.
    extra_unfamiliar_share: float = 0.02
    # A warm start is refused if the models' loss on the new data exceeds `loss_factor` times their
    # held-out loss, plus `loss_slack` times the loss of always predicting their mean. The data
    # must then have changed. The slack tolerates a small rise, such as a few outlying rows cause.
    loss_factor: float = 2.0
    loss_slack: float = 0.05
    # A warm start keeps the calibration of the intervals. So it is refused if the earlier intervals
    # at the level `coverage` cover fewer of the new rows, by over `significance` standard errors.
    # The level is the default one, and so large a shortfall is hardly ever chance.
    coverage: float = 0.9
    significance: float = 3.0


_SETTINGS = _Settings()


class Setup(NamedTuple):
    """What must be equal in two fits for a warm start, besides the kinds of their columns."""

    parameters: dict[str, Any]  # A `snapshot` of each parameter that affects the model.
    target_shape: tuple[int, ...]
    classes: Any
    has_offsets: bool
    has_gradients: bool
    has_groups: bool

    def equals(self, other: "Setup") -> bool:
        """Compares parameters by their `repr`, since some, such as splitters, define no `==`.

        A dataclass is also compared by `==`, since its `repr` may omit a field.
        """
        pairs = ((value, other.parameters[name]) for name, value in self.parameters.items())
        same_targets = self._replace(parameters={}) == other._replace(parameters={})
        return same_targets and all(
            repr(ours) == repr(theirs) and (not is_dataclass(ours) or ours == theirs)
            for ours, theirs in pairs
        )


def snapshot(value: Any) -> Any:
    """Copies a list, an array or a mapping, so that a later change in place can be noticed.

    The copy is a list or a dict, whose `repr` shows every entry, unlike that of a long array.
    """
    if hasattr(value, "items"):
        return dict(value.items())
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return list(value) if isinstance(value, list) else value


class WarmStartRecord(NamedTuple):
    """What a later fit needs to decide whether the last comparison still holds."""

    setup: Setup
    columns: Columns  # The columns, without their target means.
    targets: Targets
    seed: int
    candidates: list[Candidate]  # The chosen ones. It is empty if lam and scale were both given.
    loss: float  # The blend's winsorised held-out loss, or infinity if there were no folds.
    row_count: int  # The number of distinct rows.
    group_count: int  # The number of the user's groups, or 1 if there are none.
    has_missing: NDArray[np.bool_]  # Whether each column had missing values.
    ranges: Array  # The least and the greatest value of each column, widened by MARGIN.
    unfamiliar_share: float  # The largest share of outlying values or new levels in any column.
    complete: bool  # Whether the time was enough for the whole fit.

    @classmethod
    def of(
        cls,
        setup: Setup,
        intake: Intake,
        targets: Targets,
        seed: int,
        selection: Selection | None,
        complete: bool,
    ) -> "WarmStartRecord":
        numbers, columns = intake.table.X, intake.columns
        low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
        ranges = np.array([low, high]) + np.outer([-1, 1], MARGIN * (high - low))
        candidates = [path.choice.candidate for path, _ in selection.chosen] if selection else []
        loss = selection.score.winsorised if selection else math.inf
        has_missing = np.asarray(np.isnan(numbers).any(axis=0))
        unfamiliar_share = _unfamiliar_share(columns, numbers, ranges)
        return cls(
            setup,
            columns,
            targets,
            seed,
            candidates,
            loss,
            len(numbers),
            _group_count(intake),
            has_missing,
            ranges,
            unfamiliar_share,
            complete,
        )

    def accepted_intake(self, setup: Setup, intake: Intake) -> Intake | None:
        """Encodes the new rows with the earlier columns, or returns None to refuse a warm start.

        This checks the parameters and the inputs. `suits` then checks the models' loss.
        """
        if not self.setup.equals(setup) or _kinds(self.columns) != _kinds(intake.columns):
            return None
        known = intake if self.columns.numeric else Intake.of(self.columns, intake.given)
        numbers = known.table.X
        growths = len(numbers) / self.row_count, _group_count(intake) / self.group_count
        similar_size = all(1 / _SETTINGS.growth <= each <= _SETTINGS.growth for each in growths)
        allowed_share = self.unfamiliar_share + _SETTINGS.extra_unfamiliar_share
        covered = _unfamiliar_share(self.columns, numbers, self.ranges) <= allowed_share
        same_missing = np.array_equal(np.isnan(numbers).any(axis=0), self.has_missing)
        enough_rows = self.row_count >= _SETTINGS.least_rows or not self.candidates
        return known if similar_size and covered and same_missing and enough_rows else None

    def suits(self, study: Study, fit: Fit, budget: Budget) -> bool:
        """Whether the chosen candidates apply to the new study, and their models still fit it."""
        if not all(candidate.applies(study) for candidate in self.candidates if candidate.baseline):
            return False
        _, Y, weights = study.whole.within(study.table)
        Z = np.sum(
            [w * model.predict(study, study.whole, budget) for model, _, w in fit.members], 0
        )
        constant = Z.mean(axis=0) + np.zeros_like(Y)
        model_loss, constant_loss = (
            study.targets.score(each, Y, weights).winsorised for each in (Z, constant)
        )
        return (
            model_loss <= _SETTINGS.loss_factor * self.loss + _SETTINGS.loss_slack * constant_loss
        )


def still_calibrated(earlier: Blend, intake: Intake, seed: int, budget: Budget) -> bool:
    """Whether the earlier model's intervals cover a sample of the new rows as often as they claim.

    The test is one-sided, since the rows that the model was trained on are covered more often.
    """
    rows = np.random.default_rng(seed).permutation(len(intake.table.X))[:PROBE_ROWS]
    X, Y, weights = intake.table.take(rows)
    offsets = None if intake.offsets is None else intake.offsets[rows]
    ends = intervals_at(earlier, X, offsets, _SETTINGS.coverage, budget.threads)
    covered = np.average((ends[..., 0] <= Y) & (ends[..., 1] >= Y), 0, weights)
    effective_rows = 1 / np.square(weights / weights.sum()).sum()
    standard_error = math.sqrt(_SETTINGS.coverage * (1 - _SETTINGS.coverage) / effective_rows)
    return bool((covered >= _SETTINGS.coverage - _SETTINGS.significance * standard_error).all())


def _group_count(intake: Intake) -> int:
    groups = intake.given.groups
    return 1 if groups is None else len(np.unique(groups))


def _kinds(columns: Columns) -> tuple[bool, list[tuple[Any, ...]]]:
    return columns.named, [(each.name, each.kind, each.periods) for each in columns.each]


def _unfamiliar_share(columns: Columns, numbers: Array, ranges: Array) -> float:
    """Returns the share of the rows with an unfamiliar value, in the column where it is largest.

    A value is unfamiliar if it lies outside `ranges`, or is not one of a category's known levels.
    """
    unseen_codes = [len(column.levels) if column.levels else np.nan for column in columns.each]
    unfamiliar = (numbers < ranges[0]) | (numbers > ranges[1]) | (numbers == unseen_codes)
    return float(unfamiliar.mean(axis=0).max())
