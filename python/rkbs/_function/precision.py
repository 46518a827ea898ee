"""Whether single precision is enough to compute a function on given rows."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from .._base.checks import Array, flag

# The most rows on which precision is judged. They are enough to find the quartiles of the values,
# and nearly their largest error.
PROBES = 256
# Quartiles count as tied if they differ by at most this share of the values' range, since equal
# targets are interpolated only about this well.
_ROUNDING = 1e-7
# The error allowed from rounding the inputs and the values to float32, as a share of the values'
# spread. It is far below what a model resolves.
_INTERFACE_ERROR = 5e-5
# The error allowed from rounding the parameters to float32, as a share of the values' spread. It is
# smaller, to leave room for the rounding in a runtime's arithmetic.
_LAYERS_ERROR = 3e-6
# The keys of the two fields of `Needs` in a saved file.
_SAVED_KEYS = ("border", "inside")


class Needs(NamedTuple):
    """Which parts of an exported function need double precision."""

    interface: bool  # Whether the inputs and the values need it.
    layers: bool  # Whether the network between them needs it.

    def types(self, dtype: DTypeLike | None) -> tuple[DTypeLike, DTypeLike]:
        """The type of an export's inputs and values, and the type of the network between them.

        A `dtype` that the user asked for fixes the first of the two.
        """
        if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, got {dtype!r}.")
        interface = np.dtype(("f8" if self.interface else "f4") if dtype is None else dtype)
        return interface, np.float64 if self.layers else interface

    def header(self) -> dict[str, bool]:
        """The needs as a saved file's header holds them."""
        return dict(zip(_SAVED_KEYS, self, strict=True))

    @classmethod
    def restored(cls, header: Any) -> Self | None:
        return cls(*(flag(key, header[key]) for key in _SAVED_KEYS)) if header else None


def needs(f: Callable[[Array], Array], rounded: Callable[[Array], Array], X: Array) -> Needs:
    """Judges on a sample of the rows of X where f needs double precision.

    `rounded` is f with each parameter perturbed by one rounding to single precision.
    """
    X = X[:: -(-len(X) // PROBES)]
    values = f(X)
    with np.errstate(over="ignore"):
        narrow = X.astype(np.float32).astype(float)
        through = f(narrow).astype(np.float32) if not np.isinf(narrow).any() else np.inf
    interface = _exceeds(through - values, values, _INTERFACE_ERROR)
    return Needs(interface, interface or _exceeds(rounded(X) - values, values, _LAYERS_ERROR))


def of_sum(first: Needs | None, second: Needs | None) -> Needs | None:
    """The needs of a sum of two functions, or None if neither function's needs are known.

    The network of a sum needs double precision, because the two functions may cancel even if the
    atoms within each do not.
    """
    known = [each for each in (first, second) if each]
    return Needs(any(each.interface for each in known), True) if known else None


def _exceeds(errors: Array, values: Array, share: float) -> bool:
    """Whether any error is above this share of the spread of its output's values.

    The spread is the interquartile range, which a few extreme values do not sway. If the quartiles
    are tied, the largest absolute value takes its place.
    """
    low, high = np.sort(values, axis=0)[[len(values) // 4, -1 - len(values) // 4]]
    largest = np.abs(values).max(axis=0)
    tied = (high - low <= _ROUNDING * np.ptp(values, axis=0)) | (high == low)
    spread = np.where(tied, largest, high - low)
    return not (np.abs(errors).max(axis=0) <= share * spread).all()
