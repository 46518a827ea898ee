"""Converting between ordinary networks and atoms (the paper's Theorem 10).

Many sums of atoms equal one network. The cost of such a form is its total variation, and the
conversions choose the cheapest form that is easy to find.
"""

import math
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks
from .._base.checks import Array
from .._base.rows import equal_rows
from .._space.kernel import Kernel
from .._space.layout import Layers

# The digits to which two parameters must agree to count as equal. Rescaling an atom leaves this
# many intact.
_EQUAL_DIGITS = 12
# The activations for which sigma(z) - sigma(-z) is linear in z.
_LINEAR_PAIRS = ("relu", "leaky_relu", "silu", "softplus", "gelu")
# The number of sweeps that balance a rectifier's units. Balancing converges linearly, and this many
# sweeps reach rounding error.
_SWEEPS = 200


def from_layers(
    space: Kernel, given: Iterable[tuple[ArrayLike, ArrayLike]], intercept: bool
) -> tuple[Array, Array, Array]:
    """The thetas, coefficients and intercept of a function equal to the network."""
    layers = _checked(space, given)
    W, bias = layers[-1]
    constant = bias[0] * intercept
    layers[-1] = (W, bias - constant)
    whole = [layers] if _fits(space, layers) else []
    forms = [_priced(space, form) for form in whole + _divided(space, layers)]
    if not forms:
        raise ValueError(
            f"layers has hidden widths {tuple(b.shape[1] for _, b in layers[:-1])}, which cannot "
            f"be divided into atoms of widths {space.widths}. Use a wider space."
        )
    thetas, coefficients = min(forms, key=lambda form: form[1].sum())
    if not coefficients.sum() < checks.LARGEST_VALUE:
        raise ValueError(
            "The network's parameters are so large that its coefficient, 1 / rho(theta), would "
            "overflow. Use a weight with a larger scale, or a Polynomial one."
        )
    return thetas, coefficients, constant


def with_linear_term(space: Kernel, layers: Layers, slope: Array) -> Layers:
    """The layers of a network that equals the given one plus slope @ x.

    Each output gets a pair of units in each hidden layer. The pair passes a value z on exactly,
    because sigma(z) - sigma(-z) is a multiple of z.
    """
    (W, b), *later = layers
    if not later:
        return [(W + slope, b)]
    name, leak = space.named_activation
    if name not in _LINEAR_PAIRS:
        raise ValueError(
            f"No network of {name!r} units equals a function with a slope. Use to_torch or "
            "to_onnx, or take the layers of f without it: Expansion(f.space, f.thetas, "
            "f.coefficients, f.intercept), and add X @ f.slope.T."
        )
    assert isinstance(leak, float)  # Only a spline has another kind of parameter.
    outputs = len(slope)
    recovered = np.kron([[1.0, -1.0]], np.eye(outputs)) / (1 + leak)
    result = [(np.vstack([W, slope, -slope]), np.pad(b, (0, 2 * outputs)))]
    for W, b in later[:-1]:
        W = np.pad(W, (0, 2 * outputs))
        W[-2 * outputs :, -2 * outputs :] = np.vstack([recovered, -recovered])
        result.append((W, np.pad(b, (0, 2 * outputs))))
    return [*result, (np.hstack([later[-1][0], recovered]), later[-1][1])]


def unsigned(space: Kernel, thetas: Array, coefficients: Array) -> tuple[Array, Array]:
    """Moves the sign of each coefficient into its atom's output layer."""
    negative = coefficients[:, None] < 0
    return np.where(negative, space.negated(thetas), thetas), np.abs(coefficients)


def narrowed(space: Kernel, thetas: Array, coefficients: Array) -> tuple[Array, Array]:
    """Rewrites a sum of atoms as an equal sum of atoms of the narrow space."""
    unpadded = space.unpadded(thetas)
    if unpadded is not None:
        return unpadded, coefficients
    return _priced(space.narrow, _split(folded(space, thetas, coefficients), 1))


def cheapest(space: Kernel, thetas: Array, coefficients: Array) -> float:
    """The least total variation that merging equal networks and rescaling them can reach."""
    layers = _merged(folded(space, thetas, coefficients))
    forms = [(space, layers)]
    if space.widths:
        forms += [(space.narrow, _split(layers, 1))]
    totals = [float(np.abs(coefficients).sum())]
    for where, form in forms:
        merged = _merged(folded(where, *_priced(where, form)))
        totals += [_priced(where, each)[1].sum() for each in (form, merged)]
    return float(min(totals))


def _merged(layers: Layers) -> Layers:
    """Merges the networks whose hidden layers agree up to rounding, by adding output layers."""
    *hidden, output = layers
    count = len(output[1])
    keys = [part.reshape(count, math.prod(part.shape[1:])) for layer in hidden for part in layer]
    mantissas, exponents = np.frexp(np.hstack([np.zeros((count, 1)), *keys]))
    first, sets = equal_rows(np.ldexp(mantissas.round(_EQUAL_DIGITS), exponents))
    sums = []
    for part in output:
        total, size = np.zeros((2, len(first), *part.shape[1:]))
        np.add.at(total, sets, part)
        np.add.at(size, sets, np.abs(part))
        sums.append(total * (np.abs(total) > 10.0**-_EQUAL_DIGITS * size))
    return [*((W[first], b[first]) for W, b in hidden), (sums[0], sums[1])]


