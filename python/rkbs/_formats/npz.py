"""A JSON header and arrays of doubles, in a NumPy archive. docs/formats.md has the format."""

import io
import json
import math
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._base.checks import MOST_RESULT_ENTRIES, Array
from .files import File, reading, writing

FORMAT, VERSION = "rkbs.Expansion", 1
_MOST_HEADER_BYTES = 2**20

Header = dict[str, Any]
Reader = Callable[[str, tuple[int, ...]], Array]  # an array by its name and expected shape
Content = TypeVar("Content")


def write(file: File, header: Header, arrays: Mapping[str, Array]) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, **header})
    members: dict[str, Any] = {name: array.astype("<f8") for name, array in arrays.items()}
    with writing(file) as stream:
        np.savez(stream, header=text, **members)


def read(file: File, build: Callable[[Header, Reader], Content]) -> Content:
    """What `build` makes of the file. Whatever goes wrong with its content is a ValueError."""
    with reading(file) as stream:
        try:
            archive = zipfile.ZipFile(stream if stream.seekable() else io.BytesIO(stream.read()))
            header = json.loads(str(_array(archive, "header", ())))
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] <= VERSION:
                return build(header, lambda name, shape: _array(archive, name, shape))
        except Exception as error:  # damage surfaces as many kinds of error in zipfile and NumPy
            raise ValueError(
                f"{file} is not a function saved by rkbs, or is truncated or damaged "
                f"({type(error).__name__}: {error}). Save or copy it again."
            ) from error
    raise ValueError(
        f"{file} has format version {header['version']}, and this release reads up to {VERSION}. "
        "Upgrade rkbs."
    )


def _array(archive: zipfile.ZipFile, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """Reads an array only after its declared size has been found plausible."""
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        declared, _, dtype = np.lib.format.read_array_header_1_0(member)
        size = math.prod(declared) * dtype.itemsize
        limit = _MOST_HEADER_BYTES if name == "header" else 8 * MOST_RESULT_ENTRIES
        # zipfile checks a member's CRC only at its end, so the array must reach exactly that far.
        stored = archive.getinfo(member.name).file_size - member.tell()
        if declared != shape or size != stored or size > limit:
            raise ValueError(f"{name} declares the shape {declared} and {size:,} bytes")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
