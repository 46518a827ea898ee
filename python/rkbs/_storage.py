"""Functions as .npz files. docs/formats.md describes the format."""

import dataclasses
import json
import math
import os
import secrets
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ._checks import MOST_RESULT_ENTRIES
from .expansion import SCALINGS, Expansion
from .space import LeakyReLU, Space
from .weights import WEIGHTS

FORMAT, VERSION = "rkbs.Expansion", 1
_ARRAYS = ("thetas", "coefficients", "intercept", *SCALINGS)
_MOST_HEADER_BYTES = 2**20


def save(f: Expansion, path: str | os.PathLike[str]) -> None:
    space = f.space
    activation, slope = space._activation
    header = {
        "format": FORMAT,
        "version": VERSION,
        "inputs": space.inputs,
        "outputs": space.outputs,
        "widths": space.widths,
        "activation": activation,
        "slope": slope,
        "weight": {"kind": type(space.weight).__name__, **dataclasses.asdict(space.weight)},
        "atoms": len(f.thetas),
        "vector": f.vector,
    }
    arrays: dict[str, Any] = {name: getattr(f, name).astype("<f8") for name in _ARRAYS}
    target = Path(path).resolve()
    temporary = target.with_name(f".{secrets.token_hex(8)}.rkbs-part")
    try:
        with temporary.open("xb") as file:
            np.savez(file, header=json.dumps(header), **arrays)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Expansion:
    """The function that `Expansion.save` wrote. Nothing in the file is executed."""
    with open(path, "rb") as file:
        try:
            return _read(zipfile.ZipFile(file))
        except _NewerError as error:
            raise ValueError(
                f"{path} has format version {error}, and this release reads up to {VERSION}. "
                "Upgrade rkbs."
            ) from None
        except Exception as error:  # damage surfaces as many kinds of error in zipfile and NumPy
            raise ValueError(
                f"{path} is not a function saved by rkbs, or is truncated or damaged "
                f"({type(error).__name__}: {error}). Save or copy it again."
            ) from error


class _NewerError(Exception):
    pass


def _read(archive: zipfile.ZipFile) -> Expansion:
    header = json.loads(str(_array(archive, "header", ())))
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > VERSION:
        raise _NewerError(header["version"])
    weight = WEIGHTS[header["weight"].pop("kind")](**header["weight"])
    name = header["activation"]
    activation = LeakyReLU(header["slope"]) if name == "leaky_relu" else name
    space = Space(header["inputs"], header["outputs"], header["widths"], activation, weight)
    n, s, t = header["atoms"], space.inputs, space.outputs
    shapes = ((n, space.n_parameters), (n,), (t,), (s,), (s,), (t,))
    arrays = {key: _array(archive, key, shape) for key, shape in zip(_ARRAYS, shapes, strict=True)}
    return Expansion(space, **arrays, vector=header["vector"])


def _array(archive: zipfile.ZipFile, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """Reads an array only after its declared size has been found plausible."""
    with archive.open(f"{name}.npy") as member:
        declared, dtype = _declaration(member)
        size = math.prod(declared) * dtype.itemsize
        limit = _MOST_HEADER_BYTES if name == "header" else 8 * MOST_RESULT_ENTRIES
        if declared != shape or size > min(limit, archive.getinfo(member.name).file_size):
            raise ValueError(f"{name} declares the shape {declared} and {size:,} bytes")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _declaration(member: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    np.lib.format.read_magic(member)
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    return shape, dtype
