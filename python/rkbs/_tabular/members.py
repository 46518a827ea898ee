"""The disagreement among the models that a blend averages."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Array
from .._formats import npz
from . import saved_arrays


class Members(NamedTuple):
    """How to recover each member's own prediction from the parts of a blend.

    A member's prediction is the sum of its parts, divided by its weight, plus its shift.

    Attributes:
        owners: The member that each part belongs to. Any parts after these, such as the one that
            continues trends, are shared by all members.
        weights: The members' weights: shape (members, t). Each output's weights sum to 1, and some
            may be 0.
        shifts: The constant that each member's parts lack: shape (members, t).
    """

    owners: NDArray[np.intp]
    weights: Array
    shifts: Array

    def deviation(self, part_values: Array) -> Array:
        """The weighted standard deviation of the members' predictions, given each part's values."""
        part_values = part_values[: len(self.owners)]
        blend = part_values.sum(axis=0)
        deviation = np.zeros_like(blend)
        for member, (weight, shift) in enumerate(zip(self.weights, self.shifts, strict=True)):
            weighted = part_values[self.owners == member].sum(axis=0)
            prediction = weighted / np.where(weight, weight, 1.0) + shift
            deviation = np.hypot(deviation, np.sqrt(weight) * (prediction - blend))
        return deviation

    def store(self, write: npz.Writer) -> npz.Header:
        write("weights", self.weights)
        write("shifts", self.shifts)
        return {"count": len(self.weights), "owners": self.owners.tolist()}

    @classmethod
    def restored(cls, header: npz.Header, read: npz.Reader, parts: int, outputs: int) -> Self:
        count = header["count"]
        owners = saved_arrays.positions("a part's member", header["owners"], count)
        if len(owners) > parts:
            raise ValueError("the members do not match the parts")
        weights = saved_arrays.array(read, "weights", count, outputs)
        return cls(owners, weights, saved_arrays.array(read, "shifts", count, outputs))
