"""One term of a blend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._base import checks
from .._base.checks import Array
from .._base.native import core
from .._formats import npz
from .._function import expansion
from .._function.expansion import Expansion
from . import saved_arrays
from .encoding import LARGEST_LOG, Ramps

# The log weight that an exponential part has for an output to which it adds nothing. It stands in
# for log(0), and is far below -LARGEST_LOG.
LOG_OF_ZERO = -1e4


class Part(NamedTuple):
    """One summand of a blend.

    Let z be the value of `function` at the features that `ramps` makes of the bases. The part's
    value is z if `exponential` is 0, and `exponential * exp(z)` if `exponential` is 1 or -1.
    """

    ramps: Ramps
    function: Expansion
    exponential: int = 0


def features(ramps: Ramps, bases: Array) -> Array:
    return core.Ramps(*ramps).values(bases)


def nonconstant_ramps(parts: Sequence[Part]) -> list[Ramps]:
    """The ramps of the parts that are not constant."""
    return [part.ramps for part in parts if part.function.coefficients.any()]


def exponential(Z: Array) -> Array:
    """exp(Z), with Z clipped as the core clips it, so that the result is positive and finite."""
    return np.exp(Z.clip(-LARGEST_LOG, LARGEST_LOG))


def native(parts: Sequence[Part]) -> core.Blend:
    """The core's form of the sum of these parts."""
    return core.Blend([(core.Ramps(*ramps), expansion.native(f), sign) for ramps, f, sign in parts])


def store(parts: Sequence[Part], write: npz.Writer) -> list[npz.Header]:
    headers = []
    for number, (ramps, f, sign) in enumerate(parts):
        own = npz.within(f"part.{number}", write)
        sizes = saved_arrays.store_ramps(ramps, own)
        headers.append(expansion.store(f, own) | sizes | {"exponential": sign})
    return headers


def restored(headers: list[npz.Header], read: npz.Reader, bases: int) -> tuple[Part, ...]:
    parts = []
    for number, header in enumerate(headers):
        own = npz.within(f"part.{number}", read)
        f = expansion.restored(header, own)
        ramps = saved_arrays.restored_ramps(header, own, f.space.inputs, bases)
        parts.append(Part(ramps, f, checks.integer("exponential", +header["exponential"], -1, 1)))
    native(parts)  # The core's constructor checks that the parts agree in their outputs.
    return tuple(parts)
