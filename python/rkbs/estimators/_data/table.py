"""Tables of distinct weighted rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.checks import Array
from ..._base.rows import equal_rows, sums_by

Indices = NDArray[np.intp]


class Table(NamedTuple):
    X: Array
    Y: Array
    weights: Array

    @classmethod
    def merged(cls, X: Array, Y: Array, weights: Array, *extras: Array) -> tuple["Table", Indices]:
        """Merges equal rows by summing their weights, and drops the rows of weight 0.

        A fit then depends neither on the order of the rows, nor on whether a row is repeated or
        weighted. Rows are equal only if they also agree in the columns of `extras`.

        Returns:
            The table, and the index in it of each given row, or -1 for a dropped row.
        """
        kept, places = np.flatnonzero(weights), np.full(len(X), -1)
        first, places[kept] = equal_rows(
            np.nan_to_num(np.hstack([X, Y, *extras])[kept], False, np.inf)
        )
        return cls(X[kept[first]], Y[kept[first]], sums_by(places[kept], weights[kept])), places

    def take(self, rows: Indices | slice) -> "Table":
        return Table(self.X[rows], self.Y[rows], self.weights[rows])

    def on_inputs(self, inputs: Indices) -> "Table":
        return self._replace(X=self.X[:, inputs])

    @property
    def observations(self) -> int:
        return len(self.X)


class GradientTable(NamedTuple):
    """A table with derivatives of its targets: shape (m, inputs, t), with NaN where unknown."""

    X: Array
    Y: Array
    weights: Array
    gradients: Array

    def take(self, rows: Indices | slice) -> "GradientTable":
        return GradientTable._make(each[rows] for each in self)

    def on_inputs(self, inputs: Indices) -> "GradientTable":
        return self._replace(X=self.X[:, inputs], gradients=self.gradients[:, inputs])

    @property
    def known(self) -> NDArray[np.bool_]:
        """A mask with a column for the value, which is always known, and one per derivative."""
        return np.column_stack([np.ones(len(self.X), bool), ~np.isnan(self.gradients[:, :, 0])])

    @property
    def typical_slopes(self) -> Array:
        """For each input, the root mean square of its known derivatives, or 0."""
        squares = np.nan_to_num(np.square(self.gradients)).mean(axis=2).sum(axis=0)
        return np.sqrt(squares / self.known[:, 1:].sum(axis=0).clip(min=1))

    @property
    def targets(self) -> Array:
        """The known values and derivatives, row by row: shape (observations, t)."""
        return np.concatenate([self.Y[:, None], self.gradients], axis=1)[self.known]

    @property
    def observations(self) -> int:
        return int(self.known.sum())


AnyTable = Table | GradientTable


class Subset(NamedTuple):
    """Some rows of a table, with weights of their own."""

    rows: Indices
    weights: Array

    @classmethod
    def of(cls, weights: Array) -> "Subset":
        """Returns the rows whose weight is not 0, given a weight for every row of the table."""
        return cls(np.flatnonzero(weights), weights[weights > 0])

    def within(self, table: Table) -> Table:
        return table.take(self.rows)._replace(weights=self.weights)

    def sample(self, size: int, ranks: Indices) -> "Subset":
        """Returns the `size` rows of lowest rank. `ranks` covers every row of the table."""
        kept = np.sort(np.argsort(ranks[self.rows])[:size])
        return Subset(self.rows[kept], self.weights[kept])
