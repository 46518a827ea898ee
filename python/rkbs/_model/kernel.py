"""The kernel K(x, theta) = N(x, theta) * rho(theta): an atom's shape, activation and weight."""

import functools
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks
from .._base.budget import control
from .._base.checks import Array
from .._base.native import core
from .._base.seeds import key
from .activations import LeakyReLU
from .layout import Layout
from .weights import WEIGHTS, Gaussian, Weight

_STANDARD_ROWS = 256  # that stand in for data: enough to spread the hyperplanes


@dataclass(frozen=True)
class Kernel(Layout):
    activation: str | LeakyReLU = "relu"
    weight: Weight = Gaussian()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.activation, str):
            checks.exactly("activation", self.activation, [LeakyReLU], "a name or a LeakyReLU")
        checks.exactly("weight", self.weight, WEIGHTS.values(), "a Gaussian or a Polynomial")
        if self.activation == "leaky_relu":
            object.__setattr__(self, "activation", LeakyReLU())
        self._core  # noqa: B018 (the core checks the activation and condition (17))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def sample(self, n: int, X: ArrayLike | None = None, seed: int = 0) -> Array:
        """`n` thetas, shape (n, P), from where the peaks of dual functions live.

        Their units' hyperplanes pass through rows of `X`, by default standard normal ones.
        """
        n, stream = checks.integer("n", n, 1), key(seed)
        checks.result_size("The sample", (n, self.n_parameters), "Draw it in parts, by seed.")
        if X is None:
            X = np.random.default_rng(stream).standard_normal((_STANDARD_ROWS, self.inputs))
        X = checks.table("X", X, self.inputs)
        return core.sample(self._core, X, stream, n, control(None))

    def kernel(
        self, X: ArrayLike, thetas: ArrayLike, out: Array | None = None, threads: int | None = None
    ) -> Array:
        """K(x_j, theta_i), shape (n, m, t), from X of shape (m, s) and thetas of shape (n, P).

        `out`, if given, is a C-ordered float64 array of that shape to write to.
        """
        X, thetas = checks.table("X", X, self.inputs), self._thetas(thetas)
        shape = (len(thetas), len(X), self.outputs)
        if out is None:
            checks.result_size("The kernel", shape, "Pass thetas in parts, or a memmap as out.")
            out = np.empty(shape)
        elif not (
            isinstance(out, np.ndarray)
            and out.shape == shape
            and out.dtype == np.float64
            and out.flags.carray
            and not np.may_share_memory(out, thetas)
        ):
            raise ValueError(
                f"out must be a writeable, C-ordered float64 array of shape {shape}, apart from "
                "thetas."
            )
        core.kernel(self._core, X, thetas, out.reshape(len(thetas), -1), control(threads))
        return out

    def _rho(self, thetas: Array) -> Array:
        return np.exp(self.weight._core.log_value(np.square(thetas).sum(axis=1)))

    @property
    def _activation(self) -> tuple[str, float]:
        """Its name, and its slope below zero if it has one."""
        if isinstance(self.activation, LeakyReLU):
            return "leaky_relu", self.activation.slope
        return self.activation, 0.0

    @functools.cached_property
    def _core(self) -> core.Space:
        weight = self.weight._core
        return core.Space(self.inputs, self.widths, self.outputs, *self._activation, weight)

    @property
    def _rectified(self) -> bool:
        """Whether it has hidden units, and they are positively homogeneous."""
        return bool(self.widths) and self._core.rectified

    @functools.cached_property
    def _narrow(self) -> Self:
        """The space to search in: with a rectifier, one last hidden unit carries every peak."""
        return replace(self, widths=(*self.widths[:-1], 1)) if self._rectified else self

    def _widened(self, thetas: Array) -> Array:
        """thetas of the narrow space as thetas of this one."""
        return self._padded(self._narrow.unpack(thetas))

    def _unpadded(self, thetas: Array) -> Array | None:
        """The reverse, if these thetas are only padded out of the narrow space."""
        kept = self._widened(np.ones((1, self._narrow.n_parameters)))[0] != 0
        return None if thetas[:, ~kept].any() else np.ascontiguousarray(thetas[:, kept])
