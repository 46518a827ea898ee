"""A function of the space: a weighted sum of atoms."""

from __future__ import annotations

import functools
import numbers
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._base import checks
from .._base.budget import control_for
from .._base.checks import Array
from .._base.native import core
from .._formats import npz
from .._formats.files import File
from .._formats.network import Network
from .._space.kernel import Kernel
from .._space.layout import Layers
from .._space.space import Space, kernel_of, space_of
from . import convert, precision

if TYPE_CHECKING:
    import torch

FORMAT = "rkbs.Expansion"
SCALINGS = ("input_shift", "input_scale", "output_scale")
_ARRAYS = ("thetas", "coefficients", "intercept", *SCALINGS)


class Expansion:
    """A function of a space: a weighted sum of atoms, plus an affine term.

    With the scaled input `z = (x - input_shift) / input_scale` and the space's kernel `K`, it is

    `f(x) = intercept + output_scale * (slope @ z + sum_i coefficients[i] * K(z, thetas[i]))`.

    The solvers leave the shift and the scales at the identity, and the estimators set them. The
    thetas and the norm refer to the scaled data, since folding the units into `theta` would change
    its weight. The intercept and the slope are no part of the norm.

    An expansion is immutable, and has its arguments as read-only attributes. `f + g` and `f - g`
    work within one space, if the shifts and scales agree, and otherwise raise `ValueError`. `-f`,
    `2 * f` and `f / 2` work too. In a monotone space, a result that need not be monotone lies in
    the same space without `monotone`.

    An estimator's `function_` is an `Expansion` if it is one function of an array. It then also has
    `explain`, `classes` and `probabilities`.

    Args:
        space: The `Space` of the atoms.
        thetas: The parameters of the `n` atoms, of shape `(n, P)`. There may be none.
        coefficients: The coefficient of each atom, of shape `(n,)`, or one number for all. The
            solvers put each atom's sign in its `theta`, so that no coefficient is negative.
        intercept: The constant term, as one number or of shape `(t,)`.
        slope: The linear term, as one number or of shape `(t, s)`. A solver leaves it at 0 unless
            it is given `intercept="linear"`.
        input_shift: What is subtracted from the inputs, as one number or of shape `(s,)`.
        input_scale: What the shifted inputs are divided by, as one number or of shape `(s,)`. It
            must not be zero.
        output_scale: What multiplies all but the intercept, as one number or of shape `(t,)`.
        vector: Whether `f(X)` has the shape `(m,)` in place of `(m, 1)`. It has no effect with
            several outputs. The solvers set it if `Y` has one axis.
        _needs: For the library's own use. It records whether an export needs double precision.

    Raises:
        ValueError: If an argument has the wrong shape or is not finite, or `input_scale` has a
            zero. Also if the space is monotone and the function's signs are not those that it
            allows.

    Examples:
        >>> f = rkbs.Expansion(rkbs.Space(1), [[1.0, 0.0, 1.0, 0.0]], [np.e**2], vector=True)
        >>> f([1.0, 2.0]).round(6)
        array([1., 2.])
        >>> (3 * f - f)([1.0, 2.0]).round(6)
        array([2., 4.])
    """

    # This makes NumPy defer to `__rmul__` when one of its numbers is multiplied by an Expansion.
    __array_ufunc__ = None

    def __init__(
        self,
        space: Space,
        thetas: ArrayLike,
        coefficients: ArrayLike,
        intercept: ArrayLike = 0.0,
        *,
        slope: ArrayLike = 0.0,
        input_shift: ArrayLike = 0.0,
        input_scale: ArrayLike = 1.0,
        output_scale: ArrayLike = 1.0,
        vector: bool = False,
        _needs: precision.Needs | None = None,
    ) -> None:
        checks.exactly("space", space, [Space], "an rkbs.Space")
        self.space = space
        thetas = checks.real_array("thetas", thetas)
        self.thetas = checks.frozen(
            kernel_of(space).checked_thetas(thetas) if thetas.size else kernel_of(space).no_atoms
        )
        self.coefficients = _vector("coefficients", coefficients, len(self.thetas))
        self.intercept = _vector("intercept", intercept, space.outputs)
        self.slope = _slope(slope, space)
        self.input_shift = _vector("input_shift", input_shift, space.inputs)
        self.input_scale = _vector("input_scale", input_scale, space.inputs)
        self.output_scale = _vector("output_scale", output_scale, space.outputs)
        self.vector = checks.flag("vector", vector) and space.outputs == 1
        # The precision that an export needs, as judged on the data of the fit, or else None.
        self._needs = _needs
        if not self.input_scale.all():
            raise ValueError("input_scale must not be zero.")
        if space.monotone:
            _check_monotone(self)

    @classmethod
    def from_layers(
        cls, space: Space, layers: Iterable[tuple[ArrayLike, ArrayLike]], intercept: bool = False
    ) -> Expansion:
        """Converts an ordinary network into a function of a space (the paper's Theorem 10).

        The network is rescaled to a cheap equivalent form, so that the result's `total_variation`
        is a fair upper bound on its norm.

        Args:
            space: A `Space` with the network's activation, inputs, outputs and number of layers.
            layers: The pairs `[(W1, b1), ..., (WD, bD)]`, where each `W` has the shape `(out, in)`.
                The network may be wider than an atom if it divides into atoms along its last hidden
                layer.
            intercept: Whether the output bias becomes the unpenalised intercept, in place of a part
                of an atom.

        Returns:
            An `Expansion` that equals the network. Its values have the shape `(m, t)`.

        Raises:
            ValueError: If the layers have the wrong shapes, cannot be divided into atoms of the
                space, or are so large that a coefficient would overflow. Also if the space is
                monotone and the network's signs are not those that it allows.

        Examples:
            >>> layers = [([[1.0]], [0.0]), ([[2.0]], [1.0])]  # 2 * relu(x) + 1
            >>> f = rkbs.Expansion.from_layers(rkbs.Space(1), layers)
            >>> f([-1.0, 3.0]).round(6).tolist()
            [[1.0], [7.0]]
        """
        return cls(
            space,
            *convert.from_layers(kernel_of(space), layers, checks.flag("intercept", intercept)),
        )

    @property
    def total_variation(self) -> float:
        """The sum of the absolute coefficients, which is an upper bound on the norm of `f`."""
        return float(np.abs(self.coefficients).sum())

    def __call__(self, X: ArrayLike, threads: int | None = None) -> Array:
        """Evaluates the function at each row of `X`.

        Args:
            X: The raw inputs, of shape `(m, s)`, or a single row of shape `(s,)`. If the space has
                one input, a vector is `m` rows and a number is a single row.
            threads: The number of threads. The default is as many as the CPU affinity, the CPU
                quota and OpenMP's limits allow.

        Returns:
            The values, of shape `(m, t)`, or `(m,)` if `vector` is set. A solver's function thus
            has the shape that `Y` had. A single row drops the first axis.

        Raises:
            ValueError: If `X` has the wrong shape or is not finite, `threads` is invalid, or the
                result would take over 8 GiB.

        Examples:
            >>> space = rkbs.Space(3, outputs=2)
            >>> f = rkbs.Expansion(space, space.sample(4), 1.0)
            >>> f(np.ones((5, 3))).shape, f(np.ones(3)).shape
            ((5, 2), (2,))
        """
        rows, one = self._rows(X, 1)
        Z = self._core.values(rows, control_for(rows, threads))
        if self.vector:
            Z = Z[:, 0]
        return Z[0] if one else Z

    def jacobian(self, X: ArrayLike, threads: int | None = None) -> Array:
        """Evaluates the derivatives of each output in each raw input, at each row of `X`.

        Args:
            X: The raw inputs, of shape `(m, s)`, or a single row of shape `(s,)`. If the space has
                one input, a vector is `m` rows and a number is a single row.
            threads: The number of threads. The default is as many as the CPU affinity, the CPU
                quota and OpenMP's limits allow.

        Returns:
            The Jacobians, of shape `(m, t, s)`, or `(t, s)` for a single row.

        Raises:
            ValueError: If `X` has the wrong shape or is not finite, `threads` is invalid, or the
                result would take over 8 GiB.

        Examples:
            >>> layers = [([[1.0]], [0.0]), ([[2.0]], [1.0])]  # 2 * relu(x) + 1
            >>> f = rkbs.Expansion.from_layers(rkbs.Space(1), layers)
            >>> f.jacobian([[3.0]]).round(6)
            array([[[2.]]])
        """
        rows, one = self._rows(X, self.space.inputs)
        J = self._core.jacobian(rows, control_for(rows, threads)).reshape(
            len(rows), -1, self.space.inputs
        )
        if self._scaled:
            J = J / self.input_scale
        return J[0] if one else J

    def to_layers(self) -> Layers:
        """Converts the function into one ordinary network (the paper's Proposition 1).

        The atoms stand side by side, so the inner layers are block diagonal. They are stored
        densely, and with two hidden layers or more their size is quadratic in the atoms. `to_torch`
        and `to_onnx` keep the blocks apart. A slope takes two more units in each hidden layer for
        each output.

        Returns:
            The pairs `[(W1, b1), ..., (WD, bD)]` of a network that takes raw inputs and equals the
            function. Each `W` has the shape `(out, in)`, and the space's activation follows each
            layer but the last.

        Raises:
            ValueError: If a layer would take over 8 GiB. Also if the function has a slope, and
                hidden units that cannot pass it on exactly. Only a ReLU, a leaky ReLU, SiLU, GELU
                and softplus can.

        Examples:
            >>> space = rkbs.Space(3, widths=(2,))
            >>> f = rkbs.Expansion(space, space.sample(4), 1.0)
            >>> [W.shape for W, b in f.to_layers()]
            [(8, 3), (1, 8)]
        """
        network = network_of(self)
        layers: Layers = []
        for W, b in network.hidden:
            atoms, rows, columns = W.shape
            if layers:
                shape = (atoms, rows, atoms, columns)
                checks.result_size("A dense layer", shape, "Use to_torch or to_onnx.")
                W, blocks = np.zeros(shape), W
                W[np.arange(atoms), :, np.arange(atoms)] = blocks
                columns *= atoms
            layers.append((W.reshape(atoms * rows, columns), b.ravel()))
        layers.append(network.output)
        if network.slope is not None:
            layers = convert.with_linear_term(kernel_of(self.space), layers, network.slope)
        (W, b), *rest = layers
        W = W / self.input_scale
        return [(W, b - (W * self.input_shift).sum(axis=1)), *rest]

    def embed(self, space: Space) -> Expansion:
        """Moves the function into a wider space, by padding each atom with zeros.

        Args:
            space: A `Space` with the same inputs, outputs, activation, weight and number of layers,
                whose hidden layers are each at least as wide.

        Returns:
            An `Expansion` of `space`, with the same values and the same coefficients.

        Raises:
            ValueError: If `space` is not such a space, or is monotone in a way that the function's
                signs do not allow.

        Examples:
            >>> f = rkbs.Expansion(rkbs.Space(1), [[1.0, 2.0, 3.0, 4.0]], [1.0])
            >>> f.embed(rkbs.Space(1, widths=(2,))).thetas
            array([[1., 0., 2., 0., 3., 0., 4.]])
        """
        old, shared = self.space, ("inputs", "outputs", "activation", "weight")
        if (
            any(getattr(old, name) != getattr(space, name, None) for name in shared)
            or len(old.widths) != len(space.widths)
            or np.any(np.greater(old.widths, space.widths))
        ):
            raise ValueError(
                f"A function of {old} does not lie in {space}. The spaces must be equal except "
                "that the second may have wider layers."
            )
        return replaced(self, space=space, thetas=kernel_of(space).padded(old.unpack(self.thetas)))

    def save(self, path: File) -> None:
        """Writes the function to a NumPy archive that `rkbs.load` reads.

        A path is written whole or not at all, so a reader finds either the old file or the new one.
        The file holds no pickle, and opens in every later release.

        Args:
            path: A path, which is used exactly as given, or a file that is open for writing in
                binary mode.

        Raises:
            ValueError: If `path` is neither a path nor a binary file.
            OSError: If the file or its folder cannot be written to.

        Examples:
            >>> import io
            >>> f = rkbs.Expansion(rkbs.Space(1), [[1.0, 0.0, 1.0, 0.0]], [2.0])
            >>> file = io.BytesIO()
            >>> f.save(file)
            >>> rkbs.load(io.BytesIO(file.getvalue())).coefficients
            array([2.])
        """
        npz.write(path, FORMAT, functools.partial(store, self))

    def to_torch(self) -> torch.nn.Module:
        """Converts the function into a PyTorch module.

        Returns:
            A float64 `torch.nn.Module` that takes a tensor of raw inputs and equals the function.
            It is made of PyTorch's own operations, so it can be trained further, and run without
            `rkbs`.

        Raises:
            ImportError: If PyTorch, which the extra `torch` installs, is missing.

        Examples:
            >>> import torch  # doctest: +SKIP
            >>> layers = [([[1.0]], [0.0]), ([[2.0]], [1.0])]  # 2 * relu(x) + 1
            >>> f = rkbs.Expansion.from_layers(rkbs.Space(1), layers)
            >>> f.to_torch()(torch.ones(5, 1, dtype=torch.float64)).shape  # doctest: +SKIP
            torch.Size([5, 1])
        """
        from .._formats.torch import module

        return module(network_of(self))

    def to_onnx(self, path: File, dtype: DTypeLike | None = None) -> None:
        """Writes an ONNX model (opset 17) from the raw inputs `"X"` to the values `"Y"`.

        A path is written whole or not at all. The network between `"X"` and `"Y"` runs in float64,
        unless `"X"` is float32 and single precision loses nothing. The precision is judged on the
        rows that the solver or estimator was given. For a function made by hand it is judged on
        standard normal scaled inputs, so pass `dtype="float64"` if its data lie elsewhere.

        Args:
            path: A path, which is used exactly as given, or a file that is open for writing in
                binary mode.
            dtype: The type of `"X"` and `"Y"`, float32 or float64. By default it is float32, unless
                rounding the inputs or the values to that type would move the values by over 5e-5 of
                their spread.

        Raises:
            ValueError: If `dtype` is another type, or `path` is neither a path nor a binary file.
            OSError: If the file or its folder cannot be written to.
            ImportError: If the package `onnx`, which the extra `onnx` installs, is missing.

        Examples:
            >>> import io
            >>> layers = [([[1.0]], [0.0]), ([[2.0]], [1.0])]  # 2 * relu(x) + 1
            >>> f = rkbs.Expansion.from_layers(rkbs.Space(1), layers)
            >>> file = io.BytesIO()
            >>> f.to_onnx(file, dtype="float64")  # doctest: +SKIP
        """
        write_onnx(self, path, dtype)

    def __add__(self, other: Expansion) -> Expansion:
        if isinstance(other, numbers.Real) and other == 0:  # The built-in `sum` starts from 0.
            return self
        if not isinstance(other, Expansion):
            return NotImplemented
        space = self.space if self.space == other.space else _free(self.space)
        if _free(self.space) != _free(other.space) or not all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in SCALINGS
        ):
            raise ValueError(
                "Only functions of one space, with the same shift and scales, can be added. "
                "Use embed to move a function to a wider space."
            )
        return replaced(
            self,
            space=space,
            thetas=np.concatenate([self.thetas, other.thetas]),
            coefficients=np.concatenate([self.coefficients, other.coefficients]),
            intercept=self.intercept + other.intercept,
            slope=self.slope + other.slope,
            vector=self.vector or other.vector,
            _needs=precision.of_sum(self._needs, other._needs),
        )

    def __mul__(self, factor: float) -> Expansion:
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        return replaced(
            self,
            space=_free(self.space) if factor < 0 else self.space,
            coefficients=self.coefficients * factor,
            intercept=self.intercept * factor,
            slope=self.slope * factor,
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Expansion:
        return self * -1.0

    def __sub__(self, other: Expansion) -> Expansion:
        return self + -other

    def __truediv__(self, divisor: float) -> Expansion:
        return self * (1 / divisor)

    def __repr__(self) -> str:
        atoms, norm = len(self.thetas), self.total_variation
        return f"Expansion({atoms} atoms, total variation {norm:.6g}, in {self.space})"

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(self, name):
            raise AttributeError(f"An Expansion is immutable. Make a new one to change its {name}.")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Expansion, **self._fields), ()

    @property
    def _fields(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("space", *_ARRAYS, "slope", "vector", "_needs")
        }

    def __replace__(self, **changes: Any) -> Expansion:
        return Expansion(**(self._fields | changes))

    @functools.cached_property
    def _scaled(self) -> bool:
        return is_scaled(self)

    @functools.cached_property
    def _core(self) -> core.Expansion:
        return native(self)

    def _rows(self, X: ArrayLike, results: int) -> tuple[Array, bool]:
        """Checks and scales X, and also returns whether it was a single row.

        `results` is the number of values that the caller computes for each row and output.
        """
        space = self.space
        X = checks.real_array("X", X, sys.float_info.max if self._scaled else checks.LARGEST_VALUE)
        one = X.shape == ((space.inputs,) if space.inputs > 1 else ())
        if one:
            X = X.reshape(1, -1)
        elif X.ndim != 2 or X.shape[1] != space.inputs or len(X) == 0:
            X = checks.table("X", X, space.inputs, np.inf)
        if self._scaled:
            with np.errstate(over="ignore"):
                X = checks.real_array("X, once scaled,", (X - self.input_shift) / self.input_scale)
        checks.result_size("The result", (len(X), space.outputs, results), "Pass X in parts.")
        return X, one


