"""Multiple imputation: how a prediction varies over what an unknown cell could have held."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Array
from .._formats import npz
from . import saved_arrays
from .columns import Columns


def unknown_cells(columns: Columns, numbers: Array) -> NDArray[np.bool_]:
    """Stacks a mask of the missing values and a mask of the unseen levels: (2, m, columns)."""
    unseen = [np.nan if column.table is None else len(column.levels) for column in columns.each]
    return np.stack([np.isnan(numbers), numbers == unseen])


class Imputation(NamedTuple):
    """Known values to try in place of a missing value, and in place of an unseen level.

    Both arrays have the shape (2, draws, columns). Index 0 of the first axis is for missing values,
    and index 1 is for unseen levels. Each column's draws are shuffled independently, so a draw does
    not reproduce a row of the training data.
    """

    values: Array
    active: NDArray[np.bool_]  # Where this is false, the draw leaves the cell as it is.

    def changes(
        self, columns: Columns, numbers: Array, Z: Array, predict: Callable[[Array], Array]
    ) -> Array:
        """By how much each draw moves the predictions Z of these rows: shape (draws, m, t)."""
        unknown = unknown_cells(columns, numbers) & self.active.any(axis=1, keepdims=True)
        changes = np.zeros((self.values.shape[1], *Z.shape))
        rows = np.flatnonzero(unknown.any(axis=(0, 2)))
        if not len(rows):
            return changes
        missing, unseen = unknown[:, rows]
        for draw, change in enumerate(changes):
            values, active = self.values[:, draw], self.active[:, draw]
            filled = np.where(missing & active[0], values[0], numbers[rows])
            filled = np.where(unseen & active[1], values[1], filled)
            change[rows] = predict(columns.bases(filled)) - Z[rows]
        return changes

    def store(self, write: npz.Writer) -> npz.Header:
        write("values", self.values)
        write("active", self.active.astype(float))
        return {"draws": self.values.shape[1]}

    @classmethod
    def restored(cls, header: npz.Header, read: npz.Reader, columns: Columns) -> Self:
        shape = 2, header["draws"], len(columns.each)
        values, active = (saved_arrays.array(read, name, *shape) for name in cls._fields)
        for j, column in enumerate(columns.each):
            positions = np.arange(len(column.levels) + 1)
            if column.table is not None and not np.isin(values[:, :, j], positions).all():
                raise ValueError("an imputed value is no level")
        return cls(values, active > 0)
