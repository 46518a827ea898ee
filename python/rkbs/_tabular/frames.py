"""A data frame, an array or a mapping, as named columns that are read on demand."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow
from numpy.typing import NDArray

from .._base import checks
from .._base.checks import Array
from . import cells
from .cells import EXACT_INTEGERS, Cells

# The largest absolute value that the data may have. Differences of such values are still finite.
LARGEST_VALUE = 1e300
# The most names or levels that a message lists. They fill a few lines.
_LISTED = 30


class Frame(NamedTuple):
    """A table whose columns are read on demand, so that an unneeded column can hold anything.

    Attributes:
        names: The names of the columns, or None if they have none.
        shape: The shape of X. A mapping that holds a single row has no axis for the rows.
        cells: Reads the column at a given position.
        numbers: The whole table if X is an array of numbers, and otherwise None.
    """

    names: tuple[str, ...] | None
    shape: tuple[int, ...]
    cells: Callable[[int], Cells]
    numbers: Array | None = None


def label(names: tuple[str, ...] | None, column: int) -> str:
    """The words with which a message names a column."""
    return f"Column {names[column]!r}" if names else f"Column {column}"


def listed(values: Sequence[Any]) -> str:
    """Formats names or levels for a message. A long list is cut short."""
    rest = len(values) - _LISTED
    shown = ", ".join(map(cells.quoted, values[:_LISTED]))
    return f"[{shown}]" if rest <= 0 else f"[{shown}] and {rest:,} more"


def is_frame(X: Any) -> bool:
    """Whether narwhals takes X for a data frame. A record batch needs `as_table` first."""
    return isinstance(nw.from_native(X, pass_through=True), nw.DataFrame | nw.LazyFrame)


def is_sparse(X: Any) -> bool:
    """Whether X is a SciPy sparse matrix. The test does not import SciPy."""
    return hasattr(X, "tocsr")


def is_records(X: Any) -> bool:
    """Whether X is a list of rows that each map names to values."""
    return isinstance(X, list | tuple) and len(X) > 0 and all(isinstance(row, Mapping) for row in X)


def is_mapping(X: Any) -> bool:
    """Whether X maps names to columns or to one row. A sparse matrix that is a dict is excluded."""
    return isinstance(X, Mapping) and not is_sparse(X)


def as_table(X: Any) -> Any:
    """Turns a pyarrow record batch or table into a table without index columns.

    pyarrow keeps the unnamed index of a pandas frame in an extra column, which is not a feature.
    Any other X is returned as it is.
    """
    arrow = get_pyarrow()
    if arrow is None or not isinstance(X, arrow.Table | arrow.RecordBatch):
        return X
    table = arrow.Table.from_batches([X]) if isinstance(X, arrow.RecordBatch) else X
    index = [name for name in table.column_names if name.startswith("__index_level_")]
    return table.drop_columns(index) if index else table


def as_array(X: Any) -> NDArray[Any]:
    """Converts X to an array, in which masked entries are None and texts are Python objects."""
    if is_sparse(X):
        checks.result_size("The dense form of X", X.shape, "Keep fewer columns.")
        return X.toarray()
    if np.ma.is_masked(X):
        return np.array(X.tolist(), object)
    try:
        array = _of_list(X) if isinstance(X, list | tuple) else np.asarray(X)
    except ValueError:
        raise ValueError("X must have the same number of entries in each row.") from None
    return array.astype(object) if array.dtype.kind in "US" else array


def read(X: Any) -> Frame:
    """Wraps X as a `Frame`. An array may have any number of axes, which the caller interprets."""
    if is_mapping(X):
        return _of_mapping(X)
    if is_records(X):
        return _of_records(X)
    if not isinstance(X, np.ndarray | list | tuple):
        native = nw.from_native(_chunked(as_table(X)), pass_through=True, allow_series=True)
        if isinstance(native, nw.DataFrame | nw.LazyFrame):
            return _of_frame(native)
        if isinstance(native, nw.Series):
            return Frame(None, native.shape, lambda j: cells.of_series(label(None, j), native))
    array = as_array(X)
    if array.dtype.names:
        return _of_mapping({name: array[name] for name in array.dtype.names})
    whole = array.astype(float, copy=False) if array.dtype.kind in "biuf" else None

    def column(j: int) -> Cells:
        return cells.of_array(label(None, j), array[:, j] if array.ndim > 1 else array.ravel())

    return Frame(None, array.shape, column, whole)


def check_finite(values: Array, names: tuple[str, ...] | None, first_row: int = 0) -> None:
    """Refuses infinite and enormous values, but not NaN. The rows are numbered from `first_row`."""
    if np.fmax.reduce(np.abs(values), axis=None) > LARGEST_VALUE:
        row, column = np.argwhere(np.abs(values) > LARGEST_VALUE)[0]
        raise ValueError(
            f"{label(names, column)} has the value {values[row, column]:.3g} in row "
            f"{first_row + row}. Replace infinity and such by NaN, which stands for a missing "
            "value, or by a finite limit."
        )


def _of_list(X: list[Any] | tuple[Any, ...]) -> NDArray[Any]:
    """Converts a list to an array, which holds Python objects where NumPy's types would not do.

    NumPy alone would pad every text to the length of the longest, and would round a long integer in
    a list that also has a float.
    """
    nested = len(X) > 0 and all(issubclass(each, list | tuple) for each in set(map(type, X)))
    if nested and len(set(map(len, X))) > 1:
        raise ValueError("The rows differ in length.")
    entries = list(itertools.chain.from_iterable(X)) if nested else X
    types = set(map(type, entries))
    if types == {float}:
        # `fromiter` skips NumPy's type inference, which makes up for the time to find `types`.
        array = np.fromiter(entries, float, len(entries))
        return array.reshape(len(X), -1) if nested else array
    if any(issubclass(each, str | bytes) for each in types):
        return np.array(X, object)
    array = np.asarray(X)
    rounded = array.dtype.kind == "f" and (abs(array) >= EXACT_INTEGERS).any()
    return np.array(X, object) if rounded else array


def _chunked(column: Any) -> Any:
    """Wraps an Arrow array as a chunked array, the only form that narwhals takes for a series."""
    arrow = get_pyarrow()
    return arrow.chunked_array([column]) if arrow and isinstance(column, arrow.Array) else column


def _of_frame(frame: Any) -> Frame:
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame. Pass its rows, such as X.collect().")
    keys = frame.columns
    names = tuple(map(str, keys))
    return Frame(
        names, frame.shape, lambda j: cells.of_series(label(names, j), frame.get_column(keys[j]))
    )


def _of_mapping(X: Mapping[Any, Any]) -> Frame:
    """Reads a mapping of names to columns, or to the values of one row."""
    names, columns = tuple(map(str, X)), [_vector(values) for values in X.values()]
    if len(shapes := {column.shape for column in columns}) != 1 or len(columns[0].shape) > 1:
        raise ValueError(f"X must map each name to one value, or to a column, got shapes {shapes}.")

    def column(j: int) -> Cells:
        values = columns[j]
        if isinstance(values, np.ndarray):
            return cells.of_array(label(names, j), values.ravel())
        return cells.of_series(label(names, j), values)

    return Frame(names, (*columns[0].shape, len(names)), column)


def _of_records(X: Sequence[Mapping[Any, Any]]) -> Frame:
    keys = list(dict.fromkeys(itertools.chain.from_iterable(X)))
    names = tuple(map(str, keys))

    def column(j: int) -> Cells:
        if lacking := [at for at, row in enumerate(X) if keys[j] not in row]:
            raise ValueError(
                f"{label(names, j)} is absent from the rows {listed(lacking)}. Give it the value "
                "None where it is missing."
            )
        return cells.of_array(label(names, j), as_array([row[keys[j]] for row in X]))

    return Frame(names, (len(X), len(names)), column)


def _vector(values: Any) -> NDArray[Any] | nw.Series[Any]:
    """Converts a mapping's value to a series if it is a library's column, or else to an array."""
    if not hasattr(values, "to_numpy") or not hasattr(values, "__len__"):
        return as_array(values)
    series = nw.from_native(_chunked(values), pass_through=True, series_only=True)
    if isinstance(series, nw.Series):
        return series
    # An index or an extension array of pandas keeps its type inside a series.
    pandas = get_pandas()
    if pandas and isinstance(values, pandas.Index | pandas.api.extensions.ExtensionArray):
        return nw.from_native(pandas.Series(values), series_only=True)
    return as_array(values)
