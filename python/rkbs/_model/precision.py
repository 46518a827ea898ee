"""Whether single precision is enough to compute a function, judged without its data."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._base.checks import Array

_PROBES = 256  # in each region: enough for its quartiles and nearly its largest error
_BORDER_ERROR = 5e-5  # of the values' spread: far below what a model resolves
_INSIDE_ERROR = 3e-6  # the same, with room for a runtime's roundings after the parameters' own


class Needs(NamedTuple):
    """Where double precision is needed."""

    border: bool  # for the inputs and the values
    inside: bool  # for the network between them


def needs(
    f: Callable[[Array], Array],
    rounded: Callable[[Array], Array],
    scaling: tuple[Array, Array],
    first_layer: tuple[Array, Array],
) -> Needs:
    """`rounded` is f with each parameter off by one rounding. `scaling` is its shift and scale."""
    border = inside = False
    shift, scale = scaling
    for z in _regions(*first_layer):
        X = shift + scale * z
        values = f(X)
        with np.errstate(over="ignore"):
            narrow = X.astype(np.float32)
            through = (
                f(narrow.astype(float)).astype(np.float32) if np.isfinite(narrow).all() else np.inf
            )
        border |= _exceeds(through - values, values, _BORDER_ERROR)
        inside |= _exceeds(rounded(X) - values, values, _INSIDE_ERROR)
    return Needs(border, inside or border)


def _regions(W: Array, b: Array) -> Iterator[Array]:
    """Points where standardised data lie, and points where the first layer's units switch."""
    normal = np.random.default_rng(0).standard_normal((_PROBES, W.shape[1]))
    yield normal
    lengths = np.linalg.norm(W, axis=1)
    if np.count_nonzero(lengths) <= W.shape[1]:  # so few hyperplanes mark no place
        return
    units, offsets = (
        W[lengths > 0] / lengths[lengths > 0, None],
        b[lengths > 0] / lengths[lengths > 0],
    )
    centre = np.linalg.lstsq(units, -offsets)[0]
    yield centre + np.median(np.abs(units @ centre + offsets)) * normal


def _exceeds(errors: Array, values: Array, share: float) -> bool:
    """By quartiles, since a function can grow wildly off its data. A constant has no spread."""
    low, high = np.quantile(values, (0.25, 0.75), axis=0)
    spread = np.where(high > low, high - low, np.abs(values).max(axis=0))
    return not (np.abs(errors).max(axis=0) <= share * spread).all()
