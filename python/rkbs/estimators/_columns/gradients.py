"""The derivatives that a user passes to `fit`."""

from typing import Any

import numpy as np

from ..._base import checks
from ..._base.checks import Array
from ..._tabular import frames
from ..._tabular.columns import Columns


def checked_gradients(given: Any, columns: Columns, rows: int, outputs: int) -> Array | None:
    """Returns the derivatives with shape (rows, columns, outputs), or None if all are unknown."""
    G = checks.real_array("gradients", _by_position(given, columns), np.inf)
    count = len(columns.each)
    if G.shape != (rows, outputs, count) and (
        outputs > 1 or G.shape not in _flat_shapes(rows, count)
    ):
        shape = (rows, count) if outputs == 1 else (rows, outputs, count)
        raise ValueError(
            f"gradients must have shape {shape}, with NaN where unknown, got {G.shape}."
        )
    G = G.reshape(rows, outputs, count).transpose(0, 2, 1).copy()
    # This refuses infinite and enormous values. NaN is allowed, and marks an unknown derivative.
    checks.real_array("gradients", np.where(np.isnan(G), 0.0, G), frames.LARGEST_VALUE)
    for j, column in enumerate(columns.each):
        if column.kind == "number":
            continue
        if np.nan_to_num(G[:, j]).any():
            raise ValueError(
                f"gradients has values for {frames.label(columns.names, j)}, which is not a column "
                "of numbers. Set them to NaN, or convert that column."
            )
        G[:, j] = np.nan
    unknown = np.isnan(G)
    if len(partly := np.argwhere(unknown.any(axis=2) & ~unknown.all(axis=2))):
        row, j = partly[0].tolist()
        raise ValueError(
            f"{frames.label(columns.names, j)} has a derivative of only some outputs in row {row}. "
            "Give it for all or for none, or fit each output on its own."
        )
    return None if unknown.all() else G


def _flat_shapes(rows: int, count: int) -> list[tuple[int, ...]]:
    """The shapes that the derivatives of a single output may have."""
    return [(rows, count), (rows,)] if count == 1 else [(rows, count)]


def _by_position(given: Any, columns: Columns) -> Any:
    """Reorders a frame of derivatives to match X's columns, with NaN for the absent ones."""
    if not (frames.is_frame(given) or frames.is_mapping(given)):
        return given
    frame = frames.read(given)
    names = frame.names or ()
    if columns.names is None:
        raise ValueError(
            "gradients has names, but X has none to match them with. Pass both as frames, or both "
            "as arrays with their columns in one order."
        )
    if spare := [name for name in names if name not in columns.names]:
        raise ValueError(
            f"gradients has the columns {frames.listed(spare)}, which X lacks. Name each as the "
            "column that it is the derivative in, or pass an array."
        )
    G = np.full((frame.shape[0], len(columns.each)), np.nan)
    for at, name in enumerate(names):
        if (cells := frame.cells(at)).kind != "number":
            raise ValueError(f"gradients must hold numbers, but {name!r} holds {cells.kind}.")
        G[:, columns.names.index(name)] = cells.values
    return G
