"""The error of a prediction beyond the range of the training data."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Array
from .._formats import npz
from . import saved_arrays

# The time horizons at which a model's drift along a date is tabulated, as fractions of the span of
# the training dates. Beyond half of the span, too few pairs of dates are left to measure the drift.
HORIZONS = np.append(0.0, 2.0 ** np.arange(-8, 0))
# The cap on a distance from the data, in multiples of the base's range. A greater distance would
# make no difference to the variance, and the cap prevents overflow.
_FAR = 1e6
# The largest growth factor that is continued geometrically. A prediction that grew by more is taken
# to have started from 0, and is continued by its difference.
_LARGEST_GROWTH = 1e3
# The number of evenly spaced dates at which the model is evaluated to fit a straight trend. They
# are enough to average out the model's short-term variation.
_TREND_DATES = 32

Predict = Callable[[Array], Array]  # A function that maps rows of bases to their predictions.


def profiles(predict: Predict, rows: Array, base: int, values: Array) -> Array:
    """The predictions for the rows with one base set to each value: shape (values, m, t)."""
    moved, predictions = rows.copy(), []
    for value in values:
        moved[:, base] = value
        predictions.append(predict(moved))
    return np.array(predictions)


def straight_trend(
    predict: Predict, rows: Array, base: int, first: float, last: float
) -> tuple[Array, Array]:
    """Fits a least-squares line to each row's predictions as one base goes from first to last.

    The results are each line's mean and its total rise over that range, both of shape (m, t).
    """
    values = profiles(predict, rows, base, np.linspace(first, last, _TREND_DATES))
    times = np.linspace(-0.5, 0.5, _TREND_DATES)
    return values.mean(axis=0), np.tensordot(times, values, 1) / (times @ times)


class Extrapolation(NamedTuple):
    """The range of each base in training, and the size of the errors beyond that range.

    `far_errors` and `drifts` are in multiples of `ErrorModel.unit`.

    Attributes:
        low: The least value of each base.
        high: The greatest value of each base.
        far_errors: The error far beyond the range of each base: shape (bases, t).
        dates: The bases that are the seconds of a date, and whose drift was measured.
        drifts: For each of `dates`, the root mean square change of the model's level over each of
            `HORIZONS`: shape (dates, horizons, t). The level is what remains of a prediction apart
            from its straight trend, with the other bases held fixed.
    """

    low: Array
    high: Array
    far_errors: Array
    dates: NDArray[np.intp]
    drifts: Array

    def clipped(self, bases: Array) -> Array:
        """Clips each base to its range in training. A missing value stays missing."""
        return bases.clip(self.low, self.high)

    def with_dates_clipped(self, bases: Array) -> Array:
        bases = bases.copy()
        bases[:, self.dates] = self.clipped(bases)[:, self.dates]
        return bases

    def mean(self, bases: Array, Z: Array, predict: Predict) -> Array:
        """The expected target less the prediction Z, in the targets' units.

        It is zero within the range of the dates. Beyond that range, a target is expected at the
        prediction for the nearest date in range plus the straight trend, since the drift was
        measured around that line. The model may continue its latest short-term movement instead,
        and is then expected to be off by the difference.
        """
        expected, nearest = Z.copy(), self.with_dates_clipped(bases)
        beyond = np.nan_to_num(bases - nearest)
        rows = np.flatnonzero(beyond.any(axis=1))
        if len(rows):
            expected[rows] = predict(nearest[rows])
            for base in self.dates:
                first, last = self.low[base], self.high[base]
                _, rise = straight_trend(predict, nearest[rows], base, first, last)
                # The trend is continued for at most the span of the training dates.
                expected[rows] += rise * np.clip(beyond[rows, base, None] / (last - first), -1, 1)
        return expected - Z

    def reflection_error(
        self, bases: Array, Z: Array, predict: Predict, geometric: NDArray[np.bool_]
    ) -> Array:
        """The distance from Z to a continuation of the model's trend at the edge of the data.

        A row beyond the range is mirrored in the edge, and the continuation repeats the model's
        change from the mirrored row to the edge. It repeats the ratio for a `geometric` output, and
        the difference for any other. The data give no evidence that the function levels off or
        bends sharply out there, so any departure from the continuation counts as error. The
        distance is zero within the range.
        """
        edges, distances = self.clipped(bases), np.zeros_like(Z)
        rows = np.flatnonzero(np.nan_to_num(bases - edges).any(axis=1))
        if len(rows):
            mirrored = self.clipped(2 * edges[rows] - bases[rows])
            last, earlier = predict(edges[rows]), predict(mirrored)
            by_ratio = geometric & (np.sign(last) * earlier > np.abs(last) / _LARGEST_GROWTH)
            growth = last / np.where(by_ratio, earlier, 1.0)
            with np.errstate(over="ignore"):
                continued = np.where(by_ratio, last * growth, 2 * last - earlier)
            distances[rows] = np.abs(continued - Z[rows])
        return distances

    def variance(self, bases: Array) -> Array:
        """The variance from extrapolating, in squares of `ErrorModel.unit`: shape (m, t).

        It is zero within the range of the training data.
        """
        extent = np.where(self.high > self.low, self.high - self.low, np.inf)
        with np.errstate(over="ignore"):
            distances = np.abs(bases - self.clipped(bases)) / extent
        distances = np.nan_to_num(distances).clip(max=_FAR)
        # The error of a continued trend comes from its curvature, so it first grows as the square
        # of the distance. It then levels off at `far_errors`.
        shares = np.square(distances) / (1 + np.square(distances))
        variance = np.square(shares) @ np.square(self.far_errors)
        for base, drift in zip(self.dates, self.drifts, strict=True):
            for output, values in enumerate(np.square(drift).T):
                variance[:, output] += np.interp(distances[:, base], HORIZONS, values)
        return variance

    def store(self, write: npz.Writer) -> npz.Header:
        for name in ("low", "high", "far_errors", "drifts"):
            write(name, getattr(self, name))
        return {"dates": self.dates.tolist()}

    @classmethod
    def restored(cls, header: npz.Header, read: npz.Reader, bases: int, outputs: int) -> Self:
        dates = saved_arrays.positions("a date's base", header["dates"], bases)
        return cls(
            saved_arrays.array(read, "low", bases),
            saved_arrays.array(read, "high", bases),
            saved_arrays.array(read, "far_errors", bases, outputs),
            dates,
            saved_arrays.array(read, "drifts", len(dates), len(HORIZONS), outputs),
        )
