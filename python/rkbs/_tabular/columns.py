"""The raw columns that a blend takes, and their conversion to numbers and then to bases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._base.checks import Array
from . import frames, notices
from .cells import Cells, of_iso_texts, quoted
from .encoding import Column, Ramps, expanded
from .levels import Levels, is_empty

# A category gets a warning if at least this many rows hold a value and none holds a known level.
# The column is then likely to be coded differently from training, whereas a few rows may all be new
# by chance.
_MANY_ROWS = 10

_REMEDIES = {
    "number": "Convert it to numbers, with NaN where one is missing",
    "code": "Convert it to numbers",
    "text": "Read it as text",
    "date": "Parse it as dates with no time zone",
    "zoned date": "Parse it as dates with a time zone",
}


class NumpyOps:
    """The NumPy implementation of the `ops` that the formulas in `encoding.py` take."""

    def __getattr__(self, name: str) -> Any:
        return getattr(np, {"constant": "asarray", "cat": "concatenate"}.get(name, name))

    def filled(self, x: Array, value: float) -> Array:
        return np.where(np.isnan(x), value, x)

    def lookup(self, table: Array, rows: Array) -> Array:
        return table[rows.astype(np.intp)]

    def rank(self, edges: Array, x: Array) -> Any:
        return np.searchsorted(edges, x, side="right")

    def columns(self, x: Array, numbers: list[int]) -> Array:
        return x[:, numbers]


@dataclass(frozen=True, eq=False)
class Columns:
    """The input columns of a model.

    Attributes:
        each: The description of each column.
        named: Whether a frame's columns are found by name. Otherwise they are found by position.
        optional: The positions of the columns that a frame may lack. An absent column is read as
            missing values.
    """

    each: tuple[Column, ...]
    named: bool
    optional: frozenset[int] = frozenset()

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        return tuple(column.name for column in self.each) if self.named else None

    @cached_property
    def numeric(self) -> bool:
        return all(column.numeric for column in self.each)

    @cached_property
    def owners(self) -> Any:
        """For each base, the position of the column that it comes from."""
        return np.repeat(np.arange(len(self.each)), [column.width for column in self.each])

    def numbers(self, X: Any, warn: bool = True) -> tuple[Array, bool]:
        """Encodes X as a table with one number for each column.

        The second result says whether X was a single row with no axis for the rows. With `warn`, a
        category gets a warning if it has many unseen values and no known level.
        """
        plain = self.numeric and type(X) is np.ndarray and X.dtype.char == "d" and X.ndim == 2
        already_encoded = plain and X.size and X.shape[1] == len(self.each)
        rows, one = (X, False) if already_encoded else self._read(X, warn)
        frames.check_finite(rows, self.names)
        return rows, one

    def with_unused_optional(self, all_ramps: Iterable[Ramps]) -> "Columns":
        """A copy in which a column is optional unless a feature of `all_ramps` depends on it."""
        bases = np.concatenate([np.zeros(0, np.intp), *(ramps.used_bases for ramps in all_ramps)])
        # The noise model also takes the predictions, which follow the bases and have no column.
        needed = self.owners[bases[bases < len(self.owners)]]
        return replace(self, optional=frozenset(range(len(self.each))) - set(needed.tolist()))

    def bases(self, numbers: Array) -> Array:
        return numbers if self.numeric else expanded(NumpyOps(), self.each, numbers)

    def chained(self, J: Array, numbers: Array) -> Array:
        """Applies the chain rule to turn a Jacobian in the bases into a Jacobian in the columns.

        The derivative with respect to a category is 0.
        """
        if self.numeric:
            return J
        slopes = []
        for column, x in zip(self.each, np.nan_to_num(numbers).T[:, :, None], strict=True):
            rates, phases = column.rates_and_phases
            angles = column.local(NumpyOps(), x) * rates + phases
            own = np.hstack([np.ones_like(x), rates * np.cos(angles)])
            slopes.append(own if column.table is None else np.zeros((len(x), column.width)))
        first_bases = np.searchsorted(self.owners, np.arange(len(self.each)))
        return np.add.reduceat(J * np.hstack(slopes)[:, None], first_bases, axis=2)

    @cached_property
    def _levels(self) -> dict[int, Levels]:
        """Maps the position of each categorical column to the look-up of its levels."""
        return {
            j: Levels(frames.label(self.names, j), column)
            for j, column in enumerate(self.each)
            if column.table is not None
        }

    def _read(self, X: Any, warn: bool) -> tuple[Array, bool]:
        """The general case of `numbers`, for any X that is not already encoded."""
        count = len(self.each)
        if self.named and count > 1 and getattr(X, "ndim", 0) == 1 and hasattr(X, "keys"):
            X = dict(X)  # X is a pandas series that holds one row of a frame.
        frame = frames.read(X)
        one = len(frame.shape) == (1 if count > 1 or frame.names else 0)
        if frame.names is None and one:
            frame = frames.read(frames.as_array(X).reshape(1, -1))
        elif frame.names is None and count == 1 and len(frame.shape) == 1:
            whole = None if frame.numbers is None else frame.numbers[:, None]
            frame = frame._replace(shape=(*frame.shape, 1), numbers=whole)
        positions = self._positions(frame)
        if self.numeric and frame.numbers is not None:
            numbers = frame.numbers
        else:
            numbers = np.array([self._number(j, frame, at) for j, at in enumerate(positions)]).T
        if len(numbers) == 0:
            raise ValueError("X is empty. It needs at least one row.")
        if warn and len(numbers) >= _MANY_ROWS:
            for j in self._levels:
                self._warn_if_unknown(j, numbers[:, j], frame, positions[j])
        return numbers, one

    def _warn_if_unknown(self, j: int, found: Array, frame: frames.Frame, at: int | None) -> None:
        """Warns if the model's column j has many unseen values and no known level.

        `found` is the encoded column, which was read from column `at` of the frame.
        """
        levels = self.each[j].levels
        if at is None or not levels or (found < len(levels)).any():
            return
        if len(unseen := np.flatnonzero(found == len(levels))) >= _MANY_ROWS:
            (example,) = frame.cells(at).entries(unseen[:1])
            notices.warn(
                f"{frames.label(self.names, j)} has no known level in {len(unseen):,} rows, so "
                f"the prediction ignores their values. It has {quoted(example)}, and training had "
                f"{frames.listed(levels)}. Check that it is coded as it was in training."
            )

    def _positions(self, frame: frames.Frame) -> Sequence[int | None]:
        """The position in the frame of each column, or None for an absent optional column."""
        if self.names and frame.names:
            places = {name: at for at, name in enumerate(frame.names)}
            needed = (name for j, name in enumerate(self.names) if j not in self.optional)
            if lacking := [name for name in needed if name not in places]:
                raise ValueError(
                    f"X lacks the columns {frames.listed(lacking)}, which the model was fitted on. "
                    f"It has {frames.listed(frame.names)}. Rename or add columns."
                )
            return [places.get(name) for name in self.names]
        if frame.shape[-1] != len(self.each) or (frame.names is None and len(frame.shape) != 2):
            raise ValueError(f"X must have shape (rows, {len(self.each)}), got {frame.shape}.")
        return list(range(len(self.each)))

    def _number(self, j: int, frame: frames.Frame, at: int | None) -> Array:
        """Encodes column `at` of the frame as the model's column j, with a number for each row."""
        column = self.each[j]
        if at is None or column.kind == "blank":
            return np.full(frame.shape[0] if len(frame.shape) == 2 else 1, np.nan)
        cells = frame.cells(at)
        if cells.kind == "text" and column.kind in ("date", "zoned date"):
            cells = of_iso_texts(frames.label(self.names, j), cells)
        if cells.kind == column.kind:
            return self._levels[j].of_texts(cells) if column.kind == "text" else cells.values
        if is_empty(cells):
            return np.full(len(cells.values), np.nan)
        if cells.kind == "number" and j in self._levels:
            positions = self._levels[j].of_numbers(cells)
            # A text column may have mixed numbers with text in training, and a batch may hold only
            # the numbers, so numbers are accepted if all are known levels. Unknown numbers are more
            # likely to be texts that were misread as numbers and lost their leading zeros.
            if column.kind == "code" or len(column.levels) not in positions:
                return positions
        row = _row_to_quote(cells)
        (entry,) = cells.entries(np.array([row]))
        raise ValueError(
            f"{frames.label(self.names, j)} has the {cells.kind} {quoted(entry)} in row {row}, but "
            f"in training it was of the kind {column.kind!r}. {_REMEDIES[column.kind]}."
        )


def _row_to_quote(cells: Cells) -> int:
    """The row that an error should quote from a column of the wrong kind.

    One stray text makes a file's reader take a whole column of numbers for text. So the row is that
    of the first text that is not a number, or else the first row with a value.
    """
    for position, entry in enumerate(cells.levels):
        try:
            float(entry)
        except (TypeError, ValueError):
            return int(np.argmax(cells.values == position))
    return int(np.argmax(~np.isnan(cells.values)))
