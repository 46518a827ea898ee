"""Bundles of mutually exclusive flags, which are treated as the levels of one category.

The flags may come from a categorical column, or from columns that the user has one-hot encoded. A
tree needs many splits to see such a category, and almost never finds an interaction of two. So the
flags of a bundle pool their gains, and each pair of bundles gets a chi-squared test for an
interaction in its two-way table of residuals.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse
from scipy.stats import chi2

from ..._base.checks import Array
from .._data.table import Indices

# This is the family-wise error rate of a set of tests on the residuals. Each false alarm puts a
# useless input into a model, which costs little but adds some variance.
FALSE_ALARMS = 1e-3
# At most this many bundles are tested for interactions, since the cost is quadratic in their count.
_MOST_BUNDLES = 100


@dataclass(frozen=True, eq=False)
class Bundles:
    """The bundles among the inputs of a table.

    Attributes:
        inputs: The inputs that belong to a bundle.
        owners: The bundle of each of `inputs`, in ascending order.
        indicators: A column for each of `inputs`, which is 1 at the rows that have its level.
    """

    inputs: Indices
    owners: Indices
    indicators: scipy.sparse.csc_array

    @classmethod
    def of(cls, X: Array) -> Self:
        """Finds the bundles among the columns of X.

        A flag is a column with two values, and is set where it has the greater one. A bundle is a
        run of successive flags of which no row has more than one set.
        """
        upper = X.max(axis=0) == X
        flags = (upper ^ (X.min(axis=0) == X)).all(axis=0)
        runs: list[list[int]] = []
        # `taken` marks the rows at which the current run has a flag set. It starts full, so that
        # the first flag opens a run.
        taken = np.ones(len(X), bool)
        for j in np.flatnonzero(flags).tolist():
            if (taken & upper[:, j]).any():
                runs.append([])
                taken = np.zeros(len(X), bool)
            runs[-1].append(j)
            taken |= upper[:, j]
        runs = [run for run in runs if len(run) > 1]  # A single flag is no bundle.
        inputs = np.array([j for run in runs for j in run], np.intp)
        owners = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
        return cls(inputs, owners, scipy.sparse.csc_array(upper[:, inputs], dtype=float))

    def pooled(self, gains: Array, C: Array, weights: Array) -> Array:
        """Returns the inputs' gains, with each bundle's total spread evenly over its flags.

        The total includes what the bundle's interactions explain of the weighted residuals C.
        """
        if not len(self.inputs):
            return gains
        totals = np.bincount(self.owners, gains[self.inputs]).astype(float)
        if C.any():
            totals += self._interactions(C, weights, len(totals))
        gains = gains.copy()
        gains[self.inputs] = (totals / np.bincount(self.owners))[self.owners]
        return gains

    def _interactions(self, C: Array, weights: Array, count: int) -> Array:
        """Returns the sum of squares that each bundle's significant interactions explain."""
        tested = self.owners < _MOST_BUNDLES
        indicators, owners = self.indicators[:, tested], self.owners[tested]
        membership = scipy.sparse.csr_array(np.eye(count)[:, owners])
        # `sizes` and `cells` have an entry for each pair of levels: the total weight of its rows,
        # and the weighted sum of their residuals. `membership` adds those up by pairs of bundles.
        sizes = indicators.T @ (indicators * weights[:, None])
        inverses, freedom = sizes.power(-1.0), (membership @ sizes.sign() @ membership.T).toarray()
        pairs = (freedom > 0) & ~np.eye(count, dtype=bool)
        gains = np.zeros(count)
        for residuals in _without_main_effects(indicators, owners, C / weights[:, None], weights).T:
            cells = indicators.T @ (indicators * (weights * residuals)[:, None])
            squares = (membership @ (cells.power(2) * inverses) @ membership.T).toarray()
            noise = np.square(weights * residuals).sum() / weights.sum() + 1e-300
            p_values = chi2.sf(squares / noise, np.maximum(freedom, 1))
            # The Bonferroni correction covers all pairs and all outputs.
            significant = pairs & (p_values * pairs.sum() * C.shape[1] < FALSE_ALARMS)
            gains += (significant * (squares - freedom * noise)).sum(axis=1)
        return gains


def _without_main_effects(
    indicators: scipy.sparse.csc_array, owners: Indices, residuals: Array, weights: Array
) -> Array:
    """Returns the residuals after one sweep of backfitting.

    For each bundle in turn, the sweep subtracts from the rows of each level their weighted mean.
    """
    for bundle in np.unique(owners):
        levels = indicators[:, owners == bundle]
        means = levels.T @ (weights[:, None] * residuals) / (levels.T @ weights)[:, None]
        residuals = residuals - levels @ means
    return residuals
