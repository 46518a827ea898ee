"""One column of any library, read as numbers, dates or text."""

import datetime
import decimal
import numbers
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow
from numpy.typing import NDArray

from .._base.checks import Array

# A double holds every integer below this size. From here on, several integers round to one double.
EXACT_INTEGERS = 2**53
# The most characters of a cell that a message quotes. They are enough to find the cell.
_QUOTED_CHARACTERS = 60
_SECOND, _EPOCH = np.timedelta64(1, "s"), np.datetime64(0, "us")

Kind = Literal["number", "date", "zoned date", "text"]


class Cells(NamedTuple):
    """The contents of one column.

    Attributes:
        kind: What the cells hold. A column with no values has the kind "number", unless its type
            is a date's.
        values: A double for each row, or NaN if the cell is missing or an empty text. Dates and
            durations are in seconds, and a text is its position in `levels`.
        entries: Gives the cells of the given rows as Python objects. These keep what a double
            loses, such as a time zone or the last digits of a long integer.
        levels: The distinct entries of a text column. Numbers and intervals may be among them.
        declared: Whether the column's type says that it is categorical.
        precision: The name of the floating-point type in which the numbers came.
    """

    kind: Kind
    values: Array
    entries: Callable[[NDArray[np.intp]], list[Any]]
    levels: tuple[Any, ...] = ()
    declared: bool = False
    precision: str = "float64"


def quoted(entry: Any) -> str:
    """Formats a cell for a message: a text is put in quotes, and a long cell is cut short."""
    text = repr(str(entry)) if isinstance(entry, str) else str(entry)
    return text if len(text) <= _QUOTED_CHARACTERS else f"{text[:_QUOTED_CHARACTERS]}..."


def is_missing(entry: Any) -> bool:
    """Whether the entry is None, NaN, or pandas' NA or NaT."""
    equal = entry == entry  # NaN is unequal to itself, and pandas' NA answers with NA.
    return entry is None or not (isinstance(equal, bool | np.bool_) and equal)


def is_interval(entry: Any) -> bool:
    """Whether the entry is a bin, such as `pandas.cut` makes."""
    pandas = get_pandas()
    return pandas is not None and isinstance(entry, pandas.Interval)


def as_text(entry: Any) -> str:
    """Converts an entry of a text column to a string.

    A number or an interval gets one spelling whatever its type, so that 1 and 1.0 are one level.
    """
    if isinstance(entry, str):
        return entry
    if is_interval(entry):
        # pandas turns the ends of integer bins into floats when a value is missing.
        ends = entry.left, entry.right
        whole = all(isinstance(end, float) and end.is_integer() for end in ends)
        return str(type(entry)(*map(int, ends), entry.closed) if whole else entry)
    if (value := float(entry)).is_integer():
        return str(int(entry))
    # A float32 is written in its own shortest digits, even after it has been widened.
    single = np.float32(value)
    return str(single) if float(single) == value else f"{value:.15g}"


def of_series(label: str, series: nw.Series[Any]) -> Cells:
    """Reads a column of pandas, polars or pyarrow. Errors begin with `label`."""
    dtype = series.dtype
    declared = isinstance(dtype, nw.Categorical | nw.Enum)
    if declared or isinstance(dtype, nw.Unknown):
        decoded = _decoded(series)
        if isinstance(decoded, np.ndarray):
            return of_array(label, decoded)._replace(declared=True)
        series, dtype = decoded, decoded.dtype
    if isinstance(dtype, nw.Int128 | nw.UInt128):  # NumPy has no such type.
        values = np.array(series.to_list(), object)
    elif series.implementation.is_polars():
        # A polars series' `__array__` would pad every text to the length of the longest.
        values = series.to_native().to_numpy()
    else:
        values = series.to_numpy()
    cells = of_array(label, values)
    if values.dtype.kind == "O":
        return cells._replace(declared=True) if declared else cells
    # NumPy has neither time zones nor missing integers, so the entries come from the series.
    return cells._replace(
        kind="zoned date" if getattr(dtype, "time_zone", None) else cells.kind,
        entries=lambda rows: series[rows].to_list(),
        declared=declared,
    )


def of_array(label: str, values: NDArray[Any]) -> Cells:
    """Reads a vector of any type. Errors begin with `label`."""
    kind = values.dtype.kind
    if values.ndim != 1 or kind in "cV":
        raise ValueError(f"{label} holds {values.dtype} in shape {values.shape}. Split or drop it.")

    def entries(rows: NDArray[np.intp]) -> list[Any]:
        return list(values[rows]) if kind in "mM" else values[rows].tolist()

    if kind == "f" and values.itemsize < 8:
        return Cells("number", values.astype(float), entries, precision=values.dtype.name)
    if kind in "biuf":
        return Cells("number", values.astype(float), entries)
    if kind == "M":
        return Cells("date", (values.astype("M8[us]") - _EPOCH) / _SECOND, entries)
    if kind == "m":
        return Cells("number", values.astype("m8[us]") / _SECOND, entries)
    return _of_objects(label, values.tolist(), entries)


def of_iso_texts(label: str, texts: Cells) -> Cells:
    """Reads a column of text as dates in ISO 8601. Errors begin with `label`."""
    dates = np.full(len(texts.levels) + 1, None)
    for position, entry in enumerate(texts.levels):
        try:
            text = entry.strip()
            dates[position] = datetime.datetime.fromisoformat(text) if text else None
        except (AttributeError, ValueError):
            row = np.argmax(texts.values == position)
            raise ValueError(
                f"{label} has the text {quoted(entry)} in row {row}, but it held dates in "
                "training. Parse it, or write it as in ISO 8601: '2024-01-31 08:15'."
            ) from None
    return of_array(label, dates[np.fmin(texts.values, len(texts.levels)).astype(np.intp)])


