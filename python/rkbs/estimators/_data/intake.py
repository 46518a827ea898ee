"""The conversion of the rows that the user gave to a `Study`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._base.checks import Array
from ..._losses import Loss
from ..._tabular.columns import Columns
from .._columns.gradients import checked_gradients
from .folds import Given, make_folds
from .study import Study
from .table import Indices, Table
from .target_means import with_target_means
from .targets import Targets


class Intake(NamedTuple):
    """The given rows, with each column converted to one number and equal rows merged."""

    given: Given
    columns: Columns
    table: Table  # The distinct rows, with one number for each column and unscaled targets.
    places: Indices  # For each given row, its index in `table`, or -1 if its weight is 0.
    offsets: Array | None  # The offset of each row of `table`.
    gradients: Array | None  # The derivatives at each row of `table`: shape (m, columns, t).

    @classmethod
    def of(cls, columns: Columns, given: Given) -> "Intake":
        numbers = columns.numbers(given.X, warn=False)[0]
        gradients = given.gradients
        if gradients is not None:
            gradients = checked_gradients(gradients, columns, *given.Y.shape)
        extras = given.offsets, gradients
        flat = (each.reshape(len(each), -1) for each in extras if each is not None)
        table, places = Table.merged(numbers, given.Y, given.weights, *flat)
        origins = np.zeros(len(table.X), np.intp)  # For each row of the table, one given row.
        origins[places[places >= 0]] = np.flatnonzero(places >= 0)
        offsets, gradients = (None if each is None else each[origins] for each in extras)
        return cls(given, columns, table, places, offsets, gradients)

    def targets(self, loss: Loss, vector: bool) -> Targets:
        """Returns the shift and the spread by which the targets are scaled.

        If a target is constant and has derivatives, its spread is the largest change that one of
        them implies over the range of its column.
        """
        targets = Targets.of(loss, self.table, vector)
        if self.gradients is None:
            return targets
        ranges = np.fmax.reduce(self.table.X) - np.fmin.reduce(self.table.X)
        changes = np.nan_to_num(np.abs(self.gradients) * ranges[:, None]).max(axis=(0, 1))
        return replace(targets, spread=np.where(targets.spread, targets.spread, changes))

    def study(
        self, targets: Targets, cv: Any, seed: int, validated: bool, directions: Array | None
    ) -> Study:
        """Scales the targets, makes the folds if `validated` is true, and computes the bases.

        `directions` has the monotone direction of each column, or is None if no column has one.
        """
        given, columns, table, places, offsets, gradients = self
        folds = make_folds(cv, given, table, places, seed) if validated else []
        groups = np.arange(len(table.X))
        if folds and given.groups is not None:
            kept, codes = places >= 0, np.unique(given.groups, return_inverse=True)[1]
            groups[places[kept]] = codes[kept]
        scaled = table._replace(Y=targets.scaled(table))
        exposures = targets.exposures(offsets, scaled.Y.shape)
        rates = scaled._replace(Y=scaled.Y / exposures)
        columns, bases, means = with_target_means(
            columns, rates, folds, groups, exposures.mean(axis=1)
        )
        targets = replace(targets, counted=bool((given.weights == 1).all()))
        study = Study.of(scaled._replace(X=bases), targets, folds, seed, groups)
        return replace(
            study,
            fold_means=means,
            given_targets=table.Y,
            columns=columns,
            numbers=table.X,
            offsets=offsets,
            gradients=None if gradients is None else gradients[:, columns.owners],
            directions=None if directions is None else directions[columns.owners],
        )
