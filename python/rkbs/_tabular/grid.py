"""The variance of a prediction between the values that a column had in training."""

from typing import NamedTuple, Self

import numpy as np

from .._base import checks
from .._base.checks import Array
from .._formats import npz
from . import saved_arrays


class GridAxis(NamedTuple):
    """A base that took only a few values in training, each many times, like an axis of a grid.

    Attributes:
        base: The position of the base.
        knots: The values that the base took, in ascending order.
        errors: The error midway between each knot and the next, in multiples of `ErrorModel.unit`:
            shape (knots - 1, t).
    """

    base: int
    knots: Array
    errors: Array

    def variance(self, bases: Array) -> Array:
        """The variance from interpolating, in squares of `ErrorModel.unit`: shape (m, t).

        The standard deviation is half a sine in each cell. Like an interpolant's error, it vanishes
        at the knots, and it is largest midway between them.
        """
        cells = len(self.errors)
        places = np.nan_to_num(np.interp(bases[:, self.base], self.knots, np.arange(cells + 1)))
        cell = np.minimum(places.astype(np.intp), cells - 1)
        return np.square(np.sin(np.pi * (places - cell))[:, None] * self.errors[cell])

    def store(self, write: npz.Writer) -> npz.Header:
        write("knots", self.knots)
        write("errors", self.errors)
        return {"base": self.base, "knots": len(self.knots)}

    @classmethod
    def restored(cls, header: npz.Header, read: npz.Reader, bases: int, outputs: int) -> Self:
        count = checks.integer("knots", header["knots"], 2)
        return cls(
            checks.integer("base", header["base"], 0, bases - 1),
            saved_arrays.array(read, "knots", count),
            saved_arrays.array(read, "errors", count - 1, outputs),
        )
