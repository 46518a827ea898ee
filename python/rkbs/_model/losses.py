"""The losses of `regularize`. Each is a sum over rows and outputs unless it says otherwise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks
from .._base.checks import Array
from .._base.native import core
from .user_loss import UserLoss

_PROBABILITY_ROUNDING = 1e-6  # that of a row of float32


class Loss:
    """What the solver needs to know of a loss besides its definition in the core."""

    name: ClassVar[str]
    smooth: ClassVar[bool] = True
    conjugate: ClassVar[bool] = True  # whether the core knows the dual's objective
    labels: ClassVar[bool] = False  # whether Y holds probabilities

    @property
    def _slopes(self) -> tuple[float, float] | None:
        """For a piecewise-linear loss, its slopes where f is above and where it is below Y."""
        return None

    @property
    def _parameter(self) -> float:
        return 0.0

    def _targets(self, Y: Array, outputs: int) -> Array:
        """Y as a table with one column for each output."""
        return checks.table("Y", Y, outputs)

    def _check_intercept(self, Y: Array) -> None:
        """Raises if no finite intercept is best."""

    def _core(
        self, Y: Array, weights: Array, vector: bool, centre: Array, softness: float
    ) -> core.Loss:
        return core.Loss(self.name, Y, weights, self._parameter, centre, softness)


@dataclass(frozen=True)
class Squared(Loss):
    """r^2 / 2, where r = y - f(x)."""

    name = "squared"


@dataclass(frozen=True)
class Huber(Loss):
    """r^2 / 2 where |r| <= delta, and delta * (|r| - delta / 2) beyond. delta has Y's units."""

    delta: float = 1.0
    name = "huber"

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", checks.number("delta", self.delta))

    @property
    def _parameter(self) -> float:
        return self.delta


@dataclass(frozen=True)
class Absolute(Loss):
    """|r|."""

    name = "absolute"
    smooth = False
    _slopes = (1.0, 1.0)


@dataclass(frozen=True)
class Quantile(Loss):
    """max(level * r, (level - 1) * r), which makes f the quantile of y at `level`."""

    level: float = 0.5
    name = "quantile"
    smooth = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", checks.number("level", self.level, 0, 1))

    @property
    def _parameter(self) -> float:
        return self.level

    @property
    def _slopes(self) -> tuple[float, float]:
        return 1 - self.level, self.level


@dataclass(frozen=True)
class Maximum(Loss):
    """The largest |r| of all. As with repeated rows, only whether a weight is 0 matters."""

    name = "maximum"
    smooth = False
    _slopes = (1.0, 1.0)


@dataclass(frozen=True)
class Euclidean(Loss):
    """The sum over rows of the Euclidean norm of r: the paper's own example."""

    name = "euclidean"
    smooth = False


@dataclass(frozen=True)
class Equality(Loss):
    """The constraint r = 0, which is interpolation."""

    name = "equality"
    smooth = False
    _slopes = (np.inf, np.inf)


@dataclass(frozen=True)
class Logistic(Loss):
    """log(1 + exp(f)) - y * f, for labels 0 and 1. Labels -1 and 1 mean the same."""

    name = "logistic"
    labels = True

    def _targets(self, Y: Array, outputs: int) -> Array:
        Y = checks.table("Y", Y, outputs)
        if np.isin(Y, (-1, 1)).all():
            return (Y + 1) / 2
        if not np.isin(Y, (0, 1)).all():
            raise ValueError(
                "Y must hold the labels 0 and 1, or -1 and 1, for the logistic loss, got "
                f"{np.unique(Y)[:6].tolist()}. Recode them, or use the softmax loss."
            )
        return Y

    def _check_intercept(self, Y: Array) -> None:
        if (np.ptp(Y, axis=0) == 0).any():
            raise ValueError(
                "Y has only one label, so the intercept would be infinite. Add rows with the "
                "other label, or pass intercept=False."
            )


@dataclass(frozen=True)
class Softmax(Loss):
    """Cross-entropy over one output for each class.

    Y holds class numbers from 0, or one row of class probabilities for each row of X.
    """

    name = "softmax"
    labels = True

    def _targets(self, Y: Array, outputs: int) -> Array:
        if outputs < 2:
            raise ValueError("The softmax loss needs a space with one output for each class of Y.")
        if Y.ndim == 1 or Y.shape[1:] == (1,):
            Y = (checks.table("Y", Y, 1) == np.arange(outputs)).astype(float)
        Y = checks.table("Y", Y, outputs)
        totals = Y.sum(axis=1, keepdims=True)
        wrong = (np.abs(totals - 1) > _PROBABILITY_ROUNDING) | (Y < 0)
        if wrong.any():
            raise ValueError(
                f"Y must hold class labels from 0 to {outputs - 1}, or probabilities that sum to "
                f"1, for the softmax loss, but row {np.argwhere(wrong)[0, 0]} does not."
            )
        return Y / totals

    def _check_intercept(self, Y: Array) -> None:
        if (Y.max(axis=0) == 0).any():
            raise ValueError(
                f"Y has no row with the label {Y.max(axis=0).argmin()}, so the intercept would be "
                "infinite. Drop that output, or pass intercept=False."
            )


@dataclass(frozen=True)
class SmoothLoss(Loss):
    """A smooth, convex, nonnegative loss written in Python.

    `value(Z, Y)` and `gradient(Z, Y)` take the predictions Z and the targets Y, in Y's shape. The
    gradient has that shape too. The value is the total or, as `sample_weight` needs, an array with
    the loss of each row or entry. A solve that meets a violation of convexity raises ValueError.
    """

    value: Callable[[Array, Array], ArrayLike]
    gradient: Callable[[Array, Array], ArrayLike]
    name = "custom"
    conjugate = False

    def __post_init__(self) -> None:
        if not (callable(self.value) and callable(self.gradient)):
            raise ValueError("SmoothLoss takes two functions, value(Z, Y) and gradient(Z, Y).")

    def _core(
        self, Y: Array, weights: Array, vector: bool, centre: Array, softness: float
    ) -> core.Loss:
        return core.Loss(UserLoss(self.value, self.gradient, Y[:, 0] if vector else Y, weights))


_NAMED = (Squared, Huber, Absolute, Quantile, Maximum, Euclidean, Logistic, Softmax)


def resolve(loss: str | Loss) -> Loss:
    """The loss itself, or the one of that name with its default parameter."""
    table = {kind.name: kind for kind in _NAMED}
    if isinstance(loss, str) and loss in table:
        return table[loss]()
    names = ", ".join(map(repr, table))
    expected = f"one of {names}, or Huber(delta), Quantile(level) or SmoothLoss(value, gradient)"
    checks.exactly("loss", loss, (*_NAMED, SmoothLoss), expected)
    return cast(Loss, loss)
