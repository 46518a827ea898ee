"""Tables of weighted rows, and the change of units between them and the solver."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._checks import Array
from ..expansion import Expansion

_DECILES_APART = 2.563  # standard deviations of a normal distribution


class Table(NamedTuple):
    X: Array
    Y: Array
    weights: Array

    def take(self, rows: NDArray[np.intp] | slice) -> "Table":
        """Those rows, sorted, with repeats merged and weightless ones dropped.

        So a fit depends neither on the order of rows nor on how a weight is expressed.
        """
        weights = self.weights[rows]
        joint = np.hstack([self.X[rows], self.Y[rows]])[weights > 0]
        joint, group = np.unique(joint, axis=0, return_inverse=True)
        X, Y = map(np.ascontiguousarray, np.split(joint, [self.X.shape[1]], axis=1))
        return Table(X, Y, np.bincount(group.ravel(), weights[weights > 0]).astype(float))


def location_and_spread(values: Array, weights: Array, robust: bool) -> tuple[Array, Array]:
    """Each column's mean and standard deviation, which is 0 if it is constant up to rounding.

    With `robust`, a heavy tail does not squeeze the bulk of a column into a point, and a column
    that is nearly always one value does not have its exceptions blown up.
    """
    levels = (0.1, 0.5, 0.9)
    low, median, high = np.quantile(values, levels, 0, weights=weights, method="inverted_cdf")
    extent = np.ptp(values, axis=0)
    varies = extent > 4 * np.finfo(float).eps * np.abs(median)
    unit = np.where(varies, extent, 1.0)  # so that no square overflows or underflows
    centred = (values - median) / unit
    mean = np.average(centred, axis=0, weights=weights)
    spread = np.sqrt(np.average((centred - mean) ** 2, axis=0, weights=weights))
    if robust:
        bulk = 1.5 * (high - low) / unit / _DECILES_APART
        spread = np.where(bulk > 0, np.clip(bulk, spread / 100, spread), np.maximum(spread, 0.25))
        mean = np.clip(mean, -spread, spread)
    return median + mean * unit * varies, spread * unit * varies


@dataclass(frozen=True)
class Scaling:
    """Shifts and scales. An input whose spread is 0 is left out."""

    input_shift: Array
    input_spread: Array
    output_shift: Array
    output_spread: Array
    vector: bool

    @property
    def used(self) -> NDArray[np.intp]:
        """A space needs an input, so a constant one stays if there is no other."""
        return np.flatnonzero(self.input_spread) if self.input_spread.any() else np.arange(1)

    def weighted(self, relevance: Array) -> Self:
        """The same with each used input multiplied by its relevance."""
        spread = self.input_spread.copy()
        spread[self.used] /= relevance
        return replace(self, input_spread=spread)

    def apply(self, table: Table) -> Table:
        X = ((table.X - self.input_shift) / _or_one(self.input_spread))[:, self.used]
        Y = (table.Y - self.output_shift) / _or_one(self.output_spread)
        return Table(np.ascontiguousarray(X), Y, table.weights)

    def undo(self, f: Expansion) -> Expansion:
        """A function of the scaled data as one of the raw data."""
        (W, b), *rest = f.space.unpack(f.thetas)
        full = np.zeros((*b.shape, len(self.input_shift)))
        full[:, :, self.used] = W * (self.input_spread[self.used] > 0)
        space = replace(f.space, inputs=len(self.input_shift))
        return Expansion(
            space,
            space.pack([(full, b), *rest]),
            f.coefficients,
            self.output_shift + self.output_spread * f.intercept,
            input_shift=self.input_shift,
            input_scale=_or_one(self.input_spread),
            output_scale=self.output_spread,
            vector=self.vector,
        )


def _or_one(spread: Array) -> Array:
    return np.where(spread > 0, spread, 1.0)
