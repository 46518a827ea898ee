"""A blend's columns in a saved file. docs/formats.md has the format."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from .._base import checks
from .._formats import npz
from .encoding import Clock, Column, Kind

# The values of the keys that a column lacks in a file before version 3. In such a file, a date's
# cycles follow UTC, and a value must equal a level exactly.
_BEFORE_VERSION_3: npz.Header = {
    "transitions": None,
    "aliases": [],
    "precision": "float64",
    "verbatim": True,
}
_PRECISIONS = ("float16", "float32", "float64")


def store(columns: Sequence[Column], write: npz.Writer) -> list[npz.Header]:
    """Writes the columns' arrays, and returns their entries for the header."""
    entries = []
    for j, column in enumerate(columns):
        entry = column._asdict() | {"table": False, "transitions": None}
        del entry["clock"]
        if column.table is not None:
            write(f"table.{j}", column.table)
            entry["table"] = column.width
        if column.clock is not None:
            write(f"starts.{j}", column.clock.starts)
            write(f"offsets.{j}", column.clock.offsets)
            entry["transitions"] = len(column.clock.starts)
        entries.append(entry)
    return entries


def restored(header: npz.Header, read: npz.Reader) -> tuple[Column, ...]:
    """The columns of a file of any version."""
    implied = _BEFORE_VERSION_3 if header["version"] < 3 else {}
    return tuple(_column(entry | implied, j, read) for j, entry in enumerate(header["columns"]))


def _column(entry: npz.Header, j: int, read: npz.Reader) -> Column:
    kind, levels, table = entry["kind"], tuple(entry["levels"]), None
    if kind not in get_args(Kind):
        raise ValueError(f"a column has the kind {kind!r}")
    if kind in ("text", "code"):
        table = checks.real_array("table", read(f"table.{j}", (len(levels) + 2, entry["table"])))
    periods = tuple(checks.number("period", period) for period in entry["periods"])
    clock = None if entry["transitions"] is None else _clock(entry["transitions"], j, read)
    aliases = tuple(
        (value, checks.integer("an alias's position", position, 0, len(levels) + 1))
        for value, position in entry["aliases"]
    )
    expected = str if kind == "text" else int | float
    if not all(isinstance(value, expected) for value in (*levels, *dict(aliases))):
        raise ValueError(f"a column of the kind {kind!r} has a level of another type")
    if (precision := entry["precision"]) not in _PRECISIONS:
        raise ValueError(f"a column has the precision {precision!r}")
    verbatim = checks.flag("verbatim", entry["verbatim"])
    name = str(entry["name"])
    return Column(name, kind, levels, table, periods, clock, aliases, precision, verbatim)


def _clock(transitions: int, j: int, read: npz.Reader) -> Clock:
    starts = checks.real_array("starts", read(f"starts.{j}", (transitions,)))
    if (np.diff(starts) <= 0).any():
        raise ValueError("a clock's transitions are out of order")
    return Clock(starts, checks.real_array("offsets", read(f"offsets.{j}", (transitions + 1,))))
