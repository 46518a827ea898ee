"""The change of units between a table and the solver."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Array
from .._model.expansion import Expansion
from ._table import Table


@dataclass(frozen=True)
class _Settings:
    deciles_apart: float = 2.563  # standard deviations of a normal distribution
    heavy_tail: float = 1.5  # a standard deviation this many times the deciles' is a tail's
    least_bulk: float = 0.01  # of an input's standard deviation: its tail stays within reach
    least_flag: float = 0.25  # of the range of an input that is nearly always one value
    deviations: float = 5  # median ones: further deciles of a target are themselves outliers
    quantile_values: int = 500_000  # sorted for the quantiles, which takes a twentieth of a second
    quantile_rows: int = 500  # but at least this many rows
    rounding: float = 4 * float(np.finfo(float).eps)  # of a column that is meant to be constant


_SETTINGS = _Settings()


def input_units(X: Array, weights: Array) -> tuple[Array, Array]:
    """Each column's centre and spread, which is 0 if it is constant up to rounding.

    A heavy tail does not squeeze the bulk of a column into a point, and a column that is nearly
    always one value does not have its exceptions blown up.
    """
    median, bulk = _median_and_bulk(X, weights)
    mean, spread, extent = _moments(X, weights, median)
    rare = np.maximum(spread, _SETTINGS.least_flag * extent)
    spread = np.where(bulk > 0, np.clip(bulk, _SETTINGS.least_bulk * spread, spread), rare)
    return median + np.clip(mean, -spread, spread), spread


def target_units(Y: Array, weights: Array, robust: bool) -> tuple[Array, Array]:
    """The same for targets. With `robust`, neither depends on how far out an outlier lies."""
    median, bulk = _median_and_bulk(Y, weights)
    mean, spread, _ = _moments(Y, weights, median)
    for k in np.flatnonzero(spread) if robust else ():
        deviations = np.abs(Y[:, k] - median[k])
        typical = _quantiles(deviations[deviations > 0, None], weights[deviations > 0], 0.5)[0]
        spread[k] = min(spread[k], bulk[k] or np.inf, _SETTINGS.deviations * typical)
    return median + np.clip(mean, -spread, spread), spread


def _quantiles(values: Array, weights: Array, levels: float | tuple[float, ...]) -> Array:
    stride = -(
        -len(values) // max(_SETTINGS.quantile_rows, _SETTINGS.quantile_values // values.shape[1])
    )
    return np.quantile(
        values[::stride], levels, 0, weights=weights[::stride], method="inverted_cdf"
    )


def _median_and_bulk(values: Array, weights: Array) -> tuple[Array, Array]:
    """The latter is the largest standard deviation that the deciles make plausible."""
    low, median, high = _quantiles(values, weights, (0.1, 0.5, 0.9))
    return median, _SETTINGS.heavy_tail * (high - low) / _SETTINGS.deciles_apart


def _moments(values: Array, weights: Array, median: Array) -> tuple[Array, Array, Array]:
    """The mean, from the median, the standard deviation and the range. All are 0 for a constant."""
    extent = np.ptp(values, axis=0)
    extent *= extent > _SETTINGS.rounding * np.abs(median)
    centred, shares = values - median, weights / weights.sum()
    centred /= _or_one(extent)  # so that no square overflows or underflows
    mean = np.einsum("j,ji", shares, centred)
    centred -= mean
    return (
        mean * extent,
        np.sqrt(np.einsum("j,ji,ji->i", shares, centred, centred)) * extent,
        extent,
    )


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
        """The same with each used input multiplied by its relevance, or left out if that is 0."""
        spread = self.input_spread.copy()
        spread[self.used] *= (relevance > 0) / _or_one(relevance)
        return replace(self, input_spread=spread)

    def apply(self, table: Table) -> Table:
        X = ((table.X - self.input_shift) / _or_one(self.input_spread))[:, self.used]
        Y = (table.Y - self.output_shift) / _or_one(self.output_spread)
        return Table(np.ascontiguousarray(X), Y, table.weights)

    def including(self, f: Expansion, fewer: "Scaling") -> Expansion:
        """A function of `fewer` scaled inputs, as one of all that are used here."""
        return _with_inputs(f, np.searchsorted(self.used, fewer.used), len(self.used))

    def undo(self, f: Expansion) -> Expansion:
        """A function of the scaled data as one of the raw data."""
        f = _with_inputs(f, self.used, len(self.input_shift), self.input_spread[self.used] > 0)
        return Expansion(
            f.space,
            f.thetas,
            f.coefficients,
            self.output_shift + self.output_spread * f.intercept,
            input_shift=self.input_shift,
            input_scale=_or_one(self.input_spread),
            output_scale=self.output_spread,
            vector=self.vector,
        )


def _with_inputs(f: Expansion, places: NDArray[np.intp], count: int, live: Any = True) -> Expansion:
    (W, b), *rest = f.space.unpack(f.thetas)
    full = np.zeros((*b.shape, count))
    full[:, :, places] = W * live
    space = replace(f.space, inputs=count)
    return Expansion(space, space.pack([(full, b), *rest]), f.coefficients, f.intercept)


def _or_one(spread: Array) -> Array:
    return np.where(spread > 0, spread, 1.0)
