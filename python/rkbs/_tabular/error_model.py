"""How far a target may lie from a blend's prediction. docs/intervals.md explains the terms."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._base import checks
from .._base.budget import control_for
from .._base.checks import Array
from .._base.native import core
from .._formats import npz
from . import parts, saved_arrays
from .columns import Columns
from .dispersion import Dispersion
from .extrapolation import Extrapolation
from .grid import GridAxis
from .imputation import Imputation
from .members import Members
from .parts import Part
from .posterior import Posterior
from .quantiles import LOG_ODDS, central_range
from .query import Query

# The least standard deviation of an error, in multiples of `ErrorModel.unit`. Rounding may move a
# sum of thousands of atoms by this much.
_ROUNDING = 1e-10
# The cap on the ratio of a prediction to `VarianceFunction.floor`. It keeps the product of that
# ratio and the noise from overflowing.
_LARGEST_RATIO = 1e100


class ErrorComponents(NamedTuple):
    """The error at each row, as the sum of two independent terms. Each array has shape (m, t).

    The first term is a scaled draw from the standardised held-out errors. The second is normal, and
    covers what held-out rows cannot show, such as extrapolation.

    Attributes:
        scale: The factor on the standardised error in the first term.
        mean: The mean of the second term.
        deviation: The standard deviation of the second term.
        independent: The standard deviation of the part of the whole error that is independent
            between rows. It comes from the noise and from imputation.
    """

    scale: Array
    mean: Array
    deviation: Array
    independent: Array


class VarianceFunction(NamedTuple):
    """A factor on the errors that is a power of the prediction, as in a generalised linear model.

    Attributes:
        power: The exponent for each output. It is 0 if the errors do not grow with the prediction.
        floor: For each output of one sign, the nonzero training target that is nearest to 0. The
            factor is `(prediction / floor) ** power`, and never below 1.
    """

    power: Array
    floor: Array

    def __call__(self, predictions: Array) -> Array:
        with np.errstate(over="ignore"):
            return (predictions / self.floor).clip(1.0, _LARGEST_RATIO) ** self.power


@dataclass(frozen=True, eq=False)
class Calibration:
    """The error at a row like the held-out rows, as a scale times a standardised error.

    The scale is `noise * variance function * sqrt(1 + posterior variance / nugget)`.

    Attributes:
        noise: The parts of a model of the errors' size. Its inputs are the bases, followed by the
            predictions.
        variance_function: The growth of the errors with the prediction.
        posterior: The Gaussian process whose posterior variance measures the distance from the
            data.
        nugget: The posterior variance at which the square of the scale has doubled.
        ceiling: The limit to which the posterior variance can raise each output's scale.
        quantiles: The quantiles of the standardised errors at `LOG_ODDS`, with a column for each
            output.
        rms: The root mean square of each output's standardised errors.
        process_noise: The noise variance of the Gaussian process, whose prior variance is 1.
    """

    noise: tuple[Part, ...]
    variance_function: VarianceFunction
    posterior: Posterior
    nugget: float
    ceiling: Array
    quantiles: Array
    rms: Array
    process_noise: float

    def scale_and_noise_share(
        self, query: Query, extrapolation: Extrapolation
    ) -> tuple[Array, Array]:
        """The scale, and the share of its square that the Gaussian process attributes to noise."""
        # Nothing is known of the noise beyond the data, so the bases are clipped to keep the noise
        # model from continuing a trend.
        inputs = np.hstack([extrapolation.clipped(query.bases), query.predictions])
        noise = self._noise.values(inputs, control_for(inputs, query.threads))
        noise *= self.variance_function(query.predictions)
        # The dates are clipped because the drift in `Extrapolation` already covers the time beyond
        # them, which must not count twice.
        variance = self.posterior.variance(extrapolation.with_dates_clipped(query.bases))
        growth = np.sqrt(1 + variance / self.nugget)
        scale = np.minimum(noise * growth, np.maximum(noise, self.ceiling))
        return scale, self.process_noise / (self.process_noise + variance)

    def correlation_factor(self, bases: Array) -> Array:
        """A matrix F with rows of length 1, such that F @ F.T is the posterior correlation."""
        factor = self.posterior.fourier_features(bases) @ self._square_root
        return factor / np.linalg.norm(factor, axis=1, keepdims=True)

    def store(self, write: npz.Writer) -> npz.Header:
        for name in ("ceiling", "quantiles", "rms"):
            write(name, getattr(self, name))
        for name, values in self.variance_function._asdict().items():
            write(name, values)
        return {
            "noise": parts.store(self.noise, write),
            "posterior": self.posterior.store(npz.within("posterior", write)),
            "nugget": self.nugget,
            "process_noise": self.process_noise,
        }

    @classmethod
    def restored(cls, header: npz.Header, read: npz.Reader, bases: int, outputs: int) -> Self:
        return cls(
            parts.restored(header["noise"], read, bases + outputs),
            VarianceFunction._make(
                saved_arrays.array(read, name, outputs) for name in VarianceFunction._fields
            ),
            Posterior.restored(header["posterior"], npz.within("posterior", read), bases),
            checks.number("nugget", header["nugget"]),
            saved_arrays.array(read, "ceiling", outputs),
            saved_arrays.array(read, "quantiles", len(LOG_ODDS), outputs),
            saved_arrays.array(read, "rms", outputs),
            checks.number("process_noise", header.get("process_noise", header["nugget"])),
        )

    @cached_property
    def _noise(self) -> core.Blend:
        return parts.native(self.noise)

    @cached_property
    def _square_root(self) -> Array:
        return self.posterior.square_root()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


class Support(NamedTuple):
    """What the training targets say of the sign of each output.

    Attributes:
        nonnegative: Whether no target was negative.
        often_zero: Whether more than one target was zero.
    """

    nonnegative: NDArray[np.bool_]
    often_zero: NDArray[np.bool_]

    def clipped(self, ends: Array) -> Array:
        """Intervals of shape (m, t, 2), cut off at zero where the targets are never negative.

        An interval that lies wholly below zero follows a trend out of the data, and stays as it is
        unless the targets were seen to stop at zero.
        """
        bounded = self.nonnegative & (self.often_zero | (ends[:, :, 1] >= 0))
        return np.where(bounded[:, :, None], ends.clip(min=0), ends)


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The predictive distribution of a regressor, around its prediction.

    Attributes:
        calibration: The errors at rows like the held-out rows.
        unit: The standard deviation of each output's targets, or 1 if they are constant. Errors are
            divided by it before they are squared, so that no variance overflows.
        imputation: The source of the added error at a missing value or an unseen level.
        extrapolation: The added error beyond the range of the training data.
        grid: The added error between the knots of each axis of a grid.
        support: Which outputs have their intervals cut off at zero.
        dispersion: The distribution of a total with an exposure. It is None without a log link.
        members: The blend's members, whose disagreement may add to the error. It is None if there
            is only one.
    """

    calibration: Calibration
    unit: Array
    imputation: Imputation
    extrapolation: Extrapolation
    grid: tuple[GridAxis, ...]
    support: Support
    dispersion: Dispersion | None = None
    members: Members | None = None

    def with_members(self, members: Members) -> Self:
        """A copy that counts the disagreement among these members, if there are several."""
        return replace(self, members=members if len(members.weights) > 1 else None)

    def errors(self, query: Query) -> ErrorComponents:
        """Combines all the sources of error at the query's rows."""
        scale, noise_share = self.calibration.scale_and_noise_share(query, self.extrapolation)
        noise = scale * self.calibration.rms * np.sqrt(noise_share)
        if self.dispersion is not None:
            # The loss's own distribution sets the scale of a total with an exposure.
            exposed = self.dispersion.applies(query.exposures)
            of_total = self.dispersion.noise(query.predictions, query.exposures)
            with_rate = np.hypot(of_total, self.dispersion.rate_error * query.expected)
            nonzero_rms = np.where(self.calibration.rms, self.calibration.rms, 1.0)
            scale = np.where(exposed, with_rate / nonzero_rms, scale)
            noise = np.where(exposed, of_total, noise)

        # The normal term's mean comes from imputation, and from the trend beyond the dates.
        changes = self.imputation.changes(
            query.columns, query.numbers, query.predictions, query.predict
        )
        trend = self.extrapolation.mean(query.bases, query.predictions, query.predict)
        mean = (changes.mean(axis=0) + trend) * query.exposures

        # Its standard deviation comes from imputation, extrapolation and the axes of a grid.
        variance = self.extrapolation.variance(query.bases) + _ROUNDING**2
        for axis in self.grid:
            variance += axis.variance(query.bases)
        imputed = np.hypot.reduce(changes - changes.mean(axis=0)) / np.sqrt(len(changes))
        centres = query.predictions + trend
        geometric = self.calibration.variance_function.power == 1
        reflected = self.extrapolation.reflection_error(
            query.bases, centres, query.predict, geometric
        )
        deviation = np.hypot(imputed, np.maximum(self.unit * np.sqrt(variance), reflected))
        deviation *= query.exposures
        if self.members is not None:
            # The calibrated error and the mean already cover the members' usual disagreement, so
            # only the excess counts: sqrt(disagreement² - usual²), factored to avoid overflow.
            disagreement = self.members.deviation(query.part_values()) * query.exposures
            usual = np.minimum(np.hypot(scale * self.calibration.rms, mean), disagreement)
            excess = np.sqrt(disagreement - usual) * np.sqrt(disagreement + usual)
            deviation = np.maximum(deviation, excess)
        return ErrorComponents(scale, mean, deviation, np.hypot(noise, imputed * query.exposures))

    def std(self, query: Query) -> Array:
        return self.deviations(query)[0]

    def deviations(self, query: Query) -> tuple[Array, Array]:
        """The standard deviations of the whole error, and of its part that rows do not share."""
        errors = self.errors(query)
        return self._total(errors), errors.independent

    def interval(self, query: Query, coverage: float) -> Array:
        """The lower and upper ends of the intervals: shape (m, t, 2).

        Each of the two terms of `ErrorComponents` has a distance from its median to its quantile at
        either end. The two distances are added in quadrature.
        """
        errors = self.errors(query)
        scale, mean, deviation, _ = (each[:, :, None] for each in errors)
        median = central_range(self.calibration.quantiles, 0.0)
        calibrated = scale * (central_range(self.calibration.quantiles, coverage) - median)
        normal = -NormalDist().inv_cdf((1 - coverage) / 2) * deviation
        sides = np.array([-1, 1])
        # The mean moves the interval, but never so far as to rule out the calibrated median.
        reach = np.maximum(np.hypot(calibrated, normal) + sides * mean, 0.0)
        ends = self.support.clipped(query.expected[:, :, None] + scale * median + sides * reach)
        if self.dispersion is None:
            return ends
        exposed = self.dispersion.applies(query.exposures)
        if not exposed.any():
            return ends
        of_totals = self.dispersion.interval(query.expected, self._total(errors), coverage)
        return np.where(exposed[:, :, None], of_totals, ends)

    def _total(self, errors: ErrorComponents) -> Array:
        """The root mean square of the whole error."""
        return np.hypot(
            errors.scale * self.calibration.rms, np.hypot(errors.mean, errors.deviation)
        )

    def store(self, write: npz.Writer) -> npz.Header:
        write("unit", self.unit)
        for name, flags in self.support._asdict().items():
            write(name, flags.astype(float))
        return {
            "calibration": self.calibration.store(write),
            "imputation": self.imputation.store(write),
            "extrapolation": self.extrapolation.store(write),
            "grid": [
                axis.store(npz.within(f"grid.{at}", write)) for at, axis in enumerate(self.grid)
            ],
            "dispersion": self.dispersion
            and self.dispersion.store(npz.within("dispersion", write)),
            "members": self.members and self.members.store(write),
        }

    @classmethod
    def restored(
        cls, header: npz.Header, read: npz.Reader, columns: Columns, terms: tuple[Part, ...]
    ) -> Self:
        bases, outputs = len(columns.owners), terms[0].function.space.outputs
        members, dispersion = header["members"], header.get("dispersion")
        return cls(
            Calibration.restored(header["calibration"], read, bases, outputs),
            saved_arrays.array(read, "unit", outputs),
            Imputation.restored(header["imputation"], read, columns),
            Extrapolation.restored(header["extrapolation"], read, bases, outputs),
            tuple(
                GridAxis.restored(axis, npz.within(f"grid.{at}", read), bases, outputs)
                for at, axis in enumerate(header["grid"])
            ),
            Support._make(saved_arrays.array(read, name, outputs) > 0 for name in Support._fields),
            Dispersion.restored(dispersion, npz.within("dispersion", read), outputs)
            if dispersion
            else None,
            None if members is None else Members.restored(members, read, len(terms), outputs),
        )