def _decoded(series: nw.Series[Any]) -> nw.Series[Any] | NDArray[np.object_]:
    """Decodes a column whose encoding would lose its meaning in a conversion to NumPy.

    Such encodings are Arrow's dictionaries, and pandas' periods and intervals, which Arrow and
    polars store as bare numbers under an extension type. A dictionary of texts or a column of
    Arrow's intervals is returned as an array of objects, and any other column as a series.
    """
    column, pandas, arrow = series.to_native(), get_pandas(), get_pyarrow()
    if series.implementation.is_polars() and arrow and isinstance(series.dtype, nw.Unknown):
        column = arrow.chunked_array([column.to_arrow()])
    elif series.implementation.is_pandas() and isinstance(column.dtype, pandas.ArrowDtype):
        column = arrow.chunked_array(arrow.array(column.array))
    if arrow and isinstance(column, arrow.ChunkedArray):
        if arrow.types.is_dictionary(column.type):
            if column.type.value_type in ("string", "large_string", "string_view"):
                return np.concatenate([np.empty(0, object), *map(_looked_up, column.chunks)])
            chunks = [chunk.dictionary_decode() for chunk in column.chunks]
            column = arrow.chunked_array(chunks, column.type.value_type)
        extension = getattr(column.type, "extension_name", None)
        if extension == "pandas.interval":
            # Only the valid rows are converted, since pandas would turn a missing interval of
            # integers into garbage.
            intervals = np.full(len(column), None)
            intervals[column.is_valid().to_numpy()] = column.drop_null().to_pandas()
            return intervals
        if extension == "pandas.period":
            column = column.to_pandas()
    if pandas and isinstance(getattr(column, "dtype", None), pandas.PeriodDtype):
        column = column.dt.start_time
    return series if column is series.to_native() else nw.from_native(column, series_only=True)


def _looked_up(chunk: Any) -> NDArray[np.object_]:
    """The texts of an Arrow dictionary array. Rows with one text share one object."""
    texts = np.append(chunk.dictionary.to_numpy(zero_copy_only=False), np.array(None))
    return texts[chunk.indices.cast("int64").fill_null(-1).to_numpy()]


def _of_objects(
    label: str, objects: list[Any], entries: Callable[[NDArray[np.intp]], list[Any]]
) -> Cells:
    """Reads a column of Python objects. For speed, each distinct object is classified only once."""
    try:
        places = {entry: place for place, entry in enumerate(dict.fromkeys(objects))}
    except TypeError as error:
        raise TypeError(f"{label} must hold text, numbers or dates ({error}). Encode it.") from None
    codes = np.fromiter(map(places.__getitem__, objects), np.intp, len(objects))
    typed: list[tuple[Kind | None, Any]] = [
        # Most objects are plain texts. Calling `_typed` for each would slow a prediction down.
        ("text", entry) if type(entry) is str and entry else _typed(label, entry)
        for entry in places
    ]
    examples = {kind: entry for (kind, _), entry in zip(typed, places, strict=True) if kind}
    if len(examples) > 1 and examples.keys() != {"text", "number"}:
        found = " and ".join(f"{kind} ({quoted(entry)})" for kind, entry in examples.items())
        raise ValueError(f"{label} mixes {found}. Convert it to one type.")
    if "text" in examples:
        known = [place for place, (kind, _) in enumerate(typed) if kind]
        positions = np.full(len(typed), np.nan)
        positions[known] = range(len(known))
        levels = tuple(typed[place][1] for place in known)
        return Cells("text", positions[codes], entries, levels, is_interval(examples["text"]))
    if "zoned date" in examples and len(places) < len(objects):
        # When a clock is set back, an hour occurs twice. Python treats the two instants with one
        # local time as equal, so `places` may have merged them, and each row is read on its own.
        typed, codes = [_typed(label, entry) for entry in objects], np.arange(len(objects))
    values = np.array([value for _, value in typed], float)[codes]
    return Cells(next(iter(examples), "number"), values, entries)


def _typed(label: str, entry: Any) -> tuple[Kind | None, Any]:
    """Returns an entry's kind and its value, or None and NaN if the entry is missing."""
    if isinstance(entry, str | bytes):
        text = entry.decode(errors="backslashreplace") if isinstance(entry, bytes) else str(entry)
        return ("text", text) if text else (None, np.nan)
    if is_missing(entry):
        return None, np.nan
    if isinstance(entry, datetime.timedelta | np.timedelta64):
        return "number", np.timedelta64(entry, "us") / _SECOND
    if isinstance(entry, numbers.Real | np.bool_ | decimal.Decimal):
        return "number", entry
    if isinstance(entry, datetime.datetime) and entry.tzinfo:
        return "zoned date", entry.timestamp()
    if isinstance(entry, datetime.date | np.datetime64):
        return "date", (np.array(entry, "M8[us]") - _EPOCH) / _SECOND
    if isinstance(entry, datetime.time):
        seconds = 3600 * entry.hour + 60 * entry.minute + entry.second
        return "number", seconds + entry.microsecond / 1e6
    if is_interval(entry):
        return "text", entry
    if (pandas := get_pandas()) and isinstance(entry, pandas.Period):
        return _typed(label, entry.start_time)
    raise TypeError(
        f"{label} must hold text, numbers or dates, but has the {type(entry).__name__} "
        f"{quoted(entry)}. Convert it."
    )