def replaced(f: Expansion, **changes: Any) -> Expansion:
    """A copy of f with other values for some of the constructor's arguments."""
    return f.__replace__(**changes)


def is_scaled(f: Expansion) -> bool:
    """Whether f shifts or scales its inputs, or scales its outputs."""
    scales = np.concatenate([f.input_scale, f.output_scale])
    return bool(f.input_shift.any() or (scales != 1).any())


def native(f: Expansion) -> core.Expansion:
    """The core's form of f, as a function of the scaled inputs. Unused units are left out."""
    kernel, thetas = kernel_of(f.space), f.thetas
    if (unpadded := kernel.unpadded(thetas)) is not None:
        kernel, thetas = kernel.narrow, unpadded
    slope = f.slope if f.slope.any() else np.zeros((0, 0))
    return core.Expansion(
        kernel.core_space, thetas, f.coefficients, f.intercept, f.output_scale, slope
    )


def among_outputs(f: Expansion, positions: ArrayLike, count: int) -> Expansion:
    """A function of `count` outputs, with those of f at `positions` and 0 elsewhere."""
    places = np.eye(count)[:, np.asarray(positions)]
    *hidden, (V, bias) = f.space.unpack(f.thetas)
    space = replace(f.space, outputs=count)
    return replaced(
        f,
        space=space,
        thetas=space.pack([*hidden, (places @ V, bias @ places.T)]),
        intercept=places @ f.intercept,
        slope=places @ f.slope,
        output_scale=places @ f.output_scale,
    )


