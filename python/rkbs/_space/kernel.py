"""The kernel K(x, theta) = N(x, theta) * rho(theta): an atom's shape, activation and weight."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks
from .._base.budget import control
from .._base.checks import Array
from .._base.native import core
from .._formats import npz
from .._formats.network import Pieces
from .activations import Activation, LeakyReLU, check_increasing
from .layout import Layers, Layout
from .weights import WEIGHTS, Gaussian, Weight


@dataclass(frozen=True)
class Kernel(Layout):
    """The internal form of a `Space`, with the operations that only the package needs.

    `kernel_of(space)` returns the kernel of a space.
    """

    activation: str | LeakyReLU | Activation = "relu"
    weight: Weight = Gaussian()
    monotone: Sequence[int] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.activation, str):
            kinds, expected = (LeakyReLU, Activation), "a name, a LeakyReLU or Activation(function)"
            checks.exactly("activation", self.activation, kinds, expected)
        expected = "a Gaussian, a Polynomial or Radial(profile)"
        checks.exactly("weight", self.weight, WEIGHTS.values(), expected)
        if self.activation == "leaky_relu":
            object.__setattr__(self, "activation", LeakyReLU())
        object.__setattr__(self, "monotone", _checked_directions(self.monotone, self.inputs))
        self.core_space  # noqa: B018 (the core checks the activation and condition (17))
        if self.monotone:
            check_increasing(self.activation)

    def contains(self, thetas: Array) -> NDArray[np.bool_]:
        """Whether each theta has the signs that a monotone space requires."""
        return np.all(self.reflected_into_cone(thetas) == thetas, axis=1)

    def reflected_into_cone(self, thetas: Array) -> Array:
        """The thetas with their signs changed to those that a monotone space requires.

        A theta that already has those signs is unchanged.
        """
        return self.core_space.reflected_into_cone(thetas) if self.monotone else thetas

    def checked_thetas(self, thetas: ArrayLike) -> Array:
        """The thetas as an (n, P) array. The core checks their values later, in parallel."""
        array = checks.real_array("thetas", thetas, np.inf)
        return checks.table("thetas", np.atleast_2d(array), self.n_parameters, np.inf)

    @property
    def no_atoms(self) -> Array:
        return np.empty((0, self.n_parameters))

    def padded(self, layers: Layers) -> Array:
        """Packs the layers of narrower atoms into thetas, with zeros for the missing units."""
        thetas, start = np.zeros((len(layers[0][0]), self.n_parameters)), 0
        for (rows, columns), (W, b) in zip(self._shapes, layers, strict=True):
            places = start + np.arange(W.shape[1])[:, None] * columns + np.arange(W.shape[2])
            thetas[:, places] = W
            start += rows * columns
            thetas[:, start : start + b.shape[1]] = b
            start += rows
        return thetas

    def negated(self, thetas: Array) -> Array:
        """The thetas whose atoms have the opposite sign."""
        negated = thetas.copy()
        negated[:, self.output_layer] *= -1
        return negated

    @property
    def last_width(self) -> int:
        """The number of inputs of the output layer."""
        return self._shapes[-1][1]

    @property
    def output_layer(self) -> slice:
        """The place of the output layer in a theta: its matrix, and then its bias."""
        rows, columns = self._shapes[-1]
        return slice(self.n_parameters - rows * (columns + 1), None)

    def sample(self, count: int, X: Array, stream: int) -> Array:
        """Random starts of a search, whose units' hyperplanes pass through rows of X."""
        return core.sample(self.core_space, X, stream, count, control(None))

    def values(self, X: Array, thetas: Array, resources: core.Control) -> Array:
        """K(x_j, theta_i), of shape (n, m, t)."""
        out = np.empty((len(thetas), len(X) * self.outputs))
        core.kernel(self.core_space, X, thetas, out, resources)
        return out.reshape(len(thetas), len(X), self.outputs)

    def rho(self, thetas: Array) -> Array:
        return np.exp(self.log_rho(thetas))

    def log_rho(self, thetas: Array) -> Array:
        return self.weight._core.log_value(np.square(thetas / self.parameter_scales).sum(axis=1))

    @functools.cached_property
    def parameter_scales(self) -> Array:
        """The relative scale of each parameter, by which it is divided before rho is applied."""
        sizes = [size for rows, columns in self._shapes for size in (rows * columns, rows)]
        return np.repeat(self.weight._scales(len(self._shapes)) or np.ones(len(sizes)), sizes)

    @property
    def named_activation(self) -> tuple[str, float | Pieces]:
        """The activation's name, and its slope below zero or its spline."""
        if isinstance(self.activation, Activation):
            return "spline", self.activation._spline.pieces
        if isinstance(self.activation, LeakyReLU):
            return "leaky_relu", self.activation.slope
        return self.activation, 0.0

    @functools.cached_property
    def core_space(self) -> core.Space:
        given, scales = self.activation, self.weight._scales(len(self._shapes))
        if isinstance(given, Activation):
            sigma = given._core
        else:
            sigma = core.Activation(self.named_activation[0], getattr(given, "slope", 0.0))
        shape = self.inputs, self.widths, self.outputs
        return core.Space(*shape, sigma, self.weight._core, scales, self.monotone or ())

    def store(self, write: npz.Writer) -> npz.Header:
        weight = self.weight._store(npz.within("weight", write))
        header = {
            "inputs": self.inputs,
            "outputs": self.outputs,
            "widths": self.widths,
            "activation": self.named_activation[0],
            "slope": getattr(self.activation, "slope", 0.0),
            "weight": {"kind": type(self.weight).__name__, **weight},
        }
        if self.monotone:
            header["monotone"] = self.monotone
        if isinstance(self.activation, Activation):
            header["spline"] = self.activation._store(npz.within("activation", write))
        return header

    @classmethod
    def restored(cls, header: npz.Header, read: npz.Reader) -> Self:
        kind, activation = WEIGHTS[header["weight"].pop("kind")], header["activation"]
        weight = kind._restored(header["weight"], npz.within("weight", read))
        if activation == "leaky_relu":
            activation = LeakyReLU(header["slope"])
        elif activation == "spline":
            activation = Activation._restored(header["spline"], npz.within("activation", read))
        shape = header["inputs"], header["outputs"], header["widths"]
        return cls(*shape, activation, weight, header.get("monotone"))

    @property
    def rectified(self) -> bool:
        """Whether it has hidden units, and they are positively homogeneous."""
        return bool(self.widths) and self.core_space.rectified

    @functools.cached_property
    def narrow(self) -> Self:
        """The narrow space, in which peaks are searched for.

        With a rectifier, one unit of the last hidden layer carries every peak, so the narrow space
        has a last width of 1. With any other activation it is this space itself.
        """
        return replace(self, widths=(*self.widths[:-1], 1)) if self.rectified else self

    def widened(self, thetas: Array) -> Array:
        """Pads thetas of the narrow space with zeros, which makes them thetas of this space."""
        return self.padded(self.narrow.unpack(thetas))

    def unpadded(self, thetas: Array) -> Array | None:
        """The inverse of `widened`, or None if a theta uses a unit that the narrow space lacks."""
        kept = self.widened(np.ones((1, self.narrow.n_parameters)))[0] != 0
        return None if thetas[:, ~kept].any() else np.ascontiguousarray(thetas[:, kept])


def _checked_directions(monotone: ArrayLike | None, inputs: int) -> tuple[int, ...] | None:
    """A direction for each input, or None if no input has one."""
    if monotone is None:
        return None
    directions = np.atleast_1d(checks.real_array("monotone", monotone))
    if directions.shape != (inputs,) or not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(
            f"monotone must have 1 (rising), 0 (free) or -1 (falling) for each of the {inputs} "
            f"inputs, got {monotone!r}."
        )
    return tuple(directions.astype(int).tolist()) if directions.any() else None
