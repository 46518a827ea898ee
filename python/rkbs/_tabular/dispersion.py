"""The distribution of a total under a log link, at any exposure.

Held-out errors cannot be carried over to another exposure, because the shape of a total's
distribution changes with the exposure, from mostly zeros to nearly normal. So with an offset, the
total is taken to be compound Poisson-gamma, as the loss assumes, with a dispersion that is
estimated on the held-out rows.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._base import checks
from .._base.checks import Array
from .._formats import npz
from . import saved_arrays


class Dispersion(NamedTuple):
    """The noise of a total, as a function of its predicted rate and its exposure.

    The noise has the standard deviation `scale * rate^(power/2) * exposure^(exponent/2)`.

    Attributes:
        power: The Tweedie power, from 1 for the Poisson loss to 2 for the gamma loss.
        exponent: The power of the exposure in the variance. It is 1 if a total is a sum over
            independent units of exposure, and otherwise equals `power`.
        scale: The square root of the dispersion parameter of each output.
        rate_error: The relative error of a predicted rate, which does not average out as the
            exposure grows.
        fitted_with_offset: Whether the fit had an offset. If it had none, the held-out errors
            describe the rows whose exposure is 1.
    """

    power: float
    exponent: float
    scale: Array
    rate_error: Array
    fitted_with_offset: bool

    def applies(self, exposures: Array) -> NDArray[np.bool_]:
        """A mask of the entries that use this distribution in place of the held-out quantiles."""
        return (exposures != 1) | self.fitted_with_offset

    def noise(self, rates: Array, exposures: Array) -> Array:
        """The standard deviation of a total around its true mean."""
        return self.scale * rates ** (self.power / 2) * exposures ** (self.exponent / 2)

    def interval(self, means: Array, deviations: Array, coverage: float) -> Array:
        """Central intervals, of shape (m, t, 2), for totals with these means and deviations.

        A total is 0 with the probability that the Tweedie distribution gives. Otherwise it follows
        a gamma distribution, which is chosen so that the total has the given mean and standard
        deviation.
        """
        from scipy.special import gammaincinv

        squared_variation = np.square(deviations / means)[:, :, None]
        positive = np.ones_like(squared_variation)  # The chance that the total is not 0.
        if self.power < 2:
            positive = -np.expm1(-1 / ((2 - self.power) * squared_variation))
        shape = 1 / np.maximum((1 + squared_variation) * positive - 1, np.finfo(float).eps)
        above = (1 + np.array([coverage, -coverage])) / 2  # The chance of exceeding each end.
        levels = np.maximum(1 - above / positive, 0.0)
        return means[:, :, None] / positive * gammaincinv(shape, levels) / shape

    def store(self, write: npz.Writer) -> npz.Header:
        write("scale", self.scale)
        write("rate_error", self.rate_error)
        return {name: getattr(self, name) for name in ("power", "exponent", "fitted_with_offset")}

    @classmethod
    def restored(cls, header: npz.Header, read: npz.Reader, outputs: int) -> Self:
        power, exponent = (checks.number(key, header[key], 0, 3) for key in ("power", "exponent"))
        scale, rate_error = (
            saved_arrays.array(read, key, outputs) for key in ("scale", "rate_error")
        )
        with_offset = checks.flag("fitted_with_offset", header["fitted_with_offset"])
        return cls(power, exponent, scale, rate_error, with_offset)
