"""Reading and validating the arrays of a saved file, and writing and reading its ramps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import checks
from .._base.checks import Array
from .._formats import npz
from .encoding import Ramps
from .frames import LARGEST_VALUE


def array(read: npz.Reader, name: str, *shape: int) -> Array:
    return checks.real_array(name, read(name, shape), 10 * LARGEST_VALUE)


def positions(name: str, values: Any, count: int) -> NDArray[np.intp]:
    """Validates a header's list of indices, each of which must be below `count`."""
    return np.array([checks.integer(name, value, 0, count - 1) for value in values], np.intp)


def store_ramps(ramps: Ramps, write: npz.Writer) -> npz.Header:
    for name in Ramps._fields[:-1]:
        write(name, getattr(ramps, name))
    return {"ramps": ramps.low.shape[1], "softness": ramps.softness}


def restored_ramps(header: npz.Header, read: npz.Reader, features: int, bases: int) -> Ramps:
    shapes = [(features,)] * 3 + [(features, header["ramps"])] * 3
    source, *arrays = (
        array(read, name, *shape) for name, shape in zip(Ramps._fields, shapes, strict=False)
    )
    softness = checks.number("softness", header["softness"])
    ramps = Ramps._make([source.clip(-1, bases).astype(np.intp), *arrays, softness])
    if not (np.isin(source, np.arange(bases)).all() and (ramps.width > 0).all()):
        raise ValueError("a ramp has no column, or no width")
    return ramps
