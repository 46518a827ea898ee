"""The weights rho(theta) that make the kernel vanish at infinity."""

from dataclasses import dataclass

from .._base.checks import number
from .._base.native import core

_SCALES = (1e-6, 1e6)  # beyond these, a deep atom would leave single precision
_MOST_POWER = 1e6  # by then it is the Gaussian


@dataclass(frozen=True)
class Gaussian:
    """rho = exp(-|theta|^2 / scale^2). A scale of 1 is the paper's (18)."""

    scale: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", number("scale", self.scale, *_SCALES))

    @property
    def _core(self) -> core.Weight:
        return core.Gaussian(self.scale)


@dataclass(frozen=True)
class Polynomial:
    """rho = (1 + |theta|^2 / scale^2)^-power.

    Condition (17) needs 2 * power to exceed the number of layers, or 1 for a bounded activation.
    """

    power: float
    scale: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "power", number("power", self.power, 0, _MOST_POWER))
        object.__setattr__(self, "scale", number("scale", self.scale, *_SCALES))

    @property
    def _core(self) -> core.Weight:
        return core.Polynomial(self.power, self.scale)


Weight = Gaussian | Polynomial
WEIGHTS: dict[str, type[Weight]] = {"Gaussian": Gaussian, "Polynomial": Polynomial}
