"""Models and tables of any kind, as the pictures need them."""

from typing import Any

import matplotlib.pyplot as plt
import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from .._base import frames
from .._base.checks import Array

Rows = NDArray[np.intp]

_PLACES, _LEVELS = 60, 12  # of a column that are drawn: a smooth curve, or legible labels
_TAIL = 0.01  # of the rows at each end, which would squeeze all others if they were drawn


def new_axes() -> Axes:
    return plt.subplots(layout="constrained")[1]


def verbatim(text: str) -> str:
    """Matplotlib would take what lies between dollar signs for a formula."""
    return text.replace("$", r"\$")


def final_step(model: Any) -> Any:
    return final_step(model.steps[-1][1]) if hasattr(model, "steps") else model


def predictions(model: Any, X: Any) -> Array:
    """A column for each output or class."""
    call = getattr(model, "predict_proba", None) or getattr(model, "predict", model)
    return np.reshape(call(X), (len(X), -1))


def columns_of(X: Any) -> tuple[list[str], list[NDArray[Any]]]:
    """Their labels and their values."""
    if frames.is_frame(X):
        columns = list(nw.from_native(X).iter_columns())
        return [verbatim(str(each.name)) for each in columns], [each.to_numpy() for each in columns]
    table = _table(X)
    return [f"input {j + 1}" for j in range(table.shape[1])], list(table.T)


def like(X: Any, columns: list[Array]) -> Any:
    """These numbers in the form of X."""
    if not frames.is_frame(X):
        return np.column_stack(columns)
    frame = nw.from_native(X)
    named = dict(zip(frame.columns, columns, strict=True))
    return nw.from_dict(named, backend=frame.implementation).to_native()


def sampled(X: Any, count: int) -> Rows:
    return np.random.default_rng(0).permutation(np.shape(X)[0])[:count]


def varied(X: Any, j: int, rows: Rows, sources: Rows) -> Any:
    """Those rows of X, in which column j has the values of the rows `sources`."""
    if not frames.is_frame(X):
        table = _table(X)
        result = table[rows]
        result[:, j] = table[sources, j]
        return result
    frame = nw.from_native(X)
    column = nw.maybe_reset_index(frame.get_column(frame.columns[j])[sources])
    return nw.maybe_reset_index(frame[rows]).with_columns(column).to_native()


def settings_of(X: Any, j: int) -> tuple[Rows, Any]:
    """Rows whose values span column j, and those values: an array, or a list of levels' names."""
    cells = frames.read(X if frames.is_frame(X) else _table(X)).cells(j)
    known = np.flatnonzero(~np.isnan(cells.values))
    if not len(known):
        return np.zeros(1, np.intp), ["missing"]
    values, first, counts = np.unique(cells.values[known], return_index=True, return_counts=True)
    if cells.kind == "text" or cells.declared or len(values) <= 2:
        common = np.argsort(-counts, kind="stable")[:_LEVELS]
        shown = columns_of(X)[1][j][known[first[common]]]
        return known[first[common]], [str(each) for each in shown]
    ends = np.quantile(cells.values[known], (_TAIL, 1 - _TAIL), method="nearest")
    ends = ends if ends[0] < ends[1] else values[[0, -1]]
    nearest = np.unique(np.searchsorted(values, np.linspace(ends[0], ends[1], _PLACES)))
    places = values[nearest]
    return known[first[nearest]], places if cells.kind == "number" else places.astype("M8[s]")


def _table(X: Any) -> NDArray[Any]:
    array = frames.as_array(X)
    return array.reshape(len(array), -1)
