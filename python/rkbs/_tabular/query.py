"""A batch of rows for which intervals, standard deviations or samples are wanted."""

from collections.abc import Callable
from typing import NamedTuple

from .._base.checks import Array
from .columns import Columns


class Query(NamedTuple):
    """A batch of m rows, with what an `ErrorModel` needs to know of a blend that has t outputs.

    Attributes:
        columns: The blend's columns.
        numbers: The rows, with one number for each column.
        bases: The rows, expanded to their bases.
        predictions: The blend's values without any offset: shape (m, t).
        exposures: The exponential of the offset under a log link, and otherwise 1.
        shifts: The offset under the identity link, and otherwise 0. An `ErrorModel` ignores it,
            and the caller adds it to the results.
        predict: Evaluates the blend at other rows of bases.
        part_values: Computes the value of each of the blend's parts: shape (parts, m, t).
        threads: How many threads to use, or None for the default.
    """

    columns: Columns
    numbers: Array
    bases: Array
    predictions: Array
    exposures: Array
    shifts: Array
    predict: Callable[[Array], Array]
    part_values: Callable[[], Array]
    threads: int | None

    @property
    def expected(self) -> Array:
        """The predictions at the rows' own exposures."""
        return self.predictions * self.exposures
