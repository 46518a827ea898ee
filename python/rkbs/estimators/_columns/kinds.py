"""Deciding what each raw column is, and what it expands to."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._base.checks import Array
from ..._tabular import frames
from ..._tabular.cells import Cells, as_text
from ..._tabular.columns import Columns, NumpyOps
from ..._tabular.encoding import Column
from ..._tabular.levels import is_empty
from . import disguises
from .categories import code_category, text_category
from .clocks import clock_of

_DAY = 86400.0
# These are the cycles that a date can have: each one's period in seconds, and its name.
CYCLES = {_DAY: "daily", 7 * _DAY: "weekly", 365.2425 * _DAY: "yearly"}
# A cycle is used only if the dates span this many of its periods, so that it can be told from a
# trend.
_LEAST_CYCLES = 1.5


def infer_columns(frame: frames.Frame, categorical: Any, weights: Array) -> Columns:
    """Decides how each column of the frame is read.

    Levels, clocks and cycles are learned from the rows of positive weight. A category gets its
    one-hot flags here, and `with_target_means` adds any target means later.
    """
    names = frame.names or tuple(f"x{j}" for j in range(frame.shape[1]))
    if len(set(names)) < len(names):
        raise ValueError(f"The names of X's columns must differ as text, got {list(names)}.")
    listed, plain = _listed_as_categorical(categorical, frame), frame.numbers is not None
    columns = (
        Column(name)
        if plain and j not in listed
        else _column(name, frames.label(frame.names, j), frame.cells(j), j in listed, weights)
        for j, name in enumerate(names)
    )
    return Columns(tuple(columns), frame.names is not None)


def _column(name: str, label: str, cells: Cells, listed: bool, weights: Array) -> Column:
    """Reads one column. `listed` says whether the parameter `categorical` lists it."""
    declared = listed or cells.declared
    if is_empty(cells):
        return Column(name, "blank")
    if cells.kind == "text" and not declared:
        disguises.check(label, [as_text(entry) for entry in cells.levels])
    if cells.kind == "text":
        return text_category(name, label, cells, weights, declared)
    if cells.kind == "number":
        return code_category(name, label, cells, weights) if declared else Column(name)
    if listed:
        raise ValueError(
            f"categorical lists {label}, which holds dates. Convert it to text to use it as a "
            "category, or leave it out of categorical."
        )
    clock = clock_of(label, cells, weights) if cells.kind == "zoned date" else None
    date = Column(name, cells.kind, clock=clock)
    periods = _periods(date.local(NumpyOps(), cells.values[weights > 0]))
    return date._replace(periods=periods, clock=clock if periods else None)


def _listed_as_categorical(categorical: Any, frame: frames.Frame) -> set[int]:
    """Returns the positions of the columns that the parameter `categorical` lists."""
    count = frame.shape[1]
    if isinstance(categorical, str) and categorical == "auto":
        return set()
    if isinstance(categorical, str) or not isinstance(categorical, Iterable):
        raise ValueError(f'categorical must be "auto" or a list of columns, got {categorical!r}.')
    keys = list(categorical)
    if len(keys) == count and all(isinstance(key, bool | np.bool_) for key in keys):
        return set(np.flatnonzero(keys).tolist())
    return set(positions_of("categorical", keys, frame.names, count))


def positions_of(
    argument: str, keys: Iterable[Any], names: tuple[str, ...] | None, count: int
) -> list[int]:
    """Returns the column position for each key, which is a name or a position.

    `argument` is the name of the parameter that the keys come from, for the error message.
    """
    places: dict[Any, int] = {key: key % count for key in range(-count, count)}
    places |= {name: j for j, name in enumerate(names or ())}
    for key in keys:
        is_key = isinstance(key, str | numbers.Integral) and not isinstance(key, bool)
        if not is_key or key not in places:
            raise ValueError(f"{argument} has {key!r}, which is no name or position of a column.")
    return [places[key] for key in keys]


def _periods(seconds: Array) -> tuple[float, ...]:
    """Returns the period of each cycle that the dates span often enough and vary within."""
    seconds = seconds[~np.isnan(seconds)]
    span = np.ptp(seconds) if len(seconds) else 0.0
    return tuple(
        period
        for period in CYCLES
        if span >= _LEAST_CYCLES * period and np.ptp(seconds % period) > 0
    )
