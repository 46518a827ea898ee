"""Finding the level that a text or a number stands for."""

import numbers
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Array
from .cells import EXACT_INTEGERS, Cells, as_text, is_interval
from .encoding import Column

# The characters that are stripped from the ends of a text. They are Unicode's white space, which
# ends at U+3000, the zero-width spaces that copied text picks up, and the NUL that pads fixed-width
# fields.
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u2060\ufeff\0"


def trimmed(text: str) -> str:
    """The spelling that names a level: in Unicode's form NFC, and without surrounding spaces."""
    return unicodedata.normalize("NFC", text).strip(_SPACES)


def normal_form(text: str) -> str:
    """A key that is equal for texts that differ only in Unicode form or surrounding spaces."""
    return unicodedata.normalize("NFKC", text).strip(_SPACES)


def caseless(normal: str) -> str:
    """A key that is equal for texts in `normal_form` that differ only in case."""
    return unicodedata.normalize("NFKC", normal.casefold())


def is_empty(cells: Cells) -> bool:
    """Whether every cell is missing, or a text of spaces alone."""
    if cells.kind == "text":
        return not any(normal_form(as_text(entry)) for entry in cells.levels)
    return bool(np.isnan(cells.values).all())


def rounded(values: Sequence[Any], precision: str) -> list[float]:
    """The numbers after rounding to the floating-point type that `precision` names."""
    with np.errstate(over="ignore"):
        return np.array(values, float).astype(precision).tolist()


def distinct_codes(cells: Cells, rows: NDArray[np.intp]) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct numbers in these rows, and the position of each row's number among them.

    The numbers are floats, except for integers that are too long for a double to hold.
    """
    distinct, positions = np.unique(cells.values[rows], return_inverse=True)
    if not len(rows) or max(-distinct[0], distinct[-1]) < EXACT_INTEGERS:
        return distinct.tolist(), positions
    entries, places = cells.entries(rows), dict[Any, int]()
    positions = np.array([places.setdefault(entry, len(places)) for entry in entries])
    first = np.unique(positions, return_index=True)[1]
    codes = [
        value if abs(value) < EXACT_INTEGERS or _is_float(entry) else int(entry)
        for entry, value in zip(places, cells.values[rows[first]].tolist(), strict=True)
    ]
    return codes, positions


def _is_float(entry: Any) -> bool:
    return isinstance(entry, numbers.Real) and not isinstance(entry, numbers.Integral)


def _version_2_text(entry: Any) -> str:
    """Converts an entry of a text column to the string that a model of version 2 expects."""
    return str(entry) if isinstance(entry, str) or is_interval(entry) else f"{float(entry):.15g}"


def _grouped(keys: Iterable[Any]) -> dict[Any, list[int]]:
    """The positions at which each key occurs."""
    groups = defaultdict(list)
    for position, key in enumerate(keys):
        groups[key].append(position)
    return dict(groups)


class Levels:
    """Looks up values among the levels of one category.

    The result for a value is the position of its level. It is the number of levels for an unseen
    value, and NaN for a missing value.
    """

    def __init__(self, label: str, column: Column) -> None:
        self._label, self._column, self._unseen = label, column, len(column.levels)
        self._exact: dict[Any, float] = {
            value: np.nan if position > self._unseen else position
            for value, position in column.positions.items()
        }
        self._has_long_integers = column.long_integers
        # For each floating-point type, the levels that round to each of its values.
        self._roundings: dict[str, dict[Any, list[int]]] = {}

    def of_texts(self, cells: Cells) -> Array:
        """Looks up each row of a text column."""
        found = np.array([*self._of_entries(cells.levels), np.nan])
        return found[np.fmin(cells.values, len(cells.levels)).astype(np.intp)]

    def of_numbers(self, cells: Cells) -> Array:
        """Looks up each row of a column of numbers."""
        rows = np.flatnonzero(~np.isnan(cells.values))
        codes, which = distinct_codes(cells, rows)
        if self._column.kind == "text":
            found = self._of_entries(codes)
        elif self._column.verbatim:
            found = [self._exact.get(float(code), self._unseen) for code in codes]
        else:
            found = self._of_codes(codes, cells.precision)
        positions = np.full(len(cells.values), np.nan)
        positions[rows] = np.array(found)[which]
        return positions

    def _of_entries(self, entries: Sequence[Any]) -> list[float]:
        """Matches each entry by its exact spelling, then by its normal form, then ignoring case."""
        if self._column.verbatim:
            return [self._exact.get(_version_2_text(entry), self._unseen) for entry in entries]
        if not self._column.levels:
            # A column with no levels, such as an identifier, may have many distinct texts. They
            # need no look-up, since all that matters is whether each is missing.
            return [self._unseen if as_text(each).strip(_SPACES) else np.nan for each in entries]
        found: list[float] = []
        for text in map(as_text, entries):
            if text in self._exact:
                found.append(self._exact[text])
            elif (normal := normal_form(text)) in self._normal:
                found.append(self._normal[normal])
            else:
                found.append(self._caseless.get(caseless(normal), self._unseen))
        return found

    def _of_codes(self, codes: list[Any], precision: str) -> list[float]:
        """Looks up codes that came in the floating-point type `precision`.

        A code is compared with the levels in the narrower of that type and the type in training.
        """
        column = self._column
        if precision not in self._roundings:
            self._roundings[precision] = _grouped(rounded(column.levels, precision))
        as_trained = codes if self._has_long_integers else rounded(codes, column.precision)
        found: list[float] = []
        for code, trained in zip(codes, as_trained, strict=True):
            matches = self._roundings[precision].get(code, []) if isinstance(code, float) else []
            if len(matches) > 1:
                raise ValueError(
                    f"{self._label} has the value {code!r} as {precision}, which cannot tell the "
                    f"levels {[column.levels[at] for at in matches[:2]]} apart. Pass it in the "
                    "type that it had in training. Integers with missing values need a nullable "
                    "type."
                )
            found.append(matches[0] if matches else self._exact.get(trained, self._unseen))
        return found

    @cached_property
    def _normal(self) -> dict[str, float]:
        """Maps the normal form of each known spelling to its position, and an empty text to NaN."""
        return {normal_form(text): at for text, at in self._exact.items()} | {"": np.nan}

    @cached_property
    def _caseless(self) -> dict[str, int]:
        """Maps each level's caseless form to its position, unless two levels share that form."""
        groups = _grouped(caseless(normal_form(level)) for level in self._column.levels)
        return {key: positions[0] for key, positions in groups.items() if len(positions) == 1}
