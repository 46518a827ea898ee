"""The records and formulas that turn raw columns into a network's inputs.

Each column is first encoded as one number: its own value, a date's seconds since 1970, or the
position of its level. That number expands to one or more *bases*, and each input of a network is a
sum of ramps of one base.

The formulas take an object `ops` of array operations, which `_formats/network.py` describes, so
that NumPy, PyTorch and ONNX can share them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from .._base.checks import Array
from .._formats.network import Network

# A "code" column is a category whose levels are numbers. A "blank" column had no values in
# training, so the model ignores whatever it holds.
Kind = Literal["number", "blank", "date", "zoned date", "text", "code"]

# The phase of a date's first sine, in radians. With a phase of 0, dates at multiples of half a
# period would all fall on zeros of the sine, which would then hold only rounding error.
_PHASE = 1.0
# The distance from a ramp, in ramp widths, to which inputs are clamped to prevent overflow. It
# equals kFar in cpp/rkbs/network/blend.cpp.
_FAR = 1e30
# The bound on the size of an exponential's argument. Both exp(700) and exp(-700) are normal
# doubles. It equals kLargestLog in cpp/rkbs/network/blend.cpp.
LARGEST_LOG = 700.0
# The softness of a ramp that continues as a straight line beyond its ends.
STRAIGHT = 1e300
# The softness of a ramp that is flat immediately beyond its ends.
SHARP = 1e-12


class Clock(NamedTuple):
    """A time zone's offsets from UTC, in seconds.

    `offsets[0]` holds before `starts[0]`, and `offsets[k + 1]` from `starts[k]` on. The starts are
    in seconds since 1970 in UTC, in ascending order.
    """

    starts: Array
    offsets: Array

    def local(self, ops: Any, seconds: Any) -> Any:
        """Converts seconds since 1970 in UTC to seconds since 1970 in local time."""
        if not len(self.starts):
            return seconds + float(self.offsets[0])
        transitions_passed = ops.rank(self.starts, ops.filled(seconds, 0.0))
        return seconds + ops.lookup(self.offsets, transitions_passed)


class Column(NamedTuple):
    """How one raw column becomes bases.

    Attributes:
        name: The name in the frame, or one made up from the position.
        kind: What the column held in training.
        levels: The values of a category that the model tells apart.
        table: A category's bases. It has a row for each level, then one for any other value, and
            then one for a missing value.
        periods: The periods of a date's cycles, in seconds. A date's bases are its seconds, and
            then two sines for each period, which are a quarter of a cycle apart.
        clock: The time zone whose local time a date's sines follow. If it is None, they follow the
            date's seconds as they are.
        aliases: Pairs of a value and its row of `table`. The value is another spelling that
            occurred in training, or a code rounded to single precision.
        precision: The floating-point type that codes had in training. A new code is rounded to it.
        verbatim: Whether a value must equal a level exactly, as in files before version 3.
    """

    name: str
    kind: Kind = "number"
    levels: tuple[Any, ...] = ()
    table: Array | None = None
    periods: tuple[float, ...] = ()
    clock: Clock | None = None
    aliases: tuple[tuple[Any, int], ...] = ()
    precision: str = "float64"
    verbatim: bool = False

    @property
    def numeric(self) -> bool:
        return self.kind in ("number", "blank")

    @property
    def width(self) -> int:
        """The number of bases that the column expands to."""
        return 1 + 2 * len(self.periods) if self.table is None else self.table.shape[1]

    @property
    def positions(self) -> dict[Any, int]:
        """The row of `table` for each level and alias."""
        return dict(self.aliases) | {level: at for at, level in enumerate(self.levels)}

    @property
    def long_integers(self) -> bool:
        """Whether some codes are too long for a double. No other code is kept as an `int`."""
        return any(isinstance(level, int) for level in self.levels)

    @property
    def rates_and_phases(self) -> tuple[Array, Array]:
        """The rate, in radians per second, and the phase of each of a date's sines."""
        rates = 2 * math.pi / np.repeat(self.periods, 2)
        phases = np.tile([_PHASE, _PHASE + math.pi / 2], len(self.periods))
        return rates, phases

    def local(self, ops: Any, seconds: Any) -> Any:
        """The time that a date's sines follow."""
        return seconds if self.clock is None else self.clock.local(ops, seconds)

    def bases(self, ops: Any, x: Any) -> Any:
        """Expands the column's numbers x, whose last axis has length 1, to its bases."""
        if self.table is not None:
            # A missing value takes the table's last row. The sum only drops the last axis.
            rows = ops.sum(ops.filled(x, len(self.levels) + 1.0), -1)
            return ops.lookup(self.table, rows)
        if not self.periods:
            return x
        rates, phases = map(ops.constant, self.rates_and_phases)
        return ops.cat([x, ops.sin(self.local(ops, x) * rates + phases)], -1)


class Ramps(NamedTuple):
    """A feature map in which each feature is a sum of ramps of one base.

    With x the base `source[i]`, feature i is `missing[i]` if x is NaN, and otherwise

        offset[i] + sum over k of height[i, k] * ramp((x - low[i, k]) / width[i, k]).

    `ramp(u)` equals u on [0, 1], and levels off outside: a signed distance t beyond either end adds
    `t / (1 + |t| / softness)`. The core's version is in cpp/rkbs/network/blend.hpp.
    """

    source: Any
    missing: Array
    offset: Array
    low: Array
    width: Array
    height: Array
    softness: float

    @property
    def straight(self) -> bool:
        """Whether each feature is its base shifted and scaled, even far from the data."""
        return self.softness == STRAIGHT

    @property
    def used_bases(self) -> Any:
        """The source of each feature that is not constant."""
        return self.source[self.height.any(axis=1) | (self.missing != self.offset)]

    def features(self, ops: Any, bases: Any) -> Any:
        missing, offset, low, width, height = map(ops.constant, self[1:-1])
        x = ops.columns(bases, self.source)
        u = ops.clamp((ops.unsqueeze(ops.filled(x, 0.0), -1) - low) / width, -_FAR, _FAR)
        inside = ops.clamp(u, 0.0, 1.0)
        beyond = (u - inside) / (ops.abs(u - inside) / self.softness + 1)
        return ops.where(ops.isnan(x), missing, ops.sum((inside + beyond) * height, -1) + offset)


class ExportedPart(NamedTuple):
    """A `Part` whose function has been converted to the `Network` that the exports take."""

    ramps: Ramps
    network: Network
    exponential: int  # If this is 1 or -1, the value is exponential * exp(network).


def total(
    ops: Any, terms: Sequence[ExportedPart], networks: Sequence[Callable[[Any], Any]], bases: Any
) -> Any:
    """The sum of the terms at these bases. `networks[i]` evaluates the network of `terms[i]`."""
    values = []
    for (ramps, _, exponential), network in zip(terms, networks, strict=True):
        y = network(ramps.features(ops, bases))
        if exponential:
            y = ops.exp(ops.clamp(y, -LARGEST_LOG, LARGEST_LOG)) * float(exponential)
        values.append(y)
    return sum(values[1:], values[0])


def expanded(ops: Any, columns: Sequence[Column], numbers: Any) -> Any:
    """Expands a table with one number for each column to the table of all the bases."""
    if all(column.width == 1 and column.table is None for column in columns):
        return numbers
    parts = [column.bases(ops, ops.columns(numbers, [j])) for j, column in enumerate(columns)]
    return ops.cat(parts, -1)