def network_of(f: Expansion, padded: bool = False) -> Network:
    """Converts f to the `Network` that the exports take.

    With `padded`, a function of no atoms gets one that is zero, since runtimes handle empty
    matrices badly.
    """
    if padded and len(f.thetas) == 0:
        f = replaced(f, thetas=np.zeros(f.space.n_parameters), coefficients=0.0)
    kernel = kernel_of(f.space)
    *hidden, (V, bias) = convert.folded(kernel, f.thetas, f.coefficients)
    V = V * f.output_scale[:, None]
    V = V.transpose(1, 0, 2).reshape(f.space.outputs, -1) if hidden else V.sum(axis=0)
    output = V, f.intercept + bias.sum(axis=0) * f.output_scale
    slope = f.slope * f.output_scale[:, None] if f.slope.any() else None
    return Network(
        f.input_shift, f.input_scale, hidden, output, *kernel.named_activation, f.vector, slope
    )


def write_onnx(
    f: Expansion, path: File, dtype: DTypeLike | None, labels: Sequence[Any] = ()
) -> None:
    """Writes the ONNX model of f. With `labels`, its values are the scores of those classes."""
    from .._formats.onnx import write

    normal = np.random.default_rng(0).standard_normal((precision.PROBES, f.space.inputs))
    needs = f._needs or needs_on(f, f.input_shift + f.input_scale * normal)
    write(network_of(f, padded=True), path, *needs.types(dtype), labels)


