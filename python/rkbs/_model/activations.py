"""The activations that take an argument. The others are names, which the core knows."""

from dataclasses import dataclass

from .._base import checks


@dataclass(frozen=True)
class LeakyReLU:
    """max(z, 0) + slope * min(z, 0). The name "leaky_relu" stands for the default slope."""

    slope: float = 0.01

    def __post_init__(self) -> None:
        object.__setattr__(self, "slope", checks.number("slope", self.slope, -1, 1))
