"""Five standard test functions of computer experiments, on their usual boxes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from problems import Array


class Simulator(NamedTuple):
    function: Callable[..., Array]
    box: list[tuple[float, float]]

    def sample(self, rows: int, seed: int) -> tuple[Array, Array]:
        X = np.random.default_rng(seed).uniform(*np.transpose(self.box), (rows, len(self.box)))
        return X, self.function(*X.T)


def borehole(*x: Array) -> Array:
    rw, r, Tu, Hu, Tl, Hl, L, Kw = x
    log = np.log(r / rw)
    return 2 * np.pi * Tu * (Hu - Hl) / (log * (1 + 2 * L * Tu / (log * rw**2 * Kw) + Tu / Tl))


def piston(*x: Array) -> Array:
    M, S, V0, k, P0, Ta, T0 = x
    A, gas = P0 * S + 19.62 * M - k * V0 / S, P0 * V0 * Ta / T0
    V = S / (2 * k) * (np.sqrt(A**2 + 4 * k * gas) - A)
    return 2 * np.pi * np.sqrt(M / (k + S**2 * gas / V**2))


def circuit(*x: Array) -> Array:
    Rb1, Rb2, Rf, Rc1, Rc2, beta = x
    base, gain = 12 * Rb2 / (Rb1 + Rb2), beta * (Rc2 + 9)
    return ((base + 0.74) * gain + 11.35 * Rf + 0.74 * Rf * gain / Rc1) / (gain + Rf)


def wing(*x: Array) -> Array:
    Sw, Wfw, A, sweep, q, taper, tc, Nz, Wdg, Wp = x
    cos = np.cos(np.radians(sweep))
    shape = (A / cos**2) ** 0.6 * taper**0.04 * (100 * tc / cos) ** -0.3
    return 0.036 * Sw**0.758 * Wfw**0.0035 * q**0.006 * shape * (Nz * Wdg) ** 0.49 + Sw * Wp


def friedman(*x: Array) -> Array:
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


# fmt: off
SIMULATORS = {
    "borehole": Simulator(borehole, [(0.05, 0.15), (100, 50000), (63070, 115600), (990, 1110),
                                     (63.1, 116), (700, 820), (1120, 1680), (9855, 12045)]),
    "piston": Simulator(piston, [(30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000),
                                 (90000, 110000), (290, 296), (340, 360)]),
    "OTL circuit": Simulator(circuit, [(50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2),
                                       (50, 300)]),
    "wing weight": Simulator(wing, [(150, 200), (220, 300), (6, 10), (-10, 10), (16, 45), (0.5, 1),
                                    (0.08, 0.18), (2.5, 6), (1700, 2500), (0.025, 0.08)]),
    "Friedman": Simulator(friedman, [(0, 1)] * 10),
}
# fmt: on
