"""Learning the levels of a categorical column, and the other spellings that stand for them."""

from collections import Counter
from typing import Any

import numpy as np

from ..._base.checks import Array
from ..._base.rows import sums_by
from ..._tabular import notices
from ..._tabular.cells import Cells, as_text, is_interval, quoted
from ..._tabular.encoding import Column
from ..._tabular.levels import caseless, distinct_codes, normal_form, rounded, trimmed

# At most this many of the commonest levels get a one-hot flag. More flags would swamp the other
# columns.
FLAGS = 32
# A value needs this many rows to be a level, since the effect of a single row cannot be validated.
_LEAST_ROWS = 2


def text_category(name: str, label: str, cells: Cells, weights: Array, declared: bool) -> Column:
    """Returns the category for a column of text.

    Spellings that share a normal form are one level, which is named after the commonest of them.
    `label` names the column in warnings. If the column is `declared` categorical, there is no
    warning about values that differ only in case.
    """
    known = ~np.isnan(cells.values)
    totals = sums_by(cells.values[known].astype(np.intp), weights[known], len(cells.levels))
    texts = [as_text(entry) for entry in cells.levels]
    # This maps each normal form to its level's name. An empty text is a missing value.
    names: dict[str, str] = {"": ""}
    by_name: dict[str, float] = {}  # The weight of the rows with each name.
    for negative_total, text in sorted(zip((-totals).tolist(), texts, strict=True)):
        if negative_total:
            level = names.setdefault(normal_form(text), trimmed(text))
            by_name[level] = by_name.get(level, 0.0) - negative_total
    blanks = by_name.pop("", 0.0)
    levels = _frequent(by_name, weights)
    if not declared:
        _warn_of_cases(label, list(by_name))
    if by_name and not levels:
        _warn_of_no_levels(label, next(iter(by_name)))

    # A rare spelling that differs from a level only in case becomes an alias for the unseen value.
    # Otherwise the case-insensitive look-up at prediction would match it to that level.
    cases = {caseless(normal_form(level)) for level in levels}
    positions = {normal: len(levels) for normal in names if caseless(normal) in cases}
    positions |= {normal_form(level): at for at, level in enumerate(levels)}
    positions[""] = len(levels) + 1
    aliases = {
        spelling: positions[normal]
        for entry, text in zip(cells.levels, texts, strict=True)
        if (normal := normal_form(text)) in positions
        for spelling in (text, *_printed(entry))
    }
    for level in levels:
        aliases.pop(level, None)
    table = _flags(len(levels), has_missing=bool(blanks or weights[~known].any()))
    return Column(name, "text", levels, table, aliases=tuple(sorted(aliases.items())))


def code_category(name: str, label: str, cells: Cells, weights: Array) -> Column:
    """A category whose levels are numbers."""
    known = ~np.isnan(cells.values)
    rows = np.flatnonzero(known & (weights > 0))
    codes, which = distinct_codes(cells, rows)
    levels = _frequent(dict(zip(codes, sums_by(which, weights[rows]), strict=True)), weights)
    if codes and not levels:
        _warn_of_no_levels(label, codes[0])

    # Codes in float32 have often been converted to float64, as in an array with other columns. This
    # is assumed if all codes are exact in float32 and some have a fractional part. Whole numbers
    # are no evidence, since they are usually exact in both types.
    precision = cells.precision
    widened = rounded(codes, "float32") == codes and any(code % 1 for code in codes)
    if precision == "float64" and widened:
        precision = "float32"
    # A level's float32 rounding becomes an alias if it is fractional and no other level shares it.
    singles = rounded(levels, "float32")
    counts = Counter(singles)
    aliases = tuple(
        (single, at)
        for at, single in enumerate(singles)
        if single % 1 > 0 and single != levels[at] and counts[single] == 1
    )
    table = _flags(len(levels), has_missing=bool(weights[~known].any()))
    return Column(name, "code", levels, table, aliases=aliases, precision=precision)


def _frequent(totals: dict[Any, float], weights: Array) -> tuple[Any, ...]:
    """Returns the values that have enough weight to be levels, the commonest first.

    The smallest positive weight counts as one row.
    """
    least = _LEAST_ROWS * weights[weights > 0].min()
    ranked = sorted((-total, value) for value, total in totals.items() if total >= least)
    return tuple(value for _, value in ranked)


def _flags(levels: int, has_missing: bool) -> Array:
    """Returns `Column.table`, with a flag for each common level and one for any missing values."""
    table = np.eye(levels + 2, min(levels, FLAGS)) if levels else np.zeros((2, 1))
    return np.column_stack([table, np.arange(len(table)) == levels + 1]) if has_missing else table


def _printed(entry: Any) -> list[str]:
    """Returns the texts that `str` may give for an entry when a user feeds an exported model.

    An interval with integer ends has two, since pandas turns its ends into floats when a value is
    missing.
    """
    if is_interval(entry) and isinstance(entry.left, int | np.integer):
        return [str(entry), str(type(entry)(float(entry.left), float(entry.right), entry.closed))]
    return [str(entry)]


def _warn_of_cases(label: str, texts: list[str]) -> None:
    first: dict[str, str] = {}
    for text in texts:
        if (other := first.setdefault(caseless(normal_form(text)), text)) != text:
            notices.warn(
                f"{label} has values that differ only in case, such as {quoted(other)} and "
                f"{quoted(text)}, and they are kept apart. Give them one case if they mean the "
                "same, or list the column in `categorical` if they do not."
            )
            return


def _warn_of_no_levels(label: str, example: Any) -> None:
    notices.warn(
        f"{label} has no value that occurs twice, so the model ignores its values, such as "
        f"{quoted(example)}. Drop it if it is an identifier or free text, or convert it to "
        "numbers, dates or broader categories."
    )