def rounded(f: Expansion) -> Expansion:
    """A copy of f with its thetas rounded to single precision."""
    return replaced(f, thetas=f.thetas.astype(np.float32))


def needs_on(f: Expansion, X: Array) -> precision.Needs:
    """The precision that an export of f needs on these rows."""
    single = rounded(f)
    return precision.needs(lambda rows: f(rows, 1), lambda rows: single(rows, 1), X)


def store(f: Expansion, write: npz.Writer) -> npz.Header:
    """Writes the arrays of f, and returns its entries for the file's header."""
    for name in _ARRAYS:
        write(name, getattr(f, name))
    needs = f._needs
    own = {"atoms": len(f.thetas), "vector": f.vector, "float64": needs and needs.header()}
    if f.slope.any():
        write("slope", f.slope)
        own["linear"] = True
    return kernel_of(f.space).store(write) | own


def restored(header: npz.Header, read: npz.Reader) -> Expansion:
    """Rebuilds the function that `store` wrote."""
    space = space_of(Kernel.restored(header, read))
    n, s, t = header["atoms"], space.inputs, space.outputs
    shapes = ((n, space.n_parameters), (n,), (t,), (s,), (s,), (t,))
    arrays = {name: read(name, shape) for name, shape in zip(_ARRAYS, shapes, strict=True)}
    if header.get("linear"):
        arrays["slope"] = read("slope", (t, s))
    needs = precision.Needs.restored(header.get("float64"))
    return Expansion(space, **arrays, vector=header["vector"], _needs=needs)


