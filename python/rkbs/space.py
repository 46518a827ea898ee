"""The hypothesis space: the shape of an atom, its activation and its weight."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as checks
from ._checks import Array
from ._native import control, core
from ._seeds import key
from .weights import Gaussian, Weight

if TYPE_CHECKING:
    from .dual import DualFunction

MOST_PARAMETERS = 1_000_000

Layers = list[tuple[Array, Array]]


@dataclass(frozen=True)
class LeakyReLU:
    """max(z, 0) + slope * min(z, 0). The name "leaky_relu" stands for the default slope."""

    slope: float = 0.01

    def __post_init__(self) -> None:
        object.__setattr__(self, "slope", checks.number("slope", self.slope, -1, 1))


@dataclass(frozen=True)
class Space:
    """All weighted sums of fully connected networks N(x, theta) of one shape.

    `widths` are those of the hidden layers, and may be empty. `activation` is "relu",
    "leaky_relu" or a `LeakyReLU`, "sigmoid", "tanh", "silu" or "softplus". The kernel is
    K(x, theta) = N(x, theta) * weight(theta), and theta is W1 (row-major), b1, ..., WD, bD.
    """

    inputs: int
    outputs: int = 1
    widths: Sequence[int] = (1,)
    activation: str | LeakyReLU = "relu"
    weight: Weight = Gaussian()  # noqa: RUF009 (it is immutable)

    def __post_init__(self) -> None:
        if not isinstance(self.widths, Iterable):
            raise ValueError(f"widths must be a sequence such as (4, 4), got {self.widths!r}.")
        if not isinstance(self.activation, str | LeakyReLU):
            raise ValueError(f"activation must be a name or a LeakyReLU, got {self.activation!r}.")
        if not isinstance(self.weight, Weight):
            raise ValueError(f"weight must be a Gaussian or a Polynomial, got {self.weight!r}.")
        assign = functools.partial(object.__setattr__, self)
        assign("inputs", checks.integer("inputs", self.inputs, 1))
        assign("outputs", checks.integer("outputs", self.outputs, 1))
        assign("widths", tuple(checks.integer("each of widths", w, 1) for w in self.widths))
        if self.activation == "leaky_relu":
            assign("activation", LeakyReLU())
        if self.n_parameters > MOST_PARAMETERS:
            raise ValueError(
                f"An atom of this space has {self.n_parameters:,} parameters, over the limit of "
                f"{MOST_PARAMETERS:,}. Use small widths such as (4, 4): the solver adds as many "
                "atoms as it needs."
            )
        self._core  # noqa: B018 (the core checks the activation and condition (17))

    def __reduce__(self) -> tuple[Any, ...]:
        return Space, tuple(getattr(self, field.name) for field in fields(self))

    @functools.cached_property
    def n_parameters(self) -> int:
        """The length P of theta."""
        return sum(rows * (columns + 1) for rows, columns in self._shapes)

    def pack(self, layers: Iterable[tuple[ArrayLike, ArrayLike]]) -> Array:
        """theta from [(W1, b1), ..., (WD, bD)]. Leading axes, if any, run over atoms."""
        arrays = [[checks.real_array("layers", part) for part in layer] for layer in layers]
        atoms = arrays[0][0].shape[:-2] if arrays and arrays[0] else ()
        expected = [[(*atoms, *shape), (*atoms, shape[0])] for shape in self._shapes]
        got = [[part.shape for part in layer] for layer in arrays]
        if got != expected:
            raise ValueError(f"layers must be pairs (W, b) of shapes {expected}, got {got}.")
        flat = [(W.reshape(*atoms, W.shape[-2] * W.shape[-1]), b) for W, b in arrays]
        return np.concatenate([*itertools.chain(*flat)], axis=-1)

    def unpack(self, theta: ArrayLike) -> Layers:
        """[(W1, b1), ..., (WD, bD)] from theta. Leading axes, if any, run over atoms."""
        rest = checks.real_array("theta", theta).copy()
        if rest.shape[-1:] != (self.n_parameters,):
            raise ValueError(f"theta must have length {self.n_parameters}, got {rest.shape}.")
        layers = []
        for rows, columns in self._shapes:
            W, b, rest = np.split(rest, [rows * columns, rows * (columns + 1)], axis=-1)
            layers.append((W.reshape(*b.shape, columns), b))
        return layers

    def sample(self, n: int, X: ArrayLike | None = None, seed: int = 0) -> Array:
        """`n` thetas, shape (n, P), from where the peaks of dual functions live.

        Their units' hyperplanes pass through rows of `X`, by default standard normal ones.
        """
        n, stream = checks.integer("n", n, 1), key(seed)
        checks.result_size("The sample", (n, self.n_parameters), "Draw it in parts, by seed.")
        if X is None:
            X = np.random.default_rng(stream).standard_normal((256, self.inputs))
        X = checks.table("X", X, self.inputs)
        origins = core.Origins(X[:0], self._no_atoms, 1)
        return core.sample(self._core, X, origins, stream, 0, n, control(None))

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

    def dual_function(self, X: ArrayLike, C: ArrayLike) -> DualFunction:
        """g(theta) = sum over j, k of C[j, k] * K_k(X[j], theta)."""
        from .dual import DualFunction

        return DualFunction(self, X, C)

    def _thetas(self, thetas: ArrayLike) -> Array:
        """Their values are left to the core, which checks them in parallel."""
        array = checks.real_array("thetas", thetas, np.inf)
        return checks.table("thetas", np.atleast_2d(array), self.n_parameters, np.inf)

    @property
    def _shapes(self) -> list[tuple[int, int]]:
        sizes = (self.inputs, *self.widths, self.outputs)
        return [(rows, columns) for columns, rows in itertools.pairwise(sizes)]

    @property
    def _no_atoms(self) -> Array:
        return np.empty((0, self.n_parameters))

    @property
    def _activation(self) -> tuple[str, float]:
        """Its name, and its slope below zero if it has one."""
        if isinstance(self.activation, LeakyReLU):
            return "leaky_relu", self.activation.slope
        return self.activation, 0.0

    @functools.cached_property
    def _core(self) -> Any:
        weight = self.weight._core
        return core.Space(self.inputs, self.widths, self.outputs, *self._activation, weight)

    @property
    def _rectified(self) -> bool:
        """Whether it has hidden units, and they are positively homogeneous."""
        return bool(self.widths) and self._core.rectified

    @functools.cached_property
    def _narrow(self) -> Space:
        """The space to search in: with a rectifier, one last hidden unit carries every peak."""
        return replace(self, widths=(*self.widths[:-1], 1)) if self._rectified else self

    def _padded(self, layers: Layers) -> Array:
        """thetas from the layers of narrower atoms, with zeros for the missing units."""
        padded = self.unpack(np.zeros((len(layers[0][0]), self.n_parameters)))
        for (W, b), (small_W, small_b) in zip(padded, layers, strict=True):
            W[:, : small_W.shape[1], : small_W.shape[2]] = small_W
            b[:, : small_b.shape[1]] = small_b
        return self.pack(padded)

    def _negated(self, thetas: Array) -> Array:
        """The thetas whose atoms have the opposite sign."""
        rows, columns = self._shapes[-1]
        negated = thetas.copy()
        negated[:, -rows * (columns + 1) :] *= -1
        return negated

    def _widened(self, thetas: Array) -> Array:
        """thetas of the narrow space as thetas of this one."""
        return self._padded(self._narrow.unpack(thetas))

    def _unpadded(self, thetas: Array) -> Array | None:
        """The reverse, if these thetas are only padded out of the narrow space."""
        kept = self._widened(np.ones((1, self._narrow.n_parameters)))[0] != 0
        return None if thetas[:, ~kept].any() else np.ascontiguousarray(thetas[:, kept])
