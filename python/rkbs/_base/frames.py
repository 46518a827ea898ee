"""The columns of a data frame, an array or a mapping, each as numbers or as text."""

import datetime
import decimal
import numbers
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from . import checks
from .checks import Array

LARGEST = 1e300  # whose differences are still finite
_SECOND, _EPOCH = np.timedelta64(1, "s"), np.datetime64(0, "us")


class Cells(NamedTuple):
    """One column. Dates and durations are seconds, and a missing value is NaN.

    For text, `values` are positions in `levels`. An empty text counts as missing.
    """

    kind: Literal["number", "date", "zoned date", "text"]
    values: Array
    levels: tuple[str, ...] = ()
    declared: bool = False  # whether its type says that it is categorical


class Frame(NamedTuple):
    """A column is read when it is asked for, so that one that is not needed can hold anything."""

    names: tuple[str, ...] | None
    shape: tuple[int, ...]
    cells: Callable[[int], Cells]
    numbers: Array | None = None  # the whole, if it is an array of them


def label(names: tuple[str, ...] | None, column: int) -> str:
    """How an error names a column."""
    return f"Column {names[column]!r}" if names else f"Column {column}"


def is_frame(X: Any) -> bool:
    return isinstance(nw.from_native(X, pass_through=True), nw.DataFrame | nw.LazyFrame)


def as_array(X: Any) -> NDArray[Any]:
    """Masked entries become missing, and a list keeps the type of each entry."""
    if hasattr(X, "tocsr"):
        checks.result_size("The dense form of X", X.shape, "Keep fewer columns.")
        return X.toarray()
    if np.ma.is_masked(X):
        return np.array(X.tolist(), object)
    try:
        array = np.asarray(X)
    except ValueError:
        raise ValueError("X must have the same number of entries in each row.") from None
    return np.asarray(X, object) if array.dtype.kind in "US" else array


def read(X: Any) -> Frame:
    """An array may have any number of axes: the caller knows what those mean."""
    if type(X) is not np.ndarray and is_frame(X):
        return _of_frame(nw.from_native(X))
    if isinstance(X, dict) and not hasattr(X, "tocsr"):
        return _of_mapping(X)
    array = as_array(X)
    if array.dtype.names:
        return _of_mapping({name: array[name] for name in array.dtype.names})
    whole = array.astype(float, copy=False) if array.dtype.kind in "biuf" else None
    return Frame(None, array.shape, lambda j: _cells(label(None, j), array[:, j]), whole)


def check_finite(values: Array, names: tuple[str, ...] | None) -> None:
    """Allows NaN."""
    if np.fmax.reduce(np.abs(values), axis=None) > LARGEST:
        row, column = np.argwhere(np.abs(values) > LARGEST)[0]
        raise ValueError(
            f"{label(names, column)} has the value {values[row, column]:.3g} in row {row}. Replace "
            "infinity and such by NaN, which stands for a missing value, or by a finite limit."
        )


def _of_frame(frame: Any) -> Frame:
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame. Pass its rows, such as X.collect().")
    keys = frame.columns
    names = tuple(map(str, keys))

    def cells(j: int) -> Cells:
        series = frame.get_column(keys[j])
        found = _cells(label(names, j), series.to_numpy())
        if series.dtype == nw.String and np.isnan(found.values).all():
            return found._replace(kind="text")
        if getattr(series.dtype, "time_zone", None):  # which `to_numpy` has converted to UTC
            return found._replace(kind="zoned date")
        return found._replace(declared=series.dtype in (nw.Categorical, nw.Enum))

    return Frame(names, frame.shape, cells)


def _of_mapping(X: dict[Any, Any]) -> Frame:
    """Of names to columns, or to the values of one row."""
    names, columns = tuple(map(str, X)), [as_array(values) for values in X.values()]
    if len(shapes := {column.shape for column in columns}) != 1 or columns[0].ndim > 1:
        raise ValueError(f"X must map each name to one value, or to a column, got shapes {shapes}.")
    shape = (*columns[0].shape, len(names))
    return Frame(names, shape, lambda j: _cells(label(names, j), columns[j].ravel()))


def _cells(name: str, values: NDArray[Any]) -> Cells:
    kind = values.dtype.kind
    if values.ndim != 1 or kind in "cV":
        raise ValueError(f"{name} holds {values.dtype} in shape {values.shape}. Split or drop it.")
    if kind in "biuf":
        return Cells("number", values.astype(float))
    if kind == "M":
        return Cells("date", (values.astype("M8[us]") - _EPOCH) / _SECOND)
    if kind == "m":
        return Cells("number", values.astype("m8[us]") / _SECOND)
    entries = values.tolist()
    try:
        places = {entry: place for place, entry in enumerate(dict.fromkeys(entries))}
    except TypeError as error:
        raise TypeError(f"{name} must hold text, numbers or dates ({error}). Encode it.") from None
    codes = np.fromiter(map(places.__getitem__, entries), np.intp, len(entries))
    typed = [_typed(name, entry) for entry in places]
    kinds = {kind for kind, _ in typed if kind} or {"number"}
    if "text" not in kinds and len(kinds) == 1:
        return Cells(kinds.pop(), np.array([value for _, value in typed], float)[codes])
    if kinds - {"text", "number"}:
        raise ValueError(f"{name} mixes {' and '.join(sorted(kinds))}. Convert it to one type.")
    texts = [v if k == "text" else f"{v:.15g}" if k else None for k, v in typed]
    levels = {text: n for n, text in enumerate(dict.fromkeys(filter(None, texts)))}
    return Cells("text", np.array([levels.get(t or "", np.nan) for t in texts])[codes], (*levels,))


def _typed(name: str, entry: Any) -> tuple[Any, Any]:
    """Its kind, which is None if it is missing, and its value."""
    if isinstance(entry, str | bytes):
        text = entry.decode(errors="backslashreplace") if isinstance(entry, bytes) else str(entry)
        return ("text", text) if text else (None, np.nan)
    equal = entry == entry  # pandas's own missing value answers with itself
    if entry is None or not (isinstance(equal, bool | np.bool_) and equal):
        return None, np.nan
    if isinstance(entry, datetime.timedelta | np.timedelta64):
        return "number", np.timedelta64(entry, "us") / _SECOND
    if isinstance(entry, numbers.Real | np.bool_ | decimal.Decimal):
        return "number", float(entry)
    if isinstance(entry, datetime.datetime) and entry.tzinfo:
        return "zoned date", entry.timestamp()
    if isinstance(entry, datetime.date | np.datetime64):
        return "date", (np.array(entry, "M8[us]") - _EPOCH) / _SECOND
    if isinstance(entry, datetime.time):
        return "number", 3600 * entry.hour + 60 * entry.minute + entry.second
    raise TypeError(
        f"{name} must hold text, numbers or dates, but has a {type(entry).__name__}. Convert it."
    )