def _free(space: Space) -> Space:
    """The space without its monotonicity."""
    return replace(space, monotone=None) if space.monotone else space


def _check_monotone(f: Expansion) -> None:
    kernel = kernel_of(f.space)
    thetas = convert.unsigned(kernel, f.thetas, f.coefficients)[0][f.coefficients != 0]
    directions = np.array(f.space.monotone)
    scales = np.concatenate([f.input_scale[directions != 0], f.output_scale])
    against = (f.slope * directions < 0).any() or (scales < 0).any()
    if against or not kernel.contains(thetas).all():
        raise ValueError(
            f"This function does not lie in {f.space}: some of its weights, coefficients or scales "
            "have a sign that could make it move the other way. Use a space that is not monotone, "
            "or a function that was fitted in this one."
        )


def _slope(value: ArrayLike, space: Space) -> Array:
    array, shape = checks.real_array("slope", value), (space.outputs, space.inputs)
    if array.shape not in ((), shape) and (1, *array.shape) != shape:
        raise ValueError(f"slope must have shape {shape}, got {array.shape}.")
    return (
        checks.frozen(array)
        if array.shape == shape
        else np.broadcast_to(checks.frozen(array), shape)
    )


def _vector(name: str, value: ArrayLike, length: int) -> Array:
    array = checks.real_array(name, value, sys.float_info.max)
    if array.shape not in ((), (length,)):
        raise ValueError(f"{name} must have shape ({length},), got {array.shape}.")
    return checks.frozen(np.broadcast_to(array, length))
