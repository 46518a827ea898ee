"""A function as the exports see it, and each activation in operations that all of them have."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._base.checks import Array


class Network(NamedTuple):
    """Atoms side by side, on z = (x - input_shift) / input_scale, under one dense output layer.

    Hidden layer l of atom n has the matrix hidden[l][0][n] and the bias hidden[l][1][n].
    """

    input_shift: Array
    input_scale: Array
    hidden: list[tuple[Array, Array]]
    output: tuple[Array, Array]
    activation: str
    slope: float
    vector: bool  # whether the values have one axis

    def activate(self, ops: Any, z: Any) -> Any:
        """`ops` has functions under PyTorch's names, and z has arithmetic."""
        return _FORMULAS[self.activation](ops, z, self.slope)


_FORMULAS: dict[str, Callable[[Any, Any, float], Any]] = {
    "relu": lambda ops, z, _: ops.relu(z),
    "leaky_relu": lambda ops, z, slope: ops.relu(z) * (1 - slope) + z * slope,
    "sigmoid": lambda ops, z, _: ops.sigmoid(z),
    "tanh": lambda ops, z, _: ops.tanh(z),
    "silu": lambda ops, z, _: (ops.tanh(z * 0.5) + 1.0) * (z * 0.5),
    "softplus": lambda ops, z, _: (z + ops.abs(z)) * 0.5 - ops.log(ops.sigmoid(ops.abs(z))),
}
