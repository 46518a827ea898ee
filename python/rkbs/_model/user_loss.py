"""Calling a user's loss, and holding it to what a bound assumes of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks
from .._base.checks import Array

_LARGEST = 1e300  # a long trial step may give such values, and is then shortened
_ROUNDING = 1e-6  # of a value, against its terms: the loss may compute in single precision
_CANCELLED = 1e-14  # for each entry: what is left of a constant such as log 2 that it subtracts


def roundoff(size: float, entries: int) -> float:
    """How far a user's loss of this size, summed over this many entries, may be off."""
    return _ROUNDING * size + _CANCELLED * entries


class _Tangent(NamedTuple):
    """The loss of each row, or their total, and the gradient, with one row for each of those."""

    Z: Array
    values: Array
    slopes: Array

    @property
    def sizes(self) -> Array:
        return np.abs(self.values) + np.abs(self.slopes * self.Z).sum(axis=1)


class UserLoss:
    """From predictions of shape (m, t) to the weighted total and its gradient.

    A convex loss lies above its tangents. Each call checks that against the first and the last.
    """

    def __init__(
        self,
        value: Callable[[Array, Array], ArrayLike],
        gradient: Callable[[Array, Array], ArrayLike],
        Y: Array,
        weights: Array,
    ) -> None:
        self._value, self._gradient = value, gradient
        self._Y, self._weights = checks.frozen(Y), weights
        self._first: _Tangent | None = None
        self._last: _Tangent | None = None

    def __call__(self, Z: Array) -> tuple[float, Array]:
        tangent = self._tangent(checks.frozen(Z.reshape(self._Y.shape)))
        first, last = self._first or tangent, self._last or tangent
        self._first, self._last = first, tangent
        floor = roundoff(first.sizes.mean(), first.Z.shape[1])
        if tangent.values.sum() < -floor - roundoff(tangent.sizes.sum(), Z.size):
            raise ValueError("The value of loss is negative. Add a constant so that it is not.")
        for other in (first, last):
            _check_above(tangent, other, floor)
            _check_above(other, tangent, floor)
        total = (self._weights[: len(tangent.values)] * tangent.values).sum()
        return float(total), self._weights[:, None] * tangent.slopes.reshape(Z.shape)

    def _tangent(self, Z: Array) -> _Tangent:
        value = checks.real_array("The value of loss", self._value(Z, self._Y), _LARGEST)
        gradient = checks.real_array("The gradient of loss", self._gradient(Z, self._Y), _LARGEST)
        if gradient.shape != Z.shape:
            raise ValueError(
                f"The gradient of loss must have Y's shape {Z.shape}, got {gradient.shape}."
            )
        by_row = value.shape[:1] == (len(Z),)
        if not by_row and (value.size != 1 or (self._weights != 1).any()):
            raise ValueError(
                f"The value of loss has shape {value.shape}. Return one number for each row, "
                "or without sample_weight their total."
            )
        shape = (len(Z) if by_row else 1, -1)
        return _Tangent(
            Z.reshape(shape), value.reshape(shape).sum(1), gradient.reshape(shape).copy()
        )


def _check_above(point: _Tangent, tangent: _Tangent, floor: float) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        rises = tangent.slopes * (point.Z - tangent.Z)
        slack = floor + _ROUNDING * (point.sizes + tangent.sizes + np.abs(rises).sum(axis=1))
        line = tangent.values + rises.sum(axis=1)
        below = np.flatnonzero(point.values < line - slack)
    if len(below):
        raise ValueError(
            f"The loss is not convex, or `gradient` is not its gradient: it has the value "
            f"{point.values[below[0]]:.6g} where one of its tangents has {line[below[0]]:.6g}. No "
            "bound would hold for it. Use a convex loss, such as Huber(delta) against outliers."
        )