def folded(space: Kernel, thetas: Array, coefficients: Array) -> Layers:
    """Each atom as a plain network, with its coefficient and its weight in the output layer."""
    *hidden, (V, bias) = space.unpack(thetas)
    factor = coefficients * space.rho(thetas)
    return [*hidden, (V * factor[:, None, None], bias * factor[:, None])]


def _checked(space: Kernel, given: Iterable[tuple[ArrayLike, ArrayLike]]) -> Layers:
    """Checks the shapes of a network's layers, and gives each a leading axis of one atom."""
    layers = [(checks.real_array("layers", W), checks.real_array("layers", b)) for W, b in given]
    sizes = [space.inputs, *(b.size for _, b in layers[:-1]), space.outputs]
    expected = [((rows, columns), (rows,)) for columns, rows in pairwise(sizes)]
    got = [(W.shape, b.shape) for W, b in layers]
    if got != expected or len(layers) != len(space.widths) + 1:
        raise ValueError(
            f"layers must be {len(space.widths) + 1} pairs (W, b), with W of shape (out, in), "
            f"that lead from {space.inputs} inputs to {space.outputs} outputs, got {got}."
        )
    return [(W[None], b[None]) for W, b in layers]


def _fits(space: Kernel, layers: Layers) -> bool:
    return all(b.shape[1] <= width for (_, b), width in zip(layers, space.widths, strict=False))


def _divided(space: Kernel, layers: Layers) -> list[Layers]:
    """The ways to split the network along its last hidden layer into atoms that fit the space."""
    if not space.widths:
        return []
    forms = [_trimmed(_split(layers, size)) for size in sorted({1, space.widths[-1]})]
    return [form for form in forms if _fits(space, form)]


def _last_units(layers: Layers, units: slice, bias: Array) -> Layers:
    *early, (W, b), (V, _) = layers
    return [*early, (W[:, units], b[:, units]), (V[:, :, units], bias)]


def _split(layers: Layers, size: int) -> Layers:
    """Makes an atom of every `size` units of the last hidden layer, and one of the output bias."""
    *early, (W, b), (V, bias) = layers
    spare = -b.shape[1] % size + size
    rows, columns = ((0, 0), (0, spare), (0, 0)), ((0, 0), (0, 0), (0, spare))
    padded = [*early, (np.pad(W, rows), np.pad(b, rows[:2])), (np.pad(V, columns), bias)]
    starts = range(0, b.shape[1] + spare, size)
    parts = [_last_units(padded, slice(at, at + size), bias * (at == starts[-1])) for at in starts]
    return [
        (np.concatenate([W for W, _ in layer]), np.concatenate([b for _, b in layer]))
        for layer in zip(*parts, strict=True)
    ]


def _trimmed(layers: Layers) -> Layers:
    """Drops from each atom the units that have no path to its output."""
    layers = list(layers)
    for k in reversed(range(len(layers) - 1)):
        (W, b), (V, bias) = layers[k : k + 2]
        used = np.abs(V).sum(axis=1) > 0
        order = np.argsort(~used, axis=1, kind="stable")[:, : used.sum(axis=1).max(initial=1)]
        W, b = W * used[:, :, None], b * used
        layers[k] = np.take_along_axis(W, order[:, :, None], 1), np.take_along_axis(b, order, 1)
        layers[k + 1] = np.take_along_axis(V, order[:, None, :], 2), bias
    return layers


def _priced(space: Kernel, layers: Layers) -> tuple[Array, Array]:
    """The thetas and coefficients of a cheap sum of atoms that equals the sum of these networks.

    Two rescalings leave the function unchanged. A factor can move between the output layer and the
    coefficient. With a rectifier, a factor can also move between a unit's incoming and outgoing
    weights. Alternating the two lowers the total variation.
    """
    live = np.flatnonzero(
        np.abs(layers[-1][0]).sum(axis=(1, 2)) + np.abs(layers[-1][1]).sum(axis=1)
    )
    layers = [(W[live], b[live]) for W, b in _trimmed(layers)]
    thetas = space.padded(layers)
    # Both rescalings are just as valid for the parameters divided by their scales, in which the
    # weight depends on the norm alone.
    layers = space.unpack(thetas / space.parameter_scales)
    weight, log_gain = space.weight._core, np.zeros(len(live))
    for _ in range(_SWEEPS if space.rectified else 1):
        if space.rectified:
            _balance(layers)
        *hidden, output = (np.square(W).sum((1, 2)) + np.square(b).sum(1) for W, b in layers)
        factor = np.sqrt(weight.best_output(sum(hidden, np.zeros_like(output))) / output)
        layers[-1][0][:] *= factor[:, None, None]
        layers[-1][1][:] *= factor[:, None]
        log_gain -= np.log(factor)
    thetas = space.pack(layers) * space.parameter_scales
    with np.errstate(over="ignore"):
        return thetas, np.exp(log_gain - space.log_rho(thetas))


def _balance(layers: Layers) -> None:
    """Equalises the norms of each unit's incoming and outgoing weights, in place.

    With a rectifier this leaves the function unchanged.
    """
    for (W, b), (V, _) in pairwise(layers):
        incoming, outgoing = np.square(W).sum(axis=2) + np.square(b), np.square(V).sum(axis=1)
        live = (incoming > 0) & (outgoing > 0)
        factor = np.divide(outgoing, incoming, out=np.ones_like(b), where=live) ** 0.25
        W *= factor[:, :, None]
        b *= factor
        V /= factor[:, None, :]
